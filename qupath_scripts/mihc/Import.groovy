package mihc

import qupath.lib.images.ImageData

import java.nio.file.Files
import java.nio.file.Path

/**
 * The one way that results enter an image, whether it is on screen or in a file.
 * Creating it does the slow reading, and `apply` the changing, so that each can have its own thread.
 */
class Import {
    /** Kept on the root object, so that Undo, Reload and someone else's save take it away with the objects. */
    private static final String RECEIVED_KEY = 'mihc.received'

    private final ImageData image
    private final List<ResultsFile> files

    Import(ImageData image, Path folder) {
        this.image = image
        Set<String> received = received()
        files = ['carried', 'drafts', 'cells', 'stains']
                .collect { folder.resolve(it + '.geojson') }
                .findAll { Files.exists(it) }
                .collect { new ResultsFile(it, received) }
                .findAll { it.runs }
    }

    boolean isEmpty() {
        return files.isEmpty()
    }

    Report apply() {
        def report = new Report()
        def hierarchy = image.hierarchy
        for (ResultsFile file : files) {
            if (file.tag)
                CellMerge.apply(image, file, received(), report)
            else if (file.path.endsWith('carried.geojson'))
                Carried.apply(hierarchy, file, report)
            else
                Drafts.add(hierarchy, file, report)
            hierarchy.rootObject.metadata[RECEIVED_KEY] = (received() + file.runs).join(' ')
            // A replaced detection must not stay selected.
            hierarchy.selectionModel.deselectObjects(hierarchy.selectionModel.selectedObjects.findAll { it.parent == null })
            hierarchy.fireHierarchyChangedEvent(this)
        }
        return report
    }

    private Set<String> received() {
        return new LinkedHashSet<>(image.hierarchy.rootObject.metadata[RECEIVED_KEY]?.tokenize() ?: [])
    }
}
