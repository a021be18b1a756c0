package mihc

import qupath.lib.objects.PathObject
import qupath.lib.objects.hierarchy.PathObjectHierarchy

/**
 * Annotations that mihc_cli/qupath/carried.py brings from an image to its translation.
 * A copy follows its original until the user edits or deletes it, and is theirs from then on.
 */
class Carried {
    /** On the root object: the id of every copy that was added, and its checksum at the time. */
    private static final String LEDGER_KEY = 'mihc.carried.1'

    static void apply(PathObjectHierarchy hierarchy, ResultsFile results, Report report) {
        Map<String, String> ledger = ledger(hierarchy)
        Set<PathObject> outdated = untouched(hierarchy)
        outdated.each { ledger.remove(it.getID().toString()) }
        hierarchy.removeObjects(outdated, true)
        Set<String> taken = ledger.keySet() + annotations(hierarchy).collect { it.getID().toString() }
        def (kept, added) = results.objects.split { it.getID().toString() in taken }
        hierarchy.rootObject.addChildObjects(added)
        added.each { ledger[it.getID().toString()] = checksum(it) }
        hierarchy.rootObject.metadata[LEDGER_KEY] = ledger.collect { id, sum -> "$id=$sum" }.join(' ')
        report.addClassesOf(added)
        report.count(added.size(), 'annotation', 'carried over', true)
        report.count(kept.size(), 'annotation', 'left as you edited or deleted it')
    }

    static Set<PathObject> untouched(PathObjectHierarchy hierarchy) {
        Map<String, String> ledger = ledger(hierarchy)
        return (ledger ? annotations(hierarchy) : []).findAll {
            String sum = ledger[it.getID().toString()]
            sum && sum == checksum(it) && it.parent.isRootObject() && !it.nChildObjects()
        }.toSet()
    }

    private static List<PathObject> annotations(PathObjectHierarchy hierarchy) {
        return hierarchy.getFlattenedObjectList(null).findAll { it.isAnnotation() }
    }

    private static Map<String, String> ledger(PathObjectHierarchy hierarchy) {
        return (hierarchy.rootObject.metadata[LEDGER_KEY]?.tokenize() ?: []).collectEntries { it.tokenize('=') }
    }

    /** Points are saved as floats, and a shape's may come back in another order. */
    private static String checksum(PathObject annotation) {
        List<String> points = annotation.getROI().allPoints.collect { "${(float) it.x},${(float) it.y}".toString() }
        return [points.toSet().sort(), annotation.name, annotation.pathClass, annotation.color, annotation.isLocked(),
                annotation.description, new TreeMap<>(annotation.metadata), annotation.measurementList.size()]
                .toString().md5().take(12)
    }
}
