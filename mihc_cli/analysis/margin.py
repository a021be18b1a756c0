"""A drawn tumour's border: how far each cell is from it, and the bands on either side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mihc_cli.analysis.zones import polygonal

ARC_SEGMENTS = 16  # in a quarter circle, which makes a band's round corners 0.2% too small


@dataclass(frozen=True)
class Margin:
    """`border` is the outline of `tumor`, without the stretches where the image or the analysis cuts it off."""

    tumor: BaseGeometry
    border: BaseGeometry

    def distances(self, xy: np.ndarray) -> np.ndarray:
        """Return each point's distance to the border, negative inside the tumour."""
        shapely.prepare([self.tumor, self.border])
        # Of shapely's functions, only this one indexes the segments of a prepared line.
        parts = np.array_split(xy, len(xy) // 50_000 + 1)
        lengths = [shapely.length(shapely.shortest_line(self.border, shapely.points(part))) for part in parts]
        return np.where(shapely.contains_xy(self.tumor, *xy.T), -1, 1) * np.concatenate(lengths)

    def band_areas(self, widths: Sequence[float], area: BaseGeometry) -> np.ndarray:
        """Return how much of the area is in each band, from the tumour's depths outwards."""
        inside = polygonal(area.intersection(self.tumor))
        reached = [
            (inside.intersection(near).area, area.intersection(near).area) for near in self._surroundings(widths)
        ]
        inner, both = np.diff([(0, 0), *reached, (inside.area, area.area)], axis=0).T
        areas = np.concatenate([inner[::-1], both - inner])
        return np.where(areas > 1e-9 * area.area, areas, 0)

    def _surroundings(self, widths: Sequence[float]) -> Iterator[BaseGeometry]:
        """Grow each from the last, which has far fewer vertices than a ragged border."""
        near = self.border
        for step in np.diff(widths, prepend=0):
            near = shapely.union_all(shapely.buffer(shapely.get_parts(near), step, quad_segs=ARC_SEGMENTS))
            yield near


def band_edges(widths: Sequence[float]) -> list[float]:
    return [-np.inf, *(-width for width in reversed(widths)), 0, *widths, np.inf]


def band_name(low: float, high: float) -> str:
    side, (near, far) = "inside" if low < 0 else "outside", sorted([abs(low), abs(high)])
    return f"{side} over {near:g} µm" if far == np.inf else f"{side} {near:g} to {far:g} µm"


def margin_of(tumor: BaseGeometry, seen: BaseGeometry) -> Margin | None:
    """Return the margin within `seen`, or None if no border runs through it."""
    if tumor.is_empty:
        return None
    lines = shapely.get_parts(tumor.boundary.intersection(seen))
    border = shapely.line_merge(shapely.multilinestrings(lines[shapely.length(lines) > 0]))
    return Margin(tumor, border) if border is not None and border.length else None
