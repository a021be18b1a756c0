"""Scanner formats through OpenSlide."""

from pathlib import Path

import numpy as np
import openslide

from mihc_cli.slides.reader import Box, Level, Reader, level_downsample, microscope_mpp

BLOCK = 256


class OpenSlideReader(Reader):
    def __init__(self, path: Path, crop_to_bounds: bool) -> None:
        self._slide = openslide.OpenSlide(path)
        stated = self._slide.properties
        self.levels = [
            Level(*size, level_downsample(self._slide.dimensions, size), BLOCK, BLOCK)
            for size in self._slide.level_dimensions
        ]
        self.mpp = microscope_mpp(*(float(stated.get(f"openslide.mpp-{axis}", 0)) for axis in "xy"))
        if crop_to_bounds and "openslide.bounds-x" in stated:
            x, y, width, height = (int(stated[f"openslide.bounds-{key}"]) for key in ("x", "y", "width", "height"))
            self.bounds = Box(x, y, x + width, y + height)

    def block(self, level: int, column: int, row: int) -> np.ndarray:
        # OpenSlide divides the position by its own figure for the downsample, so that is the one to multiply by.
        step = BLOCK * self._slide.level_downsamples[level]
        return np.asarray(self._slide.read_region((round(column * step), round(row * step)), level, (BLOCK, BLOCK)))
