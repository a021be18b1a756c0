"""Samples of a slide's colours, spread over its tissue. The same slide always gives the same sample."""

import math

import numpy as np

from mihc_cli.slides.patches import tissue_patches
from mihc_cli.slides.slide import Slide
from mihc_cli.stains.colour_fit import FIT_MPP, ColourFit, colour_fit
from mihc_cli.stains.optics import optical_density
from mihc_cli.stains.panel import Panel

PATCH_UM = 70
PATCHES = 64


def sample_tissue(slide: Slide, mpp: float, wanted_mpp: float, most: int = PATCHES) -> np.ndarray:
    """Return the optical densities of up to `most` square patches, (patches, side, side, 3), at `wanted_mpp`."""
    downsample, side = slide.snapped(wanted_mpp / mpp), round(PATCH_UM / wanted_mpp)
    whole = slide.extent(downsample)
    across, down = math.ceil(whole.width / side), math.ceil(whole.height / side)
    if across * down <= most:
        corners = side * np.mgrid[:across, :down].reshape(2, -1).T
    else:
        corners = tissue_patches(slide, downsample, side, most, np.random.default_rng(0))
    patches = [slide.read(x, y, side, side, downsample) for x, y in corners.tolist()]
    return optical_density(np.reshape(patches, (-1, side, side, 3)), slide.white)


def slide_fit(slide: Slide, mpp: float, panel: Panel) -> ColourFit:
    """Judge how well the panel explains the colours of a slide whose pixels are `mpp` µm wide."""
    return colour_fit(panel, sample_tissue(slide, mpp, FIT_MPP))
