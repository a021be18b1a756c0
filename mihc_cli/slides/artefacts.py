"""Pen marks and blur in a tile of about 0.55 µm a pixel, judged in BLOCK × BLOCK squares.

A square's verdict rests on pixels within 48 of it, so it does not depend on where the tile begins.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from mihc_cli.objects.artefacts import BLUR, PEN
from mihc_cli.objects.cells import Cells
from mihc_cli.slides.overview import Mask
from mihc_cli.stains.optics import hue_angle, optical_density
from mihc_cli.stains.panel import Panel

KINDS = (PEN, BLUR)
BLOCK = 8
LEAST_INK = 0.6  # optical density in its strongest channel
# The palest density in a window, over how much denser the window's other gaps are. Ink covers every gap alike.
INK_FLATNESS = 3.0
# Cells that lie side by side can be as flat, so ink of their hue must be flatter, or is not looked for.
CROWD_FLATNESS = 6.0
STAIN_FLATNESS = {"membrane": CROWD_FLATNESS, "cytoplasm": math.inf, "any": math.inf}
STAIN_DEGREES = 16.0
# Detail at 1.1 µm over that at 2.2 µm, and at 2.2 µm over that at 4.4 µm, under a blur of about 1.4 µm.
FINE_SHARPNESS, COARSE_SHARPNESS = 0.36, 0.47
CAMERA_NOISE, LEAST_DETAIL = 6.0, 25.0  # squared grey levels of the Laplacian


def spoiled_blocks(tile: np.ndarray, white: Sequence[float], panel: Panel) -> np.ndarray:
    """Return each square's kind, counted from 1 in KINDS, or 0. The uint8 tile's sides are multiples of BLOCK."""
    half = _halved(tile)
    masks = _pen(_halved(half), white, panel), _blur(cv2.cvtColor(half, cv2.COLOR_RGB2GRAY))
    return np.select(masks, [1, 2]).astype(np.uint8)


def unspoiled(cells: Cells, blocks: np.ndarray) -> Cells:
    """Keep the cells, in the tile's pixels, whose centroid is in a clean square."""
    return cells[Mask(blocks == 0, BLOCK).at(cells.centroids())] if blocks.any() else cells


def _halved(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _largest_within(image: np.ndarray, reach: int) -> np.ndarray:
    return cv2.dilate(image, np.ones((2 * reach + 1,) * 2, np.uint8))


def _pen(quarter: np.ndarray, white: Sequence[float], panel: Panel) -> np.ndarray:
    rows = np.maximum(quarter[::2], quarter[1::2])
    gaps = optical_density(np.maximum(rows[:, ::2], rows[:, 1::2]), white)
    floor = -_largest_within(-gaps, 2)
    usual = cv2.blur(gaps, (5, 5))
    flatness = floor / (usual - floor + 0.04) * (floor >= LEAST_INK)
    flatness = np.maximum(np.maximum(flatness[..., 0], flatness[..., 1]), flatness[..., 2])
    is_ink = flatness >= INK_FLATNESS
    limits = [*(STAIN_FLATNESS.get(stain.pattern, 0) for stain in panel.stains), CROWD_FLATNESS]
    angles = hue_angle(usual[is_ink][:, None], panel.densities())
    is_like = angles < np.minimum(STAIN_DEGREES, angles.min(axis=1, keepdims=True) + STAIN_DEGREES / 3)
    is_ink[is_ink] = flatness[is_ink] >= np.where(is_like, limits, 0).max(axis=1)
    return _largest_within(is_ink.astype(np.uint8), 4) > 0


def _blur(half: np.ndarray) -> np.ndarray:
    quarter = _halved(half)
    # The coarsest Laplacian reaches furthest, so its window is the smallest: bare glass beside tissue is not blur.
    fine, middle = _nearby(_halved(_halved(_detail(half))), 9), _nearby(_halved(_detail(quarter)), 9)
    coarse = _nearby(_detail(_halved(quarter)), 7)
    is_blurred = (fine < FINE_SHARPNESS**2 * middle + CAMERA_NOISE) & (middle < COARSE_SHARPNESS**2 * coarse)
    return _largest_within((is_blurred & (coarse > LEAST_DETAIL)).astype(np.uint8), 1) > 0


def _detail(grey: np.ndarray) -> np.ndarray:
    return cv2.Laplacian(grey, cv2.CV_32F) ** 2


def _nearby(blocks: np.ndarray, side: int) -> np.ndarray:
    return cv2.GaussianBlur(blocks, (side, side), 2.2)
