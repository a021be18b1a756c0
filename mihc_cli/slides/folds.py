"""Folds in a section, from the slide's overview: long straight bands, darker than the tissue on both sides."""

import math

import cv2
import numpy as np

from mihc_cli.slides.overview import Mask, Overview
from mihc_cli.stains.optics import hue_angle, optical_density

GRID_UM = 11.0
LENGTH_UM, WIDEST_UM = 380.0, 250.0
DIRECTIONS = 24
TISSUE_DENSITY = 0.07  # summed over R, G and B
LARGEST_STEP = math.log(2)  # so that a few dark cells cannot make up for an edge that is not there
LEAST_STEP = 0.44  # mean along an edge, in the logarithm of density
PALER_SHARE, DARKER = 0.2, 1.8
SAME_HUE_DEGREES = 8.0  # a fold is more of what lies beside it; a cord of stained cells is not


def find_folds(overview: Overview, mpp: float) -> Mask:
    shrink = max(1, round(GRID_UM / (overview.tissue.downsample * mpp)))
    height, width = (side // shrink for side in overview.picture.shape[:2])
    downsample = overview.tissue.downsample * shrink
    length, widest = (round(um / (downsample * mpp)) // 2 * 2 + 1 for um in (LENGTH_UM, WIDEST_UM))
    if math.hypot(height, width) < length or not height or not width:
        return Mask(np.zeros((1, 1), bool), downsample)
    picture = overview.picture[: height * shrink, : width * shrink]
    density = optical_density(cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA), overview.white)
    total = density.sum(axis=-1)
    level = np.log(np.where(total > TISSUE_DENSITY, total, np.nan), dtype=np.float32)
    bands = np.zeros((height, width), np.uint8)
    for direction in range(DIRECTIONS):
        bands |= _bands(level, 180 * direction / DIRECTIONS, length, widest)
    return Mask(_thicker_tissue(bands, density, total > TISSUE_DENSITY), downsample)


def _bands(level: np.ndarray, degrees: float, length: int, widest: int) -> np.ndarray:
    """Mark what lies between a straight rise and a straight fall in `level`, which is NaN on glass."""
    height, width = level.shape
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
    size = np.ceil(np.abs(turn[:, :2]) @ (width, height)).astype(int) + 4
    turn[:, 2] += (size - (width, height)) / 2
    turned = cv2.warpAffine(level, turn, size.tolist(), flags=cv2.INTER_NEAREST, borderValue=(math.nan,))
    step = np.zeros_like(turned)
    step[2:-1] = (turned[3:] - turned[:-3]).clip(-LARGEST_STEP, LARGEST_STEP)
    step = cv2.blur(cv2.patchNaNs(step, 0), (length, 1), borderType=cv2.BORDER_CONSTANT)
    rises, falls = (step > LEAST_STEP).view(np.uint8), (step < -LEAST_STEP).view(np.uint8)
    reach = np.ones((widest, 1), np.uint8)
    below_rise, above_fall = cv2.dilate(rises, reach, anchor=(0, widest - 1)), cv2.dilate(falls, reach, anchor=(0, 0))
    band = cv2.dilate(cv2.bitwise_and(below_rise, above_fall), np.ones((1, length), np.uint8))
    return cv2.warpAffine(band, turn, (width, height), flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP)


def _thicker_tissue(bands: np.ndarray, density: np.ndarray, is_tissue: np.ndarray) -> np.ndarray:
    """Keep the bands that are dark throughout, in the hue of the tissue beside them."""
    count, numbered, boxes, _ = cv2.connectedComponentsWithStats(bands)
    folds = np.zeros(bands.shape, bool)
    for number, (x, y, width, height, _) in enumerate(boxes[1:count].tolist(), 1):
        window = np.s_[max(y - 6, 0) : y + height + 6, max(x - 6, 0) : x + width + 6]
        band = numbered[window] == number
        beside = cv2.dilate(band.view(np.uint8), np.ones((13, 13), np.uint8)).view(bool) & ~band
        middle = cv2.erode(band.view(np.uint8), np.ones((5, 5), np.uint8)).view(bool)  # a band overshoots its edges
        inner, outer = density[window][middle], density[window][beside & is_tissue[window]]
        if len(inner) and len(outer):
            # The paler part is compared, as stained cells come and go.
            within, without = np.quantile(inner, PALER_SHARE, axis=0), np.quantile(outer, PALER_SHARE, axis=0)
            if within.sum() > DARKER * without.sum() and hue_angle(within, without) < SAME_HUE_DEGREES:
                folds[window] |= band
    return folds
