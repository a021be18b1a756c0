package mihc

import groovy.transform.CompileStatic
import qupath.lib.images.ImageData
import qupath.lib.objects.PathObject

/**
 * Where we put each detection, so that one which is gone can be known as deleted by the user.
 * It is a property of the image, and so is saved, reloaded and overwritten together with the detections.
 */
@CompileStatic
class Ledger {
    private static final long VERSION = 1
    private static final int WIDTH = 3  // run and serial; x and y; area

    private final ImageData<?> image
    private final String key

    Ledger(ImageData<?> image, String tag) {
        this.image = image
        this.key = 'mihc.placed.' + tag
    }

    List<Footprint> missingFrom(List<PathObject> cells, Set<String> received) {
        long[] rows = (long[]) image.getProperty(key)
        // Deleting every detection is how QuPath's users start afresh.
        if (rows == null || cells.isEmpty())
            return []
        if (rows[0] != VERSION)
            throw new MihcException('This image was annotated by a newer version of mihc. Update mihc.')
        Set<Long> present = new HashSet<>()
        for (PathObject cell : cells)
            present.add(cell.getID().leastSignificantBits)
        // Undo takes an import out of the hierarchy and of `received`, but not out of this property.
        Set<Integer> runs = CellId.runNumbers(received)
        List<Footprint> missing = []
        for (int i = 1; i < rows.length; i += WIDTH)
            if (!present.contains(rows[i]) && runs.contains(CellId.run(rows[i])))
                missing.add(new Footprint(rows[i], high(rows[i + 1]), low(rows[i + 1]), low(rows[i + 2])))
        return missing
    }

    void record(List<Footprint> cells) {
        long[] rows = new long[1 + WIDTH * cells.size()]
        int i = 0
        rows[i++] = VERSION
        for (Footprint cell : cells) {
            rows[i++] = cell.runAndSerial
            rows[i++] = bits(cell.x) << 32 | bits(cell.y)
            rows[i++] = bits(cell.area)
        }
        image.setProperty(key, rows)
    }

    private static long bits(double value) {
        return Integer.toUnsignedLong(Float.floatToIntBits((float) value))
    }

    private static float high(long pair) {
        return low(pair >>> 32)
    }

    private static float low(long pair) {
        return Float.intBitsToFloat((int) pair)
    }
}
