package mihc

import groovy.transform.CompileStatic
import org.locationtech.jts.algorithm.locate.IndexedPointInAreaLocator
import org.locationtech.jts.geom.Coordinate
import org.locationtech.jts.geom.Envelope
import org.locationtech.jts.geom.Geometry
import org.locationtech.jts.geom.Location
import org.locationtech.jts.index.strtree.STRtree

/** Finds which of some areas holds a detection's centroid, quickly enough for a million detections. */
@CompileStatic
class Areas {
    private final List<IndexedPointInAreaLocator> locators = []
    private final STRtree index = new STRtree()

    Areas(List<Geometry> areas) {
        for (Geometry area : areas) {
            index.insert(area.envelopeInternal, locators.size())
            locators.add(new IndexedPointInAreaLocator(area))
        }
    }

    /** Return the position of the first area that holds the centroid, or -1. */
    int firstHolding(Footprint cell) {
        Coordinate centroid = new Coordinate(cell.x, cell.y)
        int first = -1
        for (Object candidate : index.query(new Envelope(centroid))) {
            int position = (Integer) candidate
            if ((first < 0 || position < first) && locators.get(position).locate(centroid) != Location.EXTERIOR)
                first = position
        }
        return first
    }
}
