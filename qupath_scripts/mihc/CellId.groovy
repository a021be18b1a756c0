package mihc

import groovy.transform.CompileStatic
import qupath.lib.objects.PathObject

import java.nio.charset.StandardCharsets
import java.util.zip.CRC32

/** Reads the ids that mihc_cli/qupath/store.py gives our detections: class checksum, tag, run and serial number. */
@CompileStatic
class CellId {
    static int tagNumber(String tag) {
        return Integer.parseUnsignedInt(tag.replace('-', ''), 16)
    }

    static Set<Integer> runNumbers(Collection<String> runs) {
        return runs.findAll { it.length() == 8 }.collect { Integer.parseUnsignedInt(it, 16) }.toSet()
    }

    static int run(long runAndSerial) {
        return (int) (runAndSerial >>> 32)
    }

    static boolean hasTag(PathObject object, int tagNumber) {
        return object.isDetection() && (int) object.getID().mostSignificantBits == tagNumber
    }

    /** Whatever its kind, which is the tag's last digit. */
    static boolean isOurs(PathObject object) {
        return object.isDetection() && (int) object.getID().mostSignificantBits >>> 4 == 0x6d69868
    }

    static List<String> tagsOf(List<PathObject> objects) {
        Map<Integer, String> tags = [:]
        for (PathObject object : objects)
            if (isOurs(object) && !tags.containsKey((int) object.getID().mostSignificantBits))
                tags.put((int) object.getID().mostSignificantBits, object.getID().toString().substring(9, 18))
        return tags.values().toList()
    }

    static boolean isReclassified(PathObject cell) {
        CRC32 checksum = new CRC32()
        checksum.update(String.valueOf(cell.pathClass).getBytes(StandardCharsets.UTF_8))
        return checksum.value != cell.getID().mostSignificantBits >>> 32
    }
}
