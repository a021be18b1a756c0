"""Samples of a slide's colours, spread over its tissue. The same slide always gives the same sample."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from mihc_cli.errors import MihcError
from mihc_cli.progress import Progress
from mihc_cli.qupath.project import find_project
from mihc_cli.slides.patches import tissue_patches
from mihc_cli.slides.slide import Slide
from mihc_cli.stains.colour_fit import FIT_MPP, ColourFit, colour_fit
from mihc_cli.stains.optics import optical_density
from mihc_cli.stains.panel import Panel
from mihc_cli.workflows.sources import SourceImage, Sources, open_sources

PATCH_UM = 70
PATCHES = 64
POOLED_PATCHES = 192
PICKING_MPP = 0.55
MOST_IMAGES = 12


def sources_if_any(paths: Sequence[Path], mpp: float | None, images: Sequence[str]) -> Sources:
    """Like `open_sources`, but with no path and no project here there are simply no images."""
    return (
        open_sources(paths, mpp, images) if paths or images or find_project(Path.cwd()) else Sources([], Path("mihc"))
    )


def some_slides(images: Sequence[SourceImage], progress: Progress) -> Iterator[tuple[Slide, float]]:
    """Open up to MOST_IMAGES, spread over the list, with their pixel sizes. Those that cannot be used are named."""
    turns = max(1, len(images) // MOST_IMAGES)
    problems, opened = [], 0
    for image in (image for turn in range(turns) for image in images[turn::turns]):
        try:
            slide, mpp = image.open_brightfield(), image.mpp
        except MihcError as error:
            problems.append(error)
            continue
        yield slide, mpp
        if (opened := opened + 1) == MOST_IMAGES:
            break
    if problems and not opened:
        raise problems[0]
    for problem in problems:
        progress.note(f"Skipped: {problem}")


def sample_tissue(
    slide: Slide, mpp: float, wanted_mpp: float = PICKING_MPP, most: int = PATCHES, side_um: float = PATCH_UM
) -> np.ndarray:
    """Return the optical densities of up to `most` square patches, (patches, side, side, 3), at `wanted_mpp`."""
    downsample, side = slide.snapped(wanted_mpp / mpp), math.ceil(side_um / wanted_mpp)
    whole = slide.extent(downsample)
    across, down = math.ceil(whole.width / side), math.ceil(whole.height / side)
    if across * down <= most:
        corners = side * np.mgrid[:across, :down].reshape(2, -1).T
    else:
        corners = tissue_patches(slide, downsample, side, most, np.random.default_rng(0))
    patches = [slide.read(x, y, side, side, downsample) for x, y in corners.tolist()]
    return optical_density(np.reshape(patches, (-1, side, side, 3)), slide.white)


def pooled_tissue(slides: Sequence[tuple[Slide, float]]) -> np.ndarray:
    """Return about POOLED_PATCHES patches at PICKING_MPP, from all the slides alike."""
    samples = [sample_tissue(slide, mpp, most=math.ceil(POOLED_PATCHES / len(slides))) for slide, mpp in slides]
    return np.concatenate(samples) if samples else np.empty((0, 2, 2, 3), np.float32)


def slide_fit(slide: Slide, mpp: float, panel: Panel) -> ColourFit:
    """Judge how well the panel explains the colours of a slide whose pixels are `mpp` µm wide."""
    return colour_fit(panel, sample_tissue(slide, mpp, FIT_MPP))
