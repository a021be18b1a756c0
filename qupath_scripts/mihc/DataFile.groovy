package mihc

import groovy.transform.CompileStatic
import qupath.lib.images.ImageData
import qupath.lib.images.servers.ImageServer
import qupath.lib.images.servers.ImageServerBuilder.ServerBuilder
import qupath.lib.images.servers.ImageServerMetadata
import qupath.lib.io.GsonTools
import qupath.lib.io.PathIO
import qupath.lib.objects.hierarchy.PathObjectHierarchy

import java.awt.image.BufferedImage
import java.lang.reflect.InvocationHandler
import java.lang.reflect.Method
import java.lang.reflect.Proxy
import java.nio.channels.FileChannel
import java.nio.file.Files
import java.nio.file.Path
import java.nio.file.StandardOpenOption

/**
 * Reads and writes an image's data.qpdata, and copies of it, with QuPath's own serialisation.
 * A project entry's methods will not do: they need the slide, save in place, and read a cut-off file as empty.
 */
@CompileStatic
class DataFile {
    private static final int BUFFER_BYTES = 1 << 20
    private static final byte[] ENDING = 't\0\3EOF'.getBytes('US-ASCII')

    final Path path
    private final ImageServer<BufferedImage> server

    DataFile(Path path, ServerBuilder<BufferedImage> builder) {
        this.path = path
        // All that QuPath asks of the slide here is its address, and whether it may be called brightfield.
        Map<String, Object> answers = [
                getBuilder : builder,
                getPath    : builder.getURIs().join(', '),
                getMetadata: GsonTools.instance.fromJson('{"isRGB": true}', ImageServerMetadata),
        ]
        InvocationHandler slide = { Object proxy, Method method, Object[] arguments -> answers.get(method.name) } as InvocationHandler
        server = (ImageServer<BufferedImage>) Proxy.newProxyInstance(ImageServer.classLoader, [ImageServer] as Class[], slide)
    }

    ImageData<BufferedImage> read(Path file = path) {
        if (!Files.exists(file) && !Files.exists(path.resolveSibling('data.qpdata.bkp')))
            return new ImageData<BufferedImage>(server)
        if (!isWhole(file))
            throw new MihcException("$path is incomplete, as after an interrupted save. Restore it; mihc has not changed it.")
        try (InputStream stream = new BufferedInputStream(Files.newInputStream(file), BUFFER_BYTES)) {
            ImageData<BufferedImage> image = null
            try {
                image = PathIO.readImageData(stream, null, server, BufferedImage)
            } finally {
                if (image == null || image.hierarchy.isEmpty())
                    requireKnownClasses(file)
            }
            return image
        } catch (IOException error) {
            throw new MihcException("$path cannot be read ($error.message). Restore a backup; mihc has not changed it.", error)
        }
    }

    /** On meeting a class that it lacks, QuPath only logs it, and carries on with no objects at all. */
    private void requireKnownClasses(Path file) {
        try (InputStream stream = new BufferedInputStream(Files.newInputStream(file))) {
            ObjectInputStream contents = PathIO.createObjectInputStream(stream)
            contents.readUTF()
            Object content = null
            while (!(content instanceof PathObjectHierarchy))
                content = contents.readObject()
        } catch (ClassNotFoundException error) {
            throw new MihcException("$path holds a $error.message, which this QuPath lacks. Use the QuPath that saved it.", error)
        }
    }

    static void write(ImageData<BufferedImage> image, Path file) {
        Files.createDirectories(file.parent)
        try (OutputStream stream = new BufferedOutputStream(Files.newOutputStream(file), BUFFER_BYTES)) {
            PathIO.writeImageData(stream, image)
        }
        try (FileChannel channel = FileChannel.open(file, StandardOpenOption.WRITE)) {
            channel.force(true)
        }
    }

    static boolean isWhole(Path file) {
        if (!Files.exists(file) || Files.size(file) < ENDING.length)
            return false
        try (InputStream stream = Files.newInputStream(file)) {
            stream.skipNBytes(Files.size(file) - ENDING.length)
            return Arrays.equals(stream.readAllBytes(), ENDING)
        }
    }
}
