"""Agreement between found cells and dots, by one-to-one matching within a class."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import shapely
from scipy import sparse
from scipy.spatial import KDTree
from shapely.geometry.base import BaseGeometry

from mihc_cli.objects.labels import Labels, class_key

MATCH_UM = 6.0
BORDER_UM = 3.0  # an unmatched cell this near a region's edge may have its dot outside


@dataclass(frozen=True)
class Tally:
    hits: int = 0
    extra: int = 0
    missed: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.hits + other.hits, self.extra + other.extra, self.missed + other.missed)

    @property
    def dots(self) -> int:
        return self.hits + self.missed

    @property
    def precision(self) -> float:
        return self.hits / max(self.hits + self.extra, 1)

    @property
    def recall(self) -> float:
        return self.hits / max(self.dots, 1)

    @property
    def count_error(self) -> float:
        """Cells counted too many, or if negative too few, as a share of the dots."""
        return (self.extra - self.missed) / max(self.dots, 1)

    @property
    def f1(self) -> float:
        return 2 * self.hits / max(2 * self.hits + self.extra + self.missed, 1)


def match(found: np.ndarray, wanted: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of the (n, 2) points that pair up, as many as possible and then as close as possible."""
    near = KDTree(found).sparse_distance_matrix(KDTree(wanted), radius, output_type="ndarray")
    # Each found point also has a costly partner of its own, so that all of them can be paired.
    alone = np.arange(len(found))
    costs = np.append(near["v"] + 1, np.full(len(found), 1e6 * radius))
    places = np.append(near["i"], alone), np.append(near["j"], len(wanted) + alone)
    graph = sparse.csr_array((costs, np.array(places, np.int32)), shape=(len(found), len(wanted) + len(found)))
    rows, columns = sparse.csgraph.min_weight_full_bipartite_matching(graph)
    return rows[columns < len(wanted)], columns[columns < len(wanted)]


def unmatched(
    found: Mapping[str, np.ndarray], labels: Labels, region: BaseGeometry, mpp: float
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Return, for each class in `found`, its cells with no dot and its dots with no cell in a fully dotted region."""
    radius = MATCH_UM / mpp
    strays, missed = {}, {}
    for name, centres in found.items():
        near, wanted = within(region.buffer(radius), centres), dots_in(labels, name, region)
        rows, columns = match(near, wanted, radius)
        strays[name], missed[name] = np.delete(near, rows, axis=0), np.delete(wanted, columns, axis=0)
    return _blamed(strays, labels, region, mpp), missed


def _blamed(
    strays: Mapping[str, np.ndarray], labels: Labels, region: BaseGeometry, mpp: float
) -> dict[str, np.ndarray]:
    """Leave out the strays at the region's edge or in an ignored area, and one for each doubtful point."""
    counted = region.buffer(-BORDER_UM / mpp).difference(shapely.union_all(labels.ignored_areas))
    extra = {name: within(counted, points) for name, points in strays.items()}
    together = np.concatenate([np.empty((0, 2)), *extra.values()])
    blamed = np.ones(len(together), bool)
    blamed[match(together, labels.ignored_dots, MATCH_UM / mpp)[0]] = False
    parts = np.split(blamed, np.cumsum([len(points) for points in extra.values()], dtype=int))
    return {name: points[keep] for (name, points), keep in zip(extra.items(), parts, strict=False)}


def score(found: Mapping[str, np.ndarray], labels: Labels, region: BaseGeometry, mpp: float) -> dict[str, Tally]:
    """Score the centres of each class in `found` against a fully dotted region."""
    extra, missed = unmatched(found, labels, region, mpp)
    return {
        name: Tally(len(dots_in(labels, name, region)) - len(missed[name]), len(extra[name]), len(missed[name]))
        for name in found
    }


def segment_score(
    found: Mapping[str, np.ndarray], labels: Labels, region: BaseGeometry, mpp: float
) -> dict[str, Tally]:
    """Score each class's polygons as the paper does: a dot inside one is a hit, and one with no dot is extra."""
    strays, hits = {}, {}
    for name, outlines in found.items():
        dots = shapely.points(dots_in(labels, name, region))
        dot_rows, outline_rows = shapely.STRtree(outlines).query(dots, "intersects")
        strays[name] = shapely.get_coordinates(shapely.centroid(np.delete(outlines, outline_rows)))
        hits[name] = len(set(dot_rows)), len(dots)
    extra = _blamed(strays, labels, region, mpp)
    return {name: Tally(hit, len(extra[name]), dots - hit) for name, (hit, dots) in hits.items()}


def within(area: BaseGeometry, points: np.ndarray) -> np.ndarray:
    return points[shapely.intersects_xy(area, *points.T)]


def dots_in(labels: Labels, name: str, area: BaseGeometry) -> np.ndarray:
    spelled = {class_key(spelling): dots for spelling, dots in labels.dots.items()}
    return within(area, spelled.get(class_key(name), np.empty((0, 2))))
