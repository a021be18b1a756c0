"""One stain's segments, split into cells by a watershed. The paper stops at segments."""

import cv2
import numpy as np
from skimage.feature import peak_local_max
from skimage.segmentation import watershed

LEAST_COVER = 0.3  # share of the blurred area round a centre that is stained
SPACING = 0.6  # cell diameters between two centres


def split_cells(mask: np.ndarray, diameter: float, smoothing: float) -> np.ndarray:
    """Return a map of cells, numbered from 1. `diameter` is in pixels, and `smoothing` in diameters."""
    sigma = smoothing * diameter
    cover = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), sigma)
    # The blur joins granules and closes rings; the depth still has hills where cells fill a sheet.
    depth = cv2.distanceTransform((cover > LEAST_COVER).view(np.uint8), cv2.DIST_L2, 5).clip(max=4 * diameter)
    hills: np.ndarray = cover + cv2.GaussianBlur(depth, (0, 0), sigma / 2) / diameter
    spacing = max(1, round(SPACING * diameter))
    footprint = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * (spacing // 2) + 1,) * 2)
    is_top = (hills == cv2.dilate(hills, footprint)) & (cover > 1.5 * LEAST_COVER)
    centres = peak_local_max(hills * is_top, spacing, exclude_border=False, footprint=np.ones((1, 1)), p_norm=2)
    seeds = np.zeros(mask.shape, np.int32)
    seeds[tuple(centres.T)] = np.arange(1, len(centres) + 1)
    return watershed(-hills, seeds, mask=cover > LEAST_COVER)


def cell_centres(cell_map: np.ndarray) -> np.ndarray:
    """Return each cell's mean x, y."""
    y, x = np.nonzero(cell_map)
    return cell_means(cell_map[y, x], np.stack([x, y]) + 0.5)


def cell_means(cells: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Average `values` (channels, pixels) over each pixel's cell number, giving (cells, channels)."""
    return np.column_stack([np.bincount(cells - 1, channel) for channel in values]) / np.bincount(cells - 1)[:, None]
