"""The tumour's border where none is drawn: the edge of the nests that its cells form.

It is known only to a few µm and can be metres long, so it is worked on a grid.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from scipy.ndimage import map_coordinates
from shapely.geometry.base import BaseGeometry

from mihc_cli.analysis.zones import disc, painted

GAP_UM = 30  # tumour cells whose outlines are this close belong to one nest
SMALLEST_NEST_UM2 = 500
SMALLEST_HOLE_UM2 = 2000
GRID_UM, MOST_GRID_PIXELS = 4, 30e6
LEVELS = 8  # steps of distance in a pixel of the grid


@dataclass(frozen=True)
class NestMargin:
    """`field` is the signed distance to the border in its own pixels, each `step` pixels of the image wide."""

    field: np.ndarray
    corner: np.ndarray
    step: float
    border: BaseGeometry

    def distances(self, xy: np.ndarray) -> np.ndarray:
        places = ((xy - self.corner) / self.step - 0.5).T[::-1]
        return map_coordinates(self.field, places, order=1, mode="nearest") * self.step

    def band_areas(self, widths: Sequence[float], area: BaseGeometry) -> np.ndarray:
        """Return how much of the area is in each band. A pixel that a band's edge runs through is shared."""
        mask = painted(area, self.corner, 1 / self.step, self.field.shape[::-1])
        if not mask.any():
            return np.zeros(2 * len(widths) + 2)
        reach = int(widths[-1] / self.step) + 2
        counts = np.zeros(2 * reach * LEVELS + 1)
        for rows in np.array_split(np.arange(len(mask)), len(mask) // 256 + 1):
            levels = (self.field[rows][mask[rows] > 0].clip(-reach, reach) + reach) * LEVELS
            counts += np.bincount(levels.round().astype(int), minlength=len(counts))
        edges = np.array([*(-width for width in reversed(widths)), 0, *widths]) / self.step
        below = (edges[:, None] - (np.arange(len(counts)) / LEVELS - reach) + 0.5).clip(0, 1) @ counts
        return np.diff([0, *below.round(3), counts.sum()]) * area.area / counts.sum()


def nest_margin(xy: np.ndarray, cell_radius_um: float, seen: BaseGeometry, mpp: float) -> NestMargin | None:
    """Close the gaps between the tumour cells at these pixels. Where `seen` cuts a nest off there is no border."""
    if not seen.area:
        return None
    padding = (cell_radius_um + GAP_UM) / mpp
    corner, opposite = np.reshape(seen.bounds, (2, 2)) + np.array([[-padding], [padding]])
    step = max(GRID_UM / mpp, float(np.sqrt((opposite - corner).prod() / MOST_GRID_PIXELS)))
    size, grid_um = ((opposite - corner) / step).astype(int) + 1, step * mpp
    mask = np.zeros(size[::-1], np.uint8)
    columns, rows = ((xy - corner) / step).astype(int).clip(0, size - 1).T
    mask[rows, columns] = 1
    gap = disc(GAP_UM / 2 / grid_um)
    mask = cv2.morphologyEx(cv2.dilate(mask, disc(cell_radius_um / grid_um)), cv2.MORPH_CLOSE, gap)
    _paint_over_small(mask, 0, SMALLEST_NEST_UM2 / grid_um**2)
    _paint_over_small(mask, 1, SMALLEST_HOLE_UM2 / grid_um**2)

    rim = (mask - cv2.erode(mask, disc(1))) * cv2.erode(painted(seen, corner, 1 / step, size), gap)
    if not rim.any():
        return None
    # The border is half a pixel outside the centres of the rim's pixels.
    field = cv2.distanceTransform(1 - rim, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    np.negative(field, out=field, where=mask > 0)
    np.subtract(field, 0.5, out=field)
    contours, _ = cv2.findContours(rim, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    lines = [(np.vstack([each[:, 0], each[0]]) + 0.5) * step + corner for each in contours]
    return NestMargin(field, corner, step, shapely.MultiLineString(lines))


def _paint_over_small(mask: np.ndarray, value: int, pixels: float) -> None:
    """Give `value` to the connected areas without it that have fewer pixels than this."""
    _, areas, statistics, _ = cv2.connectedComponentsWithStats((mask != value).view(np.uint8), connectivity=4)
    is_small = statistics[:, cv2.CC_STAT_AREA] < pixels
    is_small[0] = False
    mask[is_small[areas]] = value
