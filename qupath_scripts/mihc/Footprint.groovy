package mihc

import groovy.transform.CompileStatic
import org.locationtech.jts.geom.Envelope
import qupath.lib.geom.Point2
import qupath.lib.objects.PathObject
import qupath.lib.roi.PolygonROI
import qupath.lib.roi.interfaces.ROI

/** A detection's centroid, area and bounds. For a deleted one, the centroid and area are all that is known. */
@CompileStatic
class Footprint {
    /** Neighbours from two runs may share a sliver. More than this share of the smaller one is the same cell. */
    private static final double MAX_OVERLAP = 0.2d

    final PathObject cell
    final long runAndSerial
    final Envelope bounds = new Envelope()
    double x, y, area

    Footprint(long runAndSerial, double x, double y, double area) {
        this.runAndSerial = runAndSerial
        this.x = x
        this.y = y
        this.area = area
        bounds.expandToInclude(x, y)
    }

    Footprint(PathObject cell) {
        this.cell = cell
        runAndSerial = cell.getID().leastSignificantBits
        ROI outline = cell.getROI()
        List<Point2> vertices = outline.allPoints
        // Asking a polygon would have it work out, and then save, every statistic: a third of the time of a merge.
        double twiceArea = 0, momentX = 0, momentY = 0
        Point2 from = vertices.get(vertices.size() - 1)
        for (Point2 to : vertices) {
            double cross = from.getX() * to.getY() - to.getX() * from.getY()
            twiceArea += cross
            momentX += (from.getX() + to.getX()) * cross
            momentY += (from.getY() + to.getY()) * cross
            bounds.expandToInclude(to.getX(), to.getY())
            from = to
        }
        boolean oneRing = outline instanceof PolygonROI && Math.abs(twiceArea) >= 1d
        x = oneRing ? momentX / (3d * twiceArea) : outline.centroidX
        y = oneRing ? momentY / (3d * twiceArea) : outline.centroidY
        area = oneRing ? Math.abs(twiceArea) / 2d : outline.getArea()
    }

    /** Whether this shows a deleted cell again, and not its neighbour or a whole sheet of stain. */
    boolean repeats(Footprint deleted) {
        double smaller = Math.min(area, deleted.area), larger = Math.max(area, deleted.area)
        return Math.hypot(x - deleted.x, y - deleted.y) < 0.7d * Math.sqrt(smaller / Math.PI) ||
                larger < 4d * smaller && cell.getROI().contains(deleted.x, deleted.y)
    }

    boolean overlaps(Footprint other) {
        double allowed = MAX_OVERLAP * Math.min(area, other.area)
        return bounds.intersection(other.bounds).area > allowed &&
                cell.getROI().geometry.intersection(other.cell.getROI().geometry).area > allowed
    }
}
