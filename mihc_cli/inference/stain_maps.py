"""Concentration and segmentation maps of a whole slide, from those of its tiles."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import shapely
import torch
from shapely.geometry.base import BaseGeometry

from mihc_cli.inference.checkpoint import Checkpoint
from mihc_cli.inference.tile_worker import Arrays
from mihc_cli.inference.unmixer import Maps, Unmixer
from mihc_cli.progress import Progress
from mihc_cli.slides.ome_pyramid import SIDE, OmePyramid, encoded
from mihc_cli.slides.reader import Box
from mihc_cli.stains.panel import Panel

STEPS_PER_UNIT = 128  # finer than 8-bit colour can tell, and floats so rounded compress several times better
WHITE = (255, 255, 255)


def map_layouts(panel: Panel, extent: Box, mpp: float, description: str) -> tuple[OmePyramid, OmePyramid]:
    """Return the layouts of the concentration image and the segmentation image."""
    dyes = {dye.name: dye.rgb for dye in panel.dyes}
    legend = ", ".join(["0 none", *(f"{value} {stain.name}" for value, stain in enumerate(panel.stains, 1))])
    palette = [WHITE, *(stain.rgb for stain in panel.stains)]
    return (
        OmePyramid(extent.width, extent.height, mpp, np.float32, dyes, description),
        OmePyramid(extent.width, extent.height, mpp, np.uint8, {f"Stain ({legend})": WHITE}, description, palette),
    )


def tile_maps(outline: BaseGeometry, detector: Unmixer, maps: Maps, core: Box, window: Box) -> Arrays:
    """Encode a tile's planes, concentrations first, numbered from 0. They are zero outside `outline`."""
    rows, columns = core.slices(window)
    amounts = detector.concentrations(maps)[:, rows, columns].mul(STEPS_PER_UNIT).round_().div_(STEPS_PER_UNIT)
    planes = [*amounts.cpu().numpy(), detector.segmentation(maps)[rows, columns].cpu().numpy()]
    x, y = core.x0 // SIDE * SIDE, core.y0 // SIDE * SIDE
    inside = _pixels_inside(outline, core)
    tiles = {}
    for number, plane in enumerate(planes):
        tile = np.zeros((SIDE, SIDE), plane.dtype)
        np.copyto(tile[core.slices(Box(x, y, x + SIDE, y + SIDE))], plane, where=inside)
        tiles[str(number)] = encoded(tile)
    return tiles


def _pixels_inside(outline: BaseGeometry, core: Box) -> np.ndarray | bool:
    if outline.covers(shapely.box(*core)):
        return True
    part = outline.intersection(shapely.box(*core))
    shapely.prepare(part)
    return shapely.intersects_xy(part, np.arange(core.x0, core.x1) + 0.5, np.arange(core.y0, core.y1)[:, None] + 0.5)


def write_maps(
    layouts: tuple[OmePyramid, ...], paths: list[Path], cores: list[Box], checkpoint: Checkpoint, progress: Progress
) -> None:
    """Add the reduced levels to a checkpoint that holds `tile_maps` of every core, then write each image."""
    planes = [layout for layout in layouts for _ in layout.channels]
    stored: dict[tuple[int, ...], tuple[int, ...]] = {(0, core.y0 // SIDE, core.x0 // SIDE): core for core in cores}

    def tile_at(first_plane: int, channel: int, place: tuple[int, ...]) -> np.ndarray | None:
        name, plane = stored.get(place), first_plane + channel
        return checkpoint.load(name, only=str(plane))[str(plane)] if name else None

    def reduce(place: tuple[int, ...]) -> tuple[int, ...]:
        level, row, column = place
        under = [(level - 1, 2 * row + down, 2 * column + across) for down, across in product((0, 1), (0, 1))]
        tiles = {str(n): layout.halved([tile_at(0, n, at) for at in under]) for n, layout in enumerate(planes)}
        checkpoint.save(place, tiles)
        return place

    levels = range(1, len(layouts[0].sizes))
    reduced = [sorted({(n, (core.y0 // SIDE) >> n, (core.x0 // SIDE) >> n) for core in cores}) for n in levels]
    with progress.task(f"Writing {paths[0].name}", sum(map(len, reduced)) + len(layouts)) as advance:
        with ThreadPoolExecutor(torch.get_num_threads()) as executor:
            for places in reduced:
                for place in executor.map(reduce, places):
                    stored[place] = place
                    advance(1)
        for layout, path in zip(layouts, paths, strict=True):
            with checkpoint.staging(path) as staged:
                layout.write(staged, partial(tile_at, planes.index(layout)))
            advance(1)
