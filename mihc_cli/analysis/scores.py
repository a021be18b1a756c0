"""Agreement between found cells and dots, by one-to-one matching within a class."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import shapely
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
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
    def f1(self) -> float:
        return 2 * self.hits / max(2 * self.hits + self.extra + self.missed, 1)


def match(found: np.ndarray, wanted: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of the (n, 2) points that pair up, as many as possible and then as close as possible."""
    distance = cdist(found, wanted)
    rows, columns = linear_sum_assignment(np.where(distance <= radius, distance, 1e9))
    near = distance[rows, columns] <= radius
    return rows[near], columns[near]


def unmatched(
    found: Mapping[str, np.ndarray], labels: Labels, region: BaseGeometry, mpp: float
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Return, for each class in `found`, its cells with no dot and its dots with no cell in a fully dotted region."""
    radius = MATCH_UM / mpp
    counted = region.buffer(-BORDER_UM / mpp).difference(shapely.union_all(labels.ignored_areas))
    extra, missed = {}, {}
    for name, centres in found.items():
        near, wanted = within(region.buffer(radius), centres), dots_in(labels, name, region)
        rows, columns = match(near, wanted, radius)
        extra[name], missed[name] = within(counted, np.delete(near, rows, axis=0)), np.delete(wanted, columns, axis=0)
    strays = np.concatenate([np.empty((0, 2)), *extra.values()])
    blamed = np.ones(len(strays), bool)
    blamed[match(strays, labels.ignored_dots, radius)[0]] = False  # each doubtful point excuses one cell
    parts = np.split(blamed, np.cumsum([len(points) for points in extra.values()], dtype=int))
    return {name: points[keep] for (name, points), keep in zip(extra.items(), parts, strict=False)}, missed


def score(found: Mapping[str, np.ndarray], labels: Labels, region: BaseGeometry, mpp: float) -> dict[str, Tally]:
    """Score the centres of each class in `found` against a fully dotted region."""
    extra, missed = unmatched(found, labels, region, mpp)
    return {
        name: Tally(len(dots_in(labels, name, region)) - len(missed[name]), len(extra[name]), len(missed[name]))
        for name in found
    }


def within(area: BaseGeometry, points: np.ndarray) -> np.ndarray:
    return points[shapely.intersects_xy(area, *points.T)]


def dots_in(labels: Labels, name: str, area: BaseGeometry) -> np.ndarray:
    spelled = {class_key(spelling): dots for spelling, dots in labels.dots.items()}
    return within(area, spelled.get(class_key(name), np.empty((0, 2))))
