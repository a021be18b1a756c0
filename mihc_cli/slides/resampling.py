"""Area averaging in which each output pixel depends only on its own place in the slide."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class Axis:
    """Output pixel i, for i from `start` up to `stop`, covers `origin + i * step` to `origin + (i + 1) * step`."""

    origin: float
    step: float
    start: int
    stop: int

    def intervals(self) -> tuple[np.ndarray, np.ndarray]:
        centres = self.origin + (np.arange(self.start, self.stop) + 0.5) * self.step
        reach = max(self.step, 1.0) / 2  # when enlarging, a box one pixel wide is linear interpolation
        return centres - reach, centres + reach

    def span(self) -> tuple[int, int]:
        """Return the range of source pixels needed."""
        lows, highs = self.intervals()
        return math.floor(lows[0]), math.ceil(highs[-1])

    def is_aligned(self) -> bool:
        return self.step.is_integer() and self.origin.is_integer()

    def weights(self) -> sparse.csr_array:
        lows, highs = (ends[:, None] for ends in self.intervals())
        first, last = self.span()
        sources = np.floor(lows) + np.arange(math.ceil(self.step) + 1)
        shares = (np.minimum(sources + 1, highs) - np.maximum(sources, lows)) / (highs - lows)
        rows, taps = np.nonzero(shares > 0)
        entries = shares[rows, taps].astype(np.float32), (rows, sources[rows, taps].astype(np.int64) - first)
        return sparse.csr_array(entries, shape=(len(lows), last - first))


def area_average(pixels: np.ndarray, across: Axis, down: Axis) -> np.ndarray:
    """Resample uint8 RGB `pixels`, which hold exactly the spans of the two axes."""
    width, height = across.stop - across.start, down.stop - down.start
    if across.is_aligned() and down.is_aligned():
        return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
    rows = down.weights() @ pixels.reshape(len(pixels), -1).astype(np.float32)
    columns = cv2.transpose(rows.reshape(height, -1, 3))
    averaged = across.weights() @ columns.reshape(len(columns), -1)
    return cv2.transpose(cv2.convertScaleAbs(averaged).reshape(width, height, 3))
