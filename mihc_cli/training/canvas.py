"""The layers that simulated tissue is drawn on, and the shapes drawn there. Lengths are in µm."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from mihc_cli.networks.cell_net import MPP

COUNTERSTAIN, NEUTRAL = -2, -1  # layers after the stains; neutral is the grey of unstained tissue
DOUBTFUL = -1  # in place of a stain: neither clearly a cell nor clearly not one
Window = tuple[slice, slice]


@dataclass(frozen=True)
class Tissue:
    """Simulated tissue and its truth, at the network's pixel size."""

    layers: np.ndarray  # (height, width, stains + 2): optical density summed over R, G and B
    cell_map: np.ndarray  # each pixel's cell, counted from 1
    centres: np.ndarray  # (cells, 2) x, y
    stain_index: np.ndarray  # per cell: its stain, the number of stains if it has none, or DOUBTFUL
    second_stain: np.ndarray  # per cell: the other stain of a double positive, else the same as `stain_index`


class Ellipse(NamedTuple):
    x: float  # in pixels, like y
    y: float
    radius: float  # of the circle with the same area
    aspect: float = 1.0
    angle: float = 0.0


def soft_step(value: np.ndarray, width: float) -> np.ndarray:
    """Rise from 0 to 1 over `width` around zero."""
    return (value / width + 0.5).clip(0, 1)


class Canvas:
    def __init__(self, stains: int, size: int, rng: np.random.Generator) -> None:
        self.size, self.rng, self.unstained = size, rng, stains
        self.layers = np.zeros((stains + 2, size, size), np.float32)
        self.cell_map = np.zeros((size, size), np.int32)
        self._depth = np.full((size, size), np.inf, np.float32)
        self._crowded = np.zeros((size, size), np.float32)
        self.cells: list[tuple[Ellipse, int]] = []
        self.second_stains: dict[int, int] = {}  # by row of `cells`
        self.grain, self.mottle, self.patches = (self.noise(self.spread(length, 0.25)) for length in (0.4, 0.9, 2.2))
        self._rough = [self.noise(0.7) * 0.6 + self.noise(1.8) * 0.8 for _ in range(2)]
        warp = rng.uniform(0.3, 0.9)
        y, x = np.indices((size, size), np.float32) + 0.5
        self._x, self._y = x * MPP + self.noise(3) * warp, y * MPP + self.noise(3) * warp

    def noise(self, length: float, length_y: float | None = None) -> np.ndarray:
        """Return a smooth random field of unit spread whose features have about this length."""
        shrink = max(1.0, min(length, length_y or length) / MPP / 1.5)
        side = max(4, round(self.size / shrink))
        sigmas = [extent / MPP / shrink for extent in (length, length_y or length)]
        field = cv2.GaussianBlur(self.rng.standard_normal((side, side), np.float32), (0, 0), sigmas[0], None, sigmas[1])
        field = cv2.resize(field, (self.size, self.size), interpolation=cv2.INTER_CUBIC)
        return (field - field.mean()) / field.std()

    def spread(self, middle: float, sigma: float) -> float:
        return middle * math.exp(sigma * min(max(self.rng.standard_normal(), -2.2), 2.2))

    def claim(self, shape: Ellipse, packing: float) -> bool:
        """Reserve the shape's place unless it is off the canvas or taken. Shapes touch at `packing` 1."""
        x, y = int(shape.x), int(shape.y)
        if not (0 <= x < self.size and 0 <= y < self.size):
            return False
        reach = shape.radius / MPP * packing * 0.8
        stretch = math.sqrt(shape.aspect)
        cos, sin = math.cos(shape.angle), math.sin(shape.angle)
        for along, across in ((0, 0), (stretch, 0), (-stretch, 0), (0, 1 / stretch), (0, -1 / stretch)):
            column, row = int(x + reach * (along * cos - across * sin)), int(y + reach * (along * sin + across * cos))
            if 0 <= column < self.size and 0 <= row < self.size and self._crowded[row, column]:
                return False
        axes = (round(reach * 1.25 * stretch), round(reach * 1.25 / stretch))
        cv2.ellipse(self._crowded, (x, y), axes, math.degrees(shape.angle), 0, 360, (1,), -1)
        return True

    def window(self, shape: Ellipse, margin: float = 3.0) -> Window:
        reach = (shape.radius * math.sqrt(shape.aspect) + margin) / MPP
        rows, columns = (slice(max(int(at - reach), 0), max(int(at + reach) + 1, 0)) for at in (shape.y, shape.x))
        return rows, columns

    def inward(self, shape: Ellipse, window: Window, roughness: float = 0.0) -> np.ndarray:
        """Return about how far inside the shape's warped outline each pixel of the window is."""
        x, y = self._x[window] - shape.x * MPP, self._y[window] - shape.y * MPP
        if roughness:
            x, y = x + roughness * self._rough[0][window], y + roughness * self._rough[1][window]
        cos, sin, stretch = math.cos(shape.angle), math.sin(shape.angle), math.sqrt(shape.aspect)
        along, across = (x * cos + y * sin) / stretch, (y * cos - x * sin) * stretch
        return (shape.radius - np.sqrt(along * along + across * across)) / math.sqrt(stretch)

    def add_cell(self, shape: Ellipse, stain: int, window: Window, inward: np.ndarray) -> None:
        """Record a cell. Where two overlap, the pixel goes to the one that it is deeper inside."""
        self.cells.append((shape, stain))
        taken = (inward > 0) & (-inward < self._depth[window])
        self._depth[window][taken] = -inward[taken]
        self.cell_map[window][taken] = len(self.cells)

    def finished(self) -> Tissue:
        centres = np.array([shape[:2] for shape, _ in self.cells], np.float32).reshape(-1, 2)
        stains = np.array([stain for _, stain in self.cells], int)
        seconds = np.array([self.second_stains.get(row, stain) for row, stain in enumerate(stains)], int)
        layers = np.ascontiguousarray(self.layers.clip(0).transpose(1, 2, 0))
        return Tissue(layers, self.cell_map, centres, stains, seconds)
