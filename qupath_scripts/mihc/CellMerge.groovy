package mihc

import groovy.transform.CompileStatic
import org.locationtech.jts.geom.Envelope
import org.locationtech.jts.geom.Geometry
import org.locationtech.jts.index.strtree.STRtree
import qupath.lib.images.ImageData
import qupath.lib.objects.PathObject
import qupath.lib.objects.hierarchy.PathObjectHierarchy
import qupath.lib.roi.interfaces.ROI

/** Replaces our own untouched detections of one kind, in the area that was processed, and nothing else. */
@CompileStatic
class CellMerge {
    /** Neighbours from two runs may share a sliver. More than this share of the smaller one is the same cell. */
    private static final double MAX_OVERLAP = 0.2d

    static void apply(ImageData<?> image, ResultsFile results, Set<String> received, Report report) {
        PathObjectHierarchy hierarchy = image.hierarchy
        int tag = CellId.tagNumber(results.tag)
        Areas processed = results.areas.contains(null) ? null : new Areas(results.areas)
        List<PathObject> ours = [], outdated = [], staying = [], parents = []
        int edited = 0
        for (PathObject object : hierarchy.getFlattenedObjectList(null)) {
            if ((object.isAnnotation() || object.isTMACore()) && object.getROI().isArea())
                parents.add(object)
            if (!CellId.hasTag(object, tag))
                continue
            ours.add(object)
            if (processed != null && processed.firstHolding(object.getROI()) < 0) {
                staying.add(object)
            } else if (isEdited(object)) {
                staying.add(object)
                edited++
            } else {
                outdated.add(object)
            }
        }

        Ledger ledger = new Ledger(image, results.tag)
        List<Ledger.Spot> deleted = ledger.missingFrom(ours, received)
        List<PathObject> notDeleted = withoutDeleted(results.objects, deleted)
        List<PathObject> added = withoutOverlaps(notDeleted, staying)
        Map<PathObject, List<PathObject>> byParent = enclosed(added, parents, hierarchy.rootObject)

        outdated.groupBy { it.parent }.each { parent, children -> parent.removeChildObjects(children) }
        byParent.each { parent, children -> parent.addChildObjects(children) }
        ledger.record(staying + added, deleted)

        report.addClassesOf(added)
        report.count(added.size(), 'detection', 'added', true)
        report.count(outdated.size(), 'earlier detection', 'replaced')
        report.count(edited, 'detection', 'that you edited or locked kept')
        report.count(results.objects.size() - notDeleted.size(), 'detection', 'that you deleted left out')
    }

    private static boolean isEdited(PathObject cell) {
        return cell.isLocked() || CellId.isReclassified(cell) || cell.name != null || cell.color != null ||
                cell.hasChildObjects() || !cell.metadata.isEmpty()
    }

    private static List<PathObject> withoutDeleted(List<PathObject> cells, List<Ledger.Spot> deleted) {
        if (deleted.isEmpty())
            return cells
        STRtree index = new STRtree()
        for (Ledger.Spot spot : deleted)
            index.insert(spot.envelope, spot)
        return cells.findAll { PathObject cell ->
            !index.query(bounds(cell.getROI())).any { ((Ledger.Spot) it).isSameCellAs(cell.getROI()) }
        }
    }

    private static List<PathObject> withoutOverlaps(List<PathObject> cells, List<PathObject> staying) {
        if (staying.isEmpty())
            return cells
        Envelope reach = new Envelope()
        for (PathObject cell : cells)
            reach.expandToInclude(bounds(cell.getROI()))
        STRtree index = new STRtree()
        for (PathObject other : staying)
            if (reach.intersects(bounds(other.getROI())))
                index.insert(bounds(other.getROI()), other.getROI())
        return cells.findAll { PathObject cell -> !index.query(bounds(cell.getROI())).any { overlap(cell.getROI(), (ROI) it) } }
    }

    private static boolean overlap(ROI first, ROI second) {
        double allowed = MAX_OVERLAP * Math.min(first.getArea(), second.getArea())
        return bounds(first).intersection(bounds(second)).area > allowed &&
                first.geometry.intersection(second.geometry).area > allowed
    }

    /** Group cells by the smallest annotation or TMA core that holds their centroid, which is QuPath's own rule. */
    private static Map<PathObject, List<PathObject>> enclosed(List<PathObject> cells, List<PathObject> parents, PathObject root) {
        parents.sort(PathObjectHierarchy.HIERARCHY_COMPARATOR)
        Areas areas = new Areas(parents.collect { (Geometry) it.getROI().geometry })
        return cells.groupBy { PathObject cell ->
            int position = areas.firstHolding(cell.getROI())
            return position < 0 ? root : parents.get(position)
        }
    }

    private static Envelope bounds(ROI roi) {
        return new Envelope(roi.boundsX, roi.boundsX + roi.boundsWidth, roi.boundsY, roi.boundsY + roi.boundsHeight)
    }
}
