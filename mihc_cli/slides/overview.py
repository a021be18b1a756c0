"""What a small picture of the whole slide tells: the glass level, the scanner's padding and where the tissue is."""

from dataclasses import dataclass

import cv2
import numpy as np

from mihc_cli.slides.reader import Box

BRIGHTEST_SHARE = 0.02
FAINTEST_TISSUE = 0.03  # optical density in any channel; pale stroma is about 0.05 to 0.15
TISSUE_MARGIN = 3  # overview pixels
DIMMEST_GLASS = 190
DARK_FIELD = 60  # a median brightness under this is fluorescence


@dataclass(frozen=True)
class Mask:
    """A coarse mask of a slide, each of whose pixels is `downsample` full-resolution pixels wide."""

    pixels: np.ndarray
    downsample: int

    def _indices(self, coordinates: np.ndarray, axis: int) -> np.ndarray:
        return np.clip((coordinates // self.downsample).astype(np.int64), 0, self.pixels.shape[axis] - 1)

    def at(self, points: np.ndarray) -> np.ndarray:
        """Look up (n, 2) full-resolution x, y."""
        return self.pixels[self._indices(points[:, 1], 0), self._indices(points[:, 0], 1)]

    def under(self, window: Box, downsample: float) -> np.ndarray:
        """Return the mask's own pixels that a window of the grid at `downsample` touches."""
        x0, x1 = self._indices(np.array([window.x0, window.x1]) * downsample, 1)
        y0, y1 = self._indices(np.array([window.y0, window.y1]) * downsample, 0)
        return self.pixels[y0 : y1 + 1, x0 : x1 + 1]

    def enlarged(self, window: Box, downsample: float) -> np.ndarray:
        """Return the mask at each pixel of a window of the grid at `downsample`."""
        rows = self._indices((np.arange(window.y0, window.y1) + 0.5) * downsample, 0)
        columns = self._indices((np.arange(window.x0, window.x1) + 0.5) * downsample, 1)
        return self.pixels[rows][:, columns]


@dataclass(frozen=True)
class Overview:
    white: tuple[float, float, float]
    tissue: Mask
    black_padding: Mask
    is_dark_field: bool
    picture: np.ndarray

    @staticmethod
    def of(picture: np.ndarray, downsample: int) -> "Overview":
        """Study a uint8 RGB picture of the slide in which unscanned parts are pure white."""
        black = _black_padding(picture)
        grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
        white = _glass_level(picture, grey, black)
        glass = cv2.inRange(picture, tuple(np.multiply(white, np.exp(-FAINTEST_TISSUE))), (255, 255, 255))
        tissue = _without_specks(_grown((glass == 0) & ~black, TISSUE_MARGIN)) & ~black
        is_dark_field = bool(black.all() or np.median(grey[~black]) < DARK_FIELD)
        return Overview(white, Mask(tissue, downsample), Mask(black, downsample), is_dark_field, picture)


def _glass_level(picture: np.ndarray, grey: np.ndarray, black: np.ndarray) -> tuple[float, float, float]:
    """Pure white is taken for padding, unless nothing else is bright enough to be glass."""
    scanned = ~(black | _grown(grey >= 254, 1))
    if scanned.any():
        bright = np.quantile(grey[scanned], 1 - BRIGHTEST_SHARE, method="lower")
        if bright >= DIMMEST_GLASS or grey.max() < 254:
            red, green, blue = np.maximum(np.median(picture[scanned & (grey >= bright)], axis=0), 1.0).tolist()
            return red, green, blue
    return 255.0, 255.0, 255.0


def _black_padding(picture: np.ndarray) -> np.ndarray:
    """Find black areas that run along the picture's edge, with their blurred rims. Black stain does not."""
    count, areas = cv2.connectedComponents(cv2.inRange(picture, (0, 0, 0), (3, 3, 3)))
    edge = np.concatenate([areas[0], areas[-1], areas[:, 0], areas[:, -1]])
    is_padding = np.bincount(edge, minlength=count) >= len(edge) / 20
    is_padding[0] = False
    return _grown(np.take(is_padding, np.asarray(areas, np.int32)), 1)


def _without_specks(grown: np.ndarray) -> np.ndarray:
    """Drop lone spots of up to 2×2 pixels. Each piece of dust on the glass would otherwise cost a tile."""
    _, areas, statistics, _ = cv2.connectedComponentsWithStats(grown.astype(np.uint8))
    is_tissue = statistics[:, cv2.CC_STAT_AREA] > (2 + 2 * TISSUE_MARGIN) ** 2
    return grown & np.take(is_tissue, np.asarray(areas, np.int32))


def _grown(mask: np.ndarray, margin: int) -> np.ndarray:
    return cv2.dilate(mask.astype(np.uint8), np.ones((2 * margin + 1,) * 2, np.uint8)).astype(bool)
