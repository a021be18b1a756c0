package mihc

import groovy.transform.CompileStatic
import qupath.lib.images.ImageData
import qupath.lib.images.servers.ImageServer
import qupath.lib.images.servers.ImageServerBuilder.ServerBuilder
import qupath.lib.io.PathIO
import qupath.lib.objects.PathObject

import java.awt.image.BufferedImage
import java.lang.reflect.InvocationHandler
import java.lang.reflect.Method
import java.lang.reflect.Proxy
import java.nio.channels.FileChannel
import java.nio.file.Files
import java.nio.file.Path

import static java.nio.file.StandardCopyOption.ATOMIC_MOVE
import static java.nio.file.StandardCopyOption.REPLACE_EXISTING
import static java.nio.file.StandardOpenOption.CREATE
import static java.nio.file.StandardOpenOption.WRITE

/**
 * An image's data.qpdata, which is only ever replaced in one step by a copy that has been read back.
 * A project entry's own methods will not do: they need the slide, save in place, and read a cut-off file as empty.
 */
@CompileStatic
class DataFile {
    private static final int ATTEMPTS = 5
    private static final int BUFFER_BYTES = 1 << 20
    private static final byte[] ENDING = 't\0\3EOF'.getBytes('US-ASCII')

    final Path path
    private final ImageServer<BufferedImage> server

    DataFile(Path path, ServerBuilder<BufferedImage> builder) {
        this.path = path
        // Reading and writing objects asks the image server only for its address.
        InvocationHandler address = { Object proxy, Method method, Object[] arguments ->
            [getBuilder: builder, getPath: builder.getURIs().join(', ')].get(method.name)
        } as InvocationHandler
        server = (ImageServer<BufferedImage>) Proxy.newProxyInstance(ImageServer.classLoader, [ImageServer] as Class[], address)
    }

    ImageData<BufferedImage> read(Path file = path) {
        if (!Files.exists(file) && !Files.exists(path.resolveSibling('data.qpdata.bkp')))
            return new ImageData<BufferedImage>(server)
        if (!isWhole(file))
            throw new MihcException("$path is incomplete, as after an interrupted save. Restore it; mihc has not changed it.")
        try (InputStream stream = new BufferedInputStream(Files.newInputStream(file), BUFFER_BYTES)) {
            return PathIO.readImageData(stream, null, server, BufferedImage)
        } catch (IOException error) {
            throw new MihcException("$path cannot be read ($error.message). Restore a backup; mihc has not changed it.", error)
        }
    }

    /** Merge the results waiting in a folder. The file as it was is kept there, as previous.qpdata. */
    Report merge(Path results) {
        Path snapshot = results.resolve('snapshot.qpdata'), merged = path.resolveSibling('data.qpdata.mihc')
        try (FileChannel lock = FileChannel.open(results.resolve('merge.lock'), CREATE, WRITE)) {
            lock.lock()
            try {
                for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
                    Report report = mergeOnce(results, snapshot, merged)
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
    private Report mergeOnce(Path results, Path snapshot, Path merged) {
        Files.deleteIfExists(snapshot)
        if (Files.exists(path))
            Files.copy(path, snapshot)
        Written written = write(snapshot, results, merged)
        if (written == null)
            return new Report()
        verify(merged, written)

        boolean existed = Files.exists(snapshot)
        if (existed && Files.getFileStore(path).supportsFileAttributeView('posix'))
            Files.setPosixFilePermissions(merged, Files.getPosixFilePermissions(snapshot))
        String stamp = stamp()
        if (Files.exists(path) != existed || existed && Files.mismatch(path, snapshot) >= 0)
            return null
        if (existed)
            Files.move(snapshot, results.resolve('previous.qpdata'), REPLACE_EXISTING)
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
    private Written write(Path snapshot, Path results, Path merged) {
        ImageData<BufferedImage> image = read(snapshot)
        Import waiting = new Import(image, results)
        if (waiting.isEmpty())
            return null
        Written written = new Written(usersObjects: usersObjects(image))
        written.report = waiting.apply()
        written.objectCount = image.hierarchy.nObjects()
        Files.createDirectories(merged.parent)
        try (OutputStream stream = new BufferedOutputStream(Files.newOutputStream(merged), BUFFER_BYTES)) {
            PathIO.writeImageData(stream, image)
        }
        try (FileChannel channel = FileChannel.open(merged, WRITE)) {
            channel.force(true)
        }
        return written
    }

    protected void verify(Path merged, Written written) {
        ImageData<BufferedImage> image = isWhole(merged) ? read(merged) : null
        if (image == null || image.hierarchy.nObjects() != written.objectCount ||
                !usersObjects(image).entrySet().containsAll(written.usersObjects.entrySet()))
            throw new IOException('the new file did not read back as it was written')
    }

    private static Map<UUID, Integer> usersObjects(ImageData<?> image) {
        Map<UUID, Integer> hashes = [:]
        for (PathObject object : image.hierarchy.getFlattenedObjectList(null))
            if (!object.isRootObject() && !CellId.isOurs(object))
                hashes.put(object.getID(), Objects.hash(
                        object.parent.getID(), object.name, String.valueOf(object.pathClass), object.color, object.isLocked(),
                        new HashMap<>(object.metadata), object.measurementList.size(),
                        object.getROI().numPoints, object.getROI().boundsX, object.getROI().boundsY))
        return hashes
    }

    private static boolean isWhole(Path file) {
        if (!Files.exists(file) || Files.size(file) < ENDING.length)
            return false
        try (InputStream stream = Files.newInputStream(file)) {
            stream.skipNBytes(Files.size(file) - ENDING.length)
            return Arrays.equals(stream.readAllBytes(), ENDING)
        }
    }
}
