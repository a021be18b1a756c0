"""Which parts of a slide to work on, and the tiles that cover them. No pixels are read here."""

from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mihc_cli.slides.overview import Mask
from mihc_cli.slides.reader import Box

STEP = 64  # tiles begin and end on multiples of this, which the networks' strides divide
MARGIN = 32  # a cell is found by its peak but kept by its centroid, and the two are never this many pixels apart


@dataclass(frozen=True)
class Area:
    """The tissue inside `outline`, which is in full-resolution pixels."""

    tissue: Mask
    outline: BaseGeometry

    def holds(self, points: np.ndarray) -> np.ndarray:
        shapely.prepare(self.outline)
        return self.tissue.at(points) & shapely.intersects_xy(self.outline, *points.T)

    def tiles(self, extent: Box, downsample: float, side: int) -> list[Box]:
        """Cover the area with squares of the grid at `downsample`, each trimmed to the part that is needed."""
        shapely.prepare(self.outline)
        corners = product(range(0, extent.height, side), range(0, extent.width, side))
        trimmed = (self._trimmed(Box(x, y, x + side, y + side).clipped(extent), downsample) for y, x in corners)
        return [tile for tile in trimmed if tile.width and tile.height]

    def _trimmed(self, square: Box, downsample: float) -> Box:
        reach = square.grown(MARGIN)
        needed = shapely.box(*np.multiply(reach, downsample))
        x, y, width, height = cv2.boundingRect(self.tissue.under(reach, downsample).astype(np.uint8))
        if width:
            corner = np.maximum(np.multiply(reach[:2], downsample) // self.tissue.downsample, 0)
            # One more mask pixel, as the mask's last also stands for the slide's remainder.
            tissue = (np.tile(corner, 2) + np.array([x, y, x + width + 1, y + height + 1])) * self.tissue.downsample
            needed = needed.intersection(shapely.box(*tissue))
            needed = needed if self.outline.covers(needed) else needed.intersection(self.outline)
        if not width or needed.is_empty:
            return Box(0, 0, 0, 0)
        low, high = np.reshape(needed.bounds, (2, 2)) / downsample
        edges = np.concatenate([np.floor((low - MARGIN) / STEP), np.ceil((high + MARGIN) / STEP)]) * STEP
        return Box(*edges.astype(int).tolist()).clipped(square)
