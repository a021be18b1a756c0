"""Pieces of real tissue to train on, read once at the network's pixel size so that no slide is ever loaded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mihc_cli.networks.cell_net import MPP
from mihc_cli.objects.labels import Labels, class_key
from mihc_cli.slides.patches import tissue_patches
from mihc_cli.slides.slide import Slide
from mihc_cli.training.canvas import DOUBTFUL

TILE = 256
MARGIN = 64
EDGE_UM = 2.0  # this near a region's edge, a cell may have its dot outside
UNLABELLED_SIZE = 192


@dataclass(frozen=True)
class TrainingImage:
    name: str
    slide: Slide
    mpp: float
    labels: Labels
    synthetic: bool = False  # made by `translate`, and used only for the dots that it carries

    @property
    def downsample(self) -> float:
        return self.slide.snapped(MPP / self.mpp)

    def read(self, x: int, y: int, size: int) -> np.ndarray:
        return self.slide.read(x, y, size, size, self.downsample)


@dataclass(frozen=True)
class Patch:
    rgb: np.ndarray
    white: tuple[float, ...]
    dots: np.ndarray  # (n, 2) x, y
    classes: np.ndarray  # per dot: its class, or DOUBTFUL
    own_dots: np.ndarray  # per dot: whether it is a sure one that no other patch counts
    complete: np.ndarray  # uint8, 1 where every cell of a dotted class has a dot

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return self.rgb, self.dots, self.classes, self.complete


def tiles_over(area: BaseGeometry, downsample: float) -> list[tuple[int, int]]:
    """Return the corners, in network pixels, of the tiles that cover an area given in slide pixels."""
    x0, y0, x1, y1 = np.array(area.bounds) / downsample
    corners = np.mgrid[int(x0) : int(x1) + 1 : TILE, int(y0) : int(y1) + 1 : TILE].reshape(2, -1).T
    boxes = shapely.box(*(corners * downsample).T, *((corners + TILE) * downsample).T)
    return [(int(x), int(y)) for x, y in corners[shapely.intersects(area, boxes)]]


def area_mask(area: BaseGeometry, corner: tuple[int, int], size: int, downsample: float) -> np.ndarray:
    mask = np.zeros((size, size), np.uint8)
    for polygon in shapely.get_parts(area):
        if polygon.area:
            rings = [shapely.get_coordinates(ring) / downsample - corner for ring in shapely.get_rings(polygon)]
            cv2.fillPoly(mask, [(ring - 0.5).round().astype(np.int32) for ring in rings], (1,))
    return mask


def dotted_patches(
    image: TrainingImage, class_names: Sequence[str], complete: BaseGeometry, held_out: BaseGeometry
) -> Iterator[Patch]:
    """Cover the fully dotted area and every other dot. Nothing in `held_out` is used."""
    labels, scale = image.labels, image.downsample
    keys = [class_key(name) for name in class_names]
    dots = np.concatenate([labels.all_dots(), labels.ignored_dots])
    indices = [keys.index(class_key(name)) for name in labels.dots]
    classes = np.repeat([*indices, DOUBTFUL], [*map(len, labels.dots.values()), len(labels.ignored_dots)])
    used = ~shapely.intersects_xy(held_out, *dots.T)
    dots, classes = dots[used] / scale, classes[used]
    known = complete.difference(held_out).buffer(-EDGE_UM / image.mpp)
    known = known.difference(shapely.union_all(labels.ignored_areas))
    corners = [corner for part in shapely.get_parts(known) if part.area for corner in tiles_over(part, scale)]
    uncounted = classes != DOUBTFUL
    while corners or uncounted.any():
        x, y = corners.pop() if corners else (dots[uncounted][0] - TILE / 2).astype(int).tolist()
        local = dots - (x - MARGIN, y - MARGIN)
        reach = np.abs(local - TILE / 2 - MARGIN).max(axis=1, initial=0)
        near, own = reach < TILE / 2 + MARGIN, uncounted & (reach <= TILE / 2 + MARGIN / 4)
        uncounted &= ~own
        corner, size = (x - MARGIN, y - MARGIN), TILE + 2 * MARGIN
        mask = area_mask(known, corner, size, scale)
        yield Patch(image.read(*corner, size), image.slide.white, local[near], classes[near], own[near], mask)


def unlabelled_patches(images: Sequence[TrainingImage], count: int, rng: np.random.Generator) -> list[Patch]:
    """Sample the real images' tissue evenly, away from `Ignore*` areas."""
    if not (images := [image for image in images if not image.synthetic]):
        return []
    patches = []
    nothing = np.empty(0, int)
    for image, share in zip(images, np.array_split(np.arange(max(count, len(images))), len(images)), strict=True):
        ignored = shapely.union_all(image.labels.ignored_areas)
        for x, y in tissue_patches(image.slide, image.downsample, UNLABELLED_SIZE, len(share), rng).tolist():
            if not area_mask(ignored, (x, y), UNLABELLED_SIZE, image.downsample).any():
                rgb = image.read(x, y, UNLABELLED_SIZE)
                patches.append(Patch(rgb, image.slide.white, np.empty((0, 2)), nothing, nothing > 0, nothing))
    return patches
