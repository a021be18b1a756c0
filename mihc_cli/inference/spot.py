"""The cells in one small part of a slide."""

import numpy as np

from mihc_cli.inference.detector import Detector
from mihc_cli.inference.tile_worker import window_around
from mihc_cli.objects.cells import Cells
from mihc_cli.slides.reader import Box
from mihc_cli.slides.slide import Slide


def cells_near(detector: Detector, slide: Slide, mpp: float, bounds: tuple[float, ...]) -> Cells:
    """Return the cells in, and a few pixels round, `bounds` (x0, y0, x1, y1). Both are in slide pixels."""
    downsample = slide.snapped(detector.model.mpp / mpp)
    # On the same grid as a whole-slide run, so that both find the same cells.
    steps = np.array(bounds) / downsample // detector.stride + (0, 0, 1, 1)
    core = Box(*(steps.astype(int) * detector.stride).tolist())
    window = window_around(core)
    tile = slide.read(window.x0, window.y0, window.width, window.height, downsample)
    halo = detector.halo
    maps = detector.maps(tile[None], slide.white)[0]
    cells = detector.cells(maps, (halo, halo, halo + core.width, halo + core.height), mpp * downsample)
    return cells.moved(downsample, (window.x0 * downsample, window.y0 * downsample))
