"""Sampling training patches from a slide without loading it."""

import numpy as np

from mihc_cli.slides.slide import Slide


def tissue_patches(slide: Slide, downsample: float, size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return (count, 2) top-left x, y for `slide.read`, of square patches spread evenly over the tissue.

    Patches stay on the slide where it is large enough. A slide with no tissue gives none.
    """
    tissue = slide.overview.tissue
    places = np.flatnonzero(tissue.pixels)
    if not len(places):
        return np.empty((0, 2), np.int64)
    rows, columns = np.unravel_index(rng.choice(places, count), tissue.pixels.shape)
    centres = (np.column_stack([columns, rows]) + rng.random((count, 2))) * tissue.downsample / downsample
    last_corner = np.maximum(np.array([slide.width, slide.height]) // downsample - size, 0)
    return np.clip(centres - size / 2, 0, last_corner).astype(np.int64)
