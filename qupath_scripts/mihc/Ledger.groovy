package mihc

import groovy.transform.CompileStatic
import org.locationtech.jts.geom.Envelope
import qupath.lib.images.ImageData
import qupath.lib.objects.PathObject
import qupath.lib.roi.interfaces.ROI

/**
 * Where we put each detection, so that one which is gone can be known as deleted by the user.
 * It is a property of the image, and so is saved, reloaded and overwritten together with the detections.
 */
@CompileStatic
class Ledger {
    private static final long VERSION = 1
    private static final int WIDTH = 3  // run and serial; x and y; area

    @CompileStatic
    static class Spot {
        long runAndSerial
        float x, y, area

        Envelope getEnvelope() {
            return new Envelope(x, x, y, y)
        }

        /** Whether an outline from another run shows the same cell, and not a neighbour or a whole sheet of stain. */
        boolean isSameCellAs(ROI outline) {
            double smaller = Math.min((double) area, outline.getArea()), larger = Math.max((double) area, outline.getArea())
            return Math.hypot(outline.centroidX - x, outline.centroidY - y) < 0.7d * Math.sqrt(smaller / Math.PI) ||
                    larger < 4d * smaller && outline.contains(x, y)
        }
    }

    private final ImageData<?> image
    private final String key

    Ledger(ImageData<?> image, String tag) {
        this.image = image
        this.key = 'mihc.placed.' + tag
    }

    List<Spot> missingFrom(List<PathObject> cells, Set<String> received) {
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
        List<Spot> missing = []
        for (int i = 1; i < rows.length; i += WIDTH)
            if (!present.contains(rows[i]) && runs.contains(CellId.run(rows[i])))
                missing.add(new Spot(runAndSerial: rows[i], x: high(rows[i + 1]), y: low(rows[i + 1]), area: low(rows[i + 2])))
        return missing
    }

    void record(List<PathObject> cells, List<Spot> deleted) {
        long[] rows = new long[1 + WIDTH * (cells.size() + deleted.size())]
        rows[0] = VERSION
        int row = 0
        for (Spot spot : deleted)
            put(rows, row++, spot.runAndSerial, spot.x, spot.y, spot.area)
        for (PathObject cell : cells) {
            ROI outline = cell.getROI()
            put(rows, row++, cell.getID().leastSignificantBits, outline.centroidX, outline.centroidY, outline.getArea())
        }
        image.setProperty(key, rows)
    }

    private static void put(long[] rows, int row, long runAndSerial, double x, double y, double area) {
        rows[1 + WIDTH * row] = runAndSerial
        rows[2 + WIDTH * row] = bits(x) << 32 | bits(y)
        rows[3 + WIDTH * row] = bits(area)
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
