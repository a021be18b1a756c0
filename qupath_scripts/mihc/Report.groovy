package mihc

import groovy.transform.CompileStatic
import qupath.lib.objects.PathObject
import qupath.lib.objects.classes.PathClass

/** What a merge did, and the classes that the project's list should have after it. */
@CompileStatic
class Report {
    final List<String> remarks = []
    final Map<String, Integer> classes = [:]

    void count(int number, String noun, String what, boolean evenIfNone = false) {
        if (number > 0 || evenIfNone)
            remarks.add(String.format(Locale.ROOT, '%,d %s%s %s', number, noun, number == 1 ? '' : 's', what))
    }

    void addClassesOf(List<PathObject> objects) {
        Set<PathClass> used = new LinkedHashSet<>()
        for (PathObject object : objects)
            used.add(object.pathClass)
        used.remove(null)
        for (PathClass pathClass : used)
            classes.put(pathClass.toString(), pathClass.color)
    }
}
