package mihc

import com.google.gson.JsonObject
import com.google.gson.JsonParseException
import com.google.gson.JsonParser
import com.google.gson.stream.JsonReader
import com.google.gson.stream.MalformedJsonException
import groovy.transform.CompileStatic
import org.locationtech.jts.geom.Coordinate
import org.locationtech.jts.geom.Geometry
import org.locationtech.jts.geom.GeometryFactory
import org.locationtech.jts.geom.LinearRing
import org.locationtech.jts.geom.Polygon
import org.locationtech.jts.io.WKBReader
import qupath.lib.common.ColorTools
import qupath.lib.io.PathIO
import qupath.lib.measurements.MeasurementList
import qupath.lib.measurements.MeasurementListFactory
import qupath.lib.objects.PathObject
import qupath.lib.objects.PathObjects
import qupath.lib.objects.classes.PathClass
import qupath.lib.regions.ImagePlane
import qupath.lib.roi.GeometryTools
import qupath.lib.roi.ROIs
import qupath.lib.roi.interfaces.ROI

import java.nio.file.Files
import java.nio.file.Path

/**
 * The runs in a file from mihc_cli/qupath/store.py that an image has not received.
 * Cells are streamed, relying on the order of that writer's keys: QuPath's own reader holds the whole file as a tree.
 */
@CompileStatic
class ResultsFile {
    static final int VERSION = 1

    final Path path
    final Set<String> runs = new LinkedHashSet<>()
    /** One for each run; null stands for the whole image. */
    final List<Geometry> areas = []
    final List<PathObject> objects = []
    /** Marks the ids of this kind of detection; null for annotations. */
    String tag

    private final Map<String, PathClass> classes = [:]
    private double[] xs = new double[64]
    private double[] ys = new double[64]

    ResultsFile(Path path, Set<String> received) {
        this.path = path
        try (JsonReader json = new JsonReader(Files.newBufferedReader(path))) {
            json.beginObject()
            while (json.nextName() != 'mihc')
                json.skipValue()
            readHeader(JsonParser.parseReader(json).asJsonObject, received, path)
            if (runs && tag)
                readCells(json)
            else if (runs)
                objects.addAll(PathIO.readObjects(path))
        } catch (EOFException | MalformedJsonException | JsonParseException | IllegalStateException error) {
            throw new MihcException("$path is damaged. Delete it and annotate again.", error)
        }
    }

    private void readHeader(JsonObject header, Set<String> received, Path path) {
        if (header.get('version').asInt != VERSION)
            throw new MihcException("$path was written by another version of mihc. Update mihc.")
        tag = header.get('tag')?.asString
        for (element in header.getAsJsonArray('runs')) {
            JsonObject run = element.asJsonObject
            if (received.contains(run.get('id').asString))
                continue
            runs.add(run.get('id').asString)
            boolean hasArea = run.has('area') && !run.get('area').isJsonNull()
            areas.add(hasArea ? new WKBReader().read(WKBReader.hexToBytes(run.get('area').asString)) : null)
        }
    }

    private void readCells(JsonReader json) {
        Set<Integer> wanted = CellId.runNumbers(runs)
        json.nextName()
        json.beginArray()
        while (json.hasNext()) {
            json.beginObject()
            skipMember(json)
            json.nextName()
            UUID id = UUID.fromString(json.nextString())
            if (wanted.contains(CellId.run(id.leastSignificantBits)))
                objects.add(readCell(json, id))
            while (json.hasNext())
                skipMember(json)
            json.endObject()
        }
        json.endArray()
    }

    private PathObject readCell(JsonReader json, UUID id) {
        enterMember(json)
        ROI outline = readOutline(json)
        json.endObject()

        enterMember(json)
        skipMember(json)
        enterMember(json)
        PathClass pathClass = readClass(json)
        json.endObject()
        enterMember(json)
        MeasurementList measurements = MeasurementListFactory.createMeasurementList(16, MeasurementList.MeasurementListType.FLOAT)
        while (json.hasNext())
            measurements.put(json.nextName(), json.nextDouble())
        measurements.close()
        json.endObject()
        json.endObject()

        PathObject cell = PathObjects.createDetectionObject(outline, pathClass, measurements)
        cell.setID(id)
        return cell
    }

    private PathClass readClass(JsonReader json) {
        String name
        if (json.nextName().equals('name'))
            name = json.nextString()
        else
            name = JsonParser.parseReader(json).asJsonArray.collect { it.asString }.join(': ')
        json.nextName()
        json.beginArray()
        int color = ColorTools.packRGB(json.nextInt(), json.nextInt(), json.nextInt())
        json.endArray()
        // A class that QuPath already knows keeps its colour.
        if (!classes.containsKey(name))
            classes.put(name, PathClass.fromString(name, color))
        return classes.get(name)
    }

    private ROI readOutline(JsonReader json) {
        json.nextName()
        boolean hasParts = json.nextString().equals('MultiPolygon')
        json.nextName()
        json.beginArray()
        List<Polygon> parts = []
        if (hasParts) {
            while (json.hasNext()) {
                json.beginArray()
                parts.add(readPolygon(json, readRing(json)))
            }
            json.endArray()
        } else {
            int count = readRing(json)
            if (!json.hasNext()) {
                json.endArray()
                return ROIs.createPolygonROI(Arrays.copyOf(xs, count - 1), Arrays.copyOf(ys, count - 1), ImagePlane.defaultPlane)
            }
            parts.add(readPolygon(json, count))
        }
        return GeometryTools.geometryToROI(GeometryTools.defaultFactory.buildGeometry(parts), ImagePlane.defaultPlane)
    }

    /** Finish a polygon whose outer ring has just been read. */
    private Polygon readPolygon(JsonReader json, int shellCount) {
        GeometryFactory factory = GeometryTools.defaultFactory
        LinearRing shell = factory.createLinearRing(coordinates(shellCount))
        List<LinearRing> holes = []
        while (json.hasNext())
            holes.add(factory.createLinearRing(coordinates(readRing(json))))
        json.endArray()
        return factory.createPolygon(shell, holes as LinearRing[])
    }

    private Coordinate[] coordinates(int count) {
        Coordinate[] ring = new Coordinate[count]
        for (int i = 0; i < count; i++)
            ring[i] = new Coordinate(xs[i], ys[i])
        return ring
    }

    /** Fill xs and ys, and return the number of vertices. */
    private int readRing(JsonReader json) {
        int count = 0
        json.beginArray()
        while (json.hasNext()) {
            if (count == xs.length) {
                xs = Arrays.copyOf(xs, 2 * count)
                ys = Arrays.copyOf(ys, 2 * count)
            }
            json.beginArray()
            xs[count] = json.nextDouble()
            ys[count] = json.nextDouble()
            json.endArray()
            count++
        }
        json.endArray()
        return count
    }

    private static void enterMember(JsonReader json) {
        json.nextName()
        json.beginObject()
    }

    private static void skipMember(JsonReader json) {
        json.nextName()
        json.skipValue()
    }
}
