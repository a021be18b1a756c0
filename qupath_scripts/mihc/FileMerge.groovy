package mihc

import groovy.transform.CompileStatic
import qupath.lib.images.ImageData
import qupath.lib.objects.PathObject

import java.awt.image.BufferedImage
import java.nio.channels.FileChannel
import java.nio.file.Files
import java.nio.file.Path

import static java.nio.file.StandardCopyOption.ATOMIC_MOVE
import static java.nio.file.StandardCopyOption.REPLACE_EXISTING
import static java.nio.file.StandardOpenOption.CREATE
import static java.nio.file.StandardOpenOption.WRITE

/**
 * Imports results into an image that is not on screen. Its file is replaced in one step, by a copy that has been
 * read back, and the file as it was is kept beside the results as previous.qpdata.
 */
@CompileStatic
class FileMerge {
    private static final int ATTEMPTS = 5

    private final DataFile data
    private final Path path, results, snapshot, merged

    FileMerge(DataFile data, Path results) {
        this.data = data
        this.path = data.path
        this.results = results
        snapshot = results.resolve('snapshot.qpdata')
        merged = path.resolveSibling('data.qpdata.mihc')
    }

    Report run() {
        try (FileChannel lock = FileChannel.open(results.resolve('merge.lock'), CREATE, WRITE)) {
            lock.lock()
            try {
                for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
                    Report report = mergeOnce()
                    if (report != null)
                        return report
                }
            } finally {
                Files.deleteIfExists(snapshot)
                Files.deleteIfExists(merged)
            }
        } catch (IOException error) {
            throw new MihcException("$path could not be updated ($error), and is as it was. Put that right and run `mihc sync`.", error)
        }
        throw new MihcException("Something else keeps saving ${path}. Run `mihc sync` when it has finished.")
    }

    /** Return null if someone else saved the file meanwhile. */
    private Report mergeOnce() {
        Files.deleteIfExists(snapshot)
        if (Files.exists(path))
            Files.copy(path, snapshot)
        Written written = write()
        if (written == null)
            return new Report()
        verify(written)

        boolean existed = Files.exists(snapshot)
        String stamp = stamp()
        if (Files.exists(path) != existed || existed && Files.mismatch(path, snapshot) >= 0)
            return null
        if (existed) {
            if (path.fileSystem.supportedFileAttributeViews().contains('posix') &&
                    Files.getPosixFilePermissions(merged) != Files.getPosixFilePermissions(path))
                Files.setPosixFilePermissions(merged, Files.getPosixFilePermissions(path))
            Files.move(snapshot, results.resolve('previous.qpdata'), REPLACE_EXISTING)
        }
        // Comparing a large file takes long enough for another save to begin.
        if (stamp != this.stamp())
            return null
        Files.move(merged, path, ATOMIC_MOVE)
        return written.report
    }

    private String stamp() {
        return Files.exists(path) ? Files.readAttributes(path, 'size,lastModifiedTime,fileKey').toString() : ''
    }

    @CompileStatic
    private static class Written {
        Report report
        Map<UUID, Integer> usersObjects
        int objectCount
    }

    /** A method of its own, so that the objects can be freed before the copy is read back. */
    private Written write() {
        ImageData<BufferedImage> image = data.read(snapshot)
        Import waiting = new Import(image, results)
        if (waiting.isEmpty())
            return null
        Written written = new Written(usersObjects: usersObjects(image))
        written.report = waiting.apply()
        written.objectCount = image.hierarchy.nObjects()
        DataFile.write(image, merged)
        return written
    }

    private void verify(Written written) {
        ImageData<BufferedImage> image = DataFile.isWhole(merged) ? data.read(merged) : null
        if (image == null || image.hierarchy.nObjects() != written.objectCount ||
                !usersObjects(image).entrySet().containsAll(written.usersObjects.entrySet()))
            throw new IOException('the new file did not read back as it was written')
    }

    private static Map<UUID, Integer> usersObjects(ImageData<?> image) {
        Map<UUID, Integer> hashes = [:]
        Set<PathObject> copies = Carried.untouched(image.hierarchy)
        for (PathObject object : image.hierarchy.getFlattenedObjectList(null))
            if (!object.isRootObject() && !CellId.isOurs(object) && !copies.contains(object))
                hashes.put(object.getID(), Objects.hash(
                        object.parent.getID(), object.name, String.valueOf(object.pathClass), object.color, object.isLocked(),
                        new HashMap<>(object.metadata), object.measurementList.size(),
                        object.getROI().numPoints, object.getROI().boundsX, object.getROI().boundsY))
        return hashes
    }
}
