package mihc

import qupath.lib.objects.PathObject
import qupath.lib.objects.classes.PathClass
import qupath.lib.objects.hierarchy.PathObjectHierarchy

/** Drafted regions, as mihc_cli/objects/labels.py reads them. */
class Drafts {
    private static final String DRAFT = 'Draft*', REGION = 'Region*', REGION_ID_KEY = 'mihc.draft'

    /** Only ever adds. A draft over dots placed while it waited is dropped, since it would hide them from training. */
    static void add(PathObjectHierarchy hierarchy, ResultsFile results, Report report) {
        List<PathObject> present = hierarchy.getFlattenedObjectList(null).findAll { it.isAnnotation() }
        def dots = present.findAll { isDots(it) }.collectMany { it.getROI().allPoints }
        def regions = results.objects.findAll { it.getID().toString() in results.runs && !(it.getID() in present*.getID()) }
        def (dotted, free) = regions.split { region -> dots.any { region.getROI().contains(it.x, it.y) } }
        for (PathObject region : free) {
            def children = results.objects.findAll { it.metadata[REGION_ID_KEY] == region.getID().toString() && it != region }
            region.addChildObjects(children)
            hierarchy.rootObject.addChildObject(region)
            report.addClassesOf([region] + children)
            report.classes.putIfAbsent(REGION, PathClass.StandardPathClasses.REGION.color)
        }
        report.count(free.size(), 'drafted region', 'added', true)
        report.count(dotted.size(), 'drafted region', 'left out because you have placed dots there')
    }

    static boolean isDraft(PathObject annotation) {
        return annotation.pathClass?.toString() == DRAFT
    }

    private static boolean isDots(PathObject annotation) {
        String label = annotation.pathClass?.toString() ?: annotation.name
        return annotation.getROI().isPoint() && label && !label.endsWith('*')
    }

    /** Mark the selected drafts, and those whose dots are selected. Return how many. */
    static int markReviewed(PathObjectHierarchy hierarchy) {
        def selected = hierarchy.selectionModel.selectedObjects
        Set<String> ids = selected.collect { it.getID().toString() } + selected.collect { it.metadata[REGION_ID_KEY] }
        def drafts = hierarchy.annotationObjects.findAll { isDraft(it) && it.getID().toString() in ids }
        if (!drafts)
            throw new MihcException("Select the $DRAFT region that you have corrected, or its dots, and try again.")
        drafts.each { it.setPathClass(PathClass.StandardPathClasses.REGION) }
        hierarchy.fireObjectClassificationsChangedEvent(Drafts, drafts)
        return drafts.size()
    }
}
