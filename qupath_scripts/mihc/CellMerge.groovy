package mihc

import groovy.transform.CompileStatic
import org.locationtech.jts.geom.Envelope
import org.locationtech.jts.geom.Geometry
import org.locationtech.jts.index.strtree.STRtree
import qupath.lib.images.ImageData
import qupath.lib.objects.PathObject
import qupath.lib.objects.hierarchy.PathObjectHierarchy

import java.util.function.BiPredicate

/** Replaces our own untouched detections of one kind, in the area that was processed, and nothing else. */
@CompileStatic
class CellMerge {
    static void apply(ImageData<?> image, ResultsFile results, Set<String> received, Report report) {
        PathObjectHierarchy hierarchy = image.hierarchy
        int tag = CellId.tagNumber(results.tag)
        Areas processed = results.areas.contains(null) ? null : new Areas(results.areas)
        List<PathObject> ours = [], outdated = [], parents = []
        List<Footprint> staying = []
        int edited = 0
        for (PathObject object : hierarchy.getFlattenedObjectList(null)) {
            if (isParent(object))
                parents.add(object)
            if (!CellId.hasTag(object, tag))
                continue
            ours.add(object)
            Footprint footprint = new Footprint(object)
            if (processed != null && processed.firstHolding(footprint) < 0) {
                staying.add(footprint)
            } else if (isEdited(object)) {
                staying.add(footprint)
                edited++
            } else {
                outdated.add(object)
            }
        }

        Ledger ledger = new Ledger(image, results.tag)
        List<Footprint> deleted = ledger.missingFrom(ours, received)
        List<Footprint> found = results.objects.collect { new Footprint(it) }
        List<Footprint> notDeleted = clearOf(found, deleted) { Footprint cell, Footprint other -> cell.repeats(other) }
        List<Footprint> added = clearOf(notDeleted, staying) { Footprint cell, Footprint other -> cell.overlaps(other) }
        Map<PathObject, List<Footprint>> byParent = enclosed(added, parents, hierarchy.rootObject)

        outdated.groupBy { it.parent }.each { parent, children -> parent.removeChildObjects(children) }
        byParent.each { parent, children -> parent.addChildObjects(children*.cell) }
        ledger.record(deleted + staying + added)

        report.addClassesOf(added*.cell)
        report.count(added.size(), 'detection', 'added', true)
        report.count(outdated.size(), 'earlier detection', 'replaced')
        report.count(edited, 'detection', 'that you edited or locked kept')
        report.count(found.size() - notDeleted.size(), 'detection', 'that you deleted left out')
    }

    /** Not a draft: deleting one together with its dots would delete the cells there for good. */
    private static boolean isParent(PathObject object) {
        return (object.isAnnotation() || object.isTMACore()) && object.getROI().isArea() && !Drafts.isDraft(object)
    }

    private static boolean isEdited(PathObject cell) {
        return cell.isLocked() || CellId.isReclassified(cell) || cell.name != null || cell.color != null ||
                cell.hasChildObjects() || !cell.metadata.isEmpty()
    }

    private static List<Footprint> clearOf(List<Footprint> cells, List<Footprint> others, BiPredicate<Footprint, Footprint> clash) {
        if (others.isEmpty())
            return cells
        Envelope reach = new Envelope()
        for (Footprint cell : cells)
            reach.expandToInclude(cell.bounds)
        STRtree index = new STRtree()
        for (Footprint other : others)
            if (reach.intersects(other.bounds))
                index.insert(other.bounds, other)
        return cells.findAll { Footprint cell -> !index.query(cell.bounds).any { clash.test(cell, (Footprint) it) } }
    }

    /** Group cells by the smallest annotation or TMA core that holds their centroid, which is QuPath's own rule. */
    private static Map<PathObject, List<Footprint>> enclosed(List<Footprint> cells, List<PathObject> parents, PathObject root) {
        parents.sort(PathObjectHierarchy.HIERARCHY_COMPARATOR)
        Areas areas = new Areas(parents.collect { (Geometry) it.getROI().geometry })
        return cells.groupBy { Footprint cell ->
            int position = areas.firstHolding(cell)
            return position < 0 ? root : parents.get(position)
        }
    }
}
