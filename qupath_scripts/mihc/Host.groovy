package mihc

import qupath.lib.images.ImageData
import qupath.lib.objects.classes.PathClass
import qupath.lib.projects.Project

/** What a Bridge needs of the QuPath that it runs in. This one needs no GUI; Menu is the one that does. */
class Host {
    Project project
    ImageData current
    /** Takes each line of output, on any thread. */
    Closure log

    List<ImageData> images() {
        return [current]
    }

    Object onUiThread(Closure work) {
        return work()
    }

    void addClasses(List<PathClass> classes) {
        if (project.setPathClasses((project.pathClasses + classes).unique()))
            project.syncChanges()
    }
}
