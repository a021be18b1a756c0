"""The small pictures that a report keeps of each image: a map of its cells, densities, an overlay and single cells."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from io import BytesIO
from typing import Any

import cv2
import numpy as np
import shapely
from matplotlib import colormaps
from PIL import Image
from shapely.geometry.base import BaseGeometry

from mihc_cli.analysis.cell_table import CellTable
from mihc_cli.analysis.overlay import LEGEND_HEIGHT, overlay
from mihc_cli.analysis.zones import Ground, disc, painted
from mihc_cli.objects.cells import UNSTAINED
from mihc_cli.slides.slide import Slide

MAP_SIDE, DENSITY_SIDE = 640, 128
DOT_UM = 7
SMALLEST_BORDER = 10  # radius in the map's pixels; a whole slide's small nests would only blacken it
SMOOTHING_UM = 25
FIELD_UM, FIELD_MPP = 170, 0.55
CROP_UM, CROP_MPP = 24, 0.4
GALLERY_CELLS = 12
TISSUE_COLOR, BORDER_COLOR = (236, 234, 232), (20, 20, 20)
DENSITY_COLORS = colormaps["viridis"](np.linspace(0, 1, 65), bytes=True)[:, :3]


@dataclass(frozen=True)
class Picture:
    content: bytes
    kind: str  # the file's type, such as `png`
    width_um: float = 0


@dataclass(frozen=True)
class ImagePictures:
    """`densities` are cells a mm² by class, NaN off the tissue. They are coloured once the cohort's range is known."""

    cell_map: Picture
    densities: dict[str, np.ndarray]
    overlay: Picture | None


def draw_image(cells: CellTable, ground: Ground, borders: Sequence[BaseGeometry], slide: Slide | None) -> ImagePictures:
    tissue = ground.tissue_in(ground.frame)
    corner, opposite = np.reshape((tissue if tissue.area else ground.frame).bounds, (2, 2))
    scale = MAP_SIDE / (opposite - corner).max()
    width, height = np.maximum(np.ceil((opposite - corner) * scale), 1).astype(int).tolist()

    def placed(geometries: Any) -> list[np.ndarray]:
        return [((shapely.get_coordinates(each) - corner) * scale).astype(np.int32) for each in geometries]

    mask = painted(tissue, corner, scale, (width, height))
    spots = ((cells.xy - corner) * scale).astype(int).clip(0, (width - 1, height - 1))
    um_a_pixel = ground.mpp / scale
    picture = _dotted(mask, spots, cells, DOT_UM / um_a_pixel)
    lines = shapely.get_parts(borders)
    lines = lines[shapely.minimum_bounding_radius(lines) * scale >= SMALLEST_BORDER]
    cv2.polylines(picture, placed(lines), False, BORDER_COLOR, 1, cv2.LINE_AA)

    field_picture = None
    if slide and len(cells):
        field_picture, box = _field(
            slide, cells, _most_varied_place(cells, ground.mpp), FIELD_UM, FIELD_MPP, ground.mpp
        )
        for color, thickness in (((255, 255, 255), 4), (BORDER_COLOR, 2)):
            cv2.polylines(picture, placed([box.exterior]), True, color, thickness)
    cell_map = _jpeg(Image.fromarray(picture), width * um_a_pixel)
    return ImagePictures(cell_map, _densities(mask, spots, cells, um_a_pixel), field_picture)


def _dotted(mask: np.ndarray, spots: np.ndarray, cells: CellTable, diameter: float) -> np.ndarray:
    """Where dots crowd, a pixel has the mean colour of its stained cells, so that no class hides another."""
    picture = np.where(mask[..., None], TISSUE_COLOR, 255).astype(np.uint8)
    colors = np.reshape([(*each.color, 1) for each in cells.classes], (-1, 4)).astype(float)
    is_unstained = np.array([each.name == UNSTAINED for each in cells.classes], bool)[cells.class_index]
    dot = disc(min(diameter / 2, 6.5)).astype(np.float32)
    pixel = spots[:, 1] * mask.shape[1] + spots[:, 0]
    for rows in (is_unstained, ~is_unstained):
        sums = np.stack([np.bincount(pixel[rows], channel[cells.class_index[rows]], mask.size) for channel in colors.T])
        spread = cv2.filter2D(np.ascontiguousarray(sums.T, np.float32).reshape(*mask.shape, 4), -1, dot)
        covered = spread[..., 3] > 0.5
        picture[covered] = (spread[covered][:, :3] / spread[covered][:, 3:]).clip(0, 255)
    return picture


def _densities(mask: np.ndarray, spots: np.ndarray, cells: CellTable, um_a_pixel: float) -> dict[str, np.ndarray]:
    step = MAP_SIDE // DENSITY_SIDE
    padded = np.pad(mask, [(0, -side % step) for side in mask.shape]).astype(np.float32)
    tissue = cv2.resize(padded, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)
    sigma = float(np.clip(SMOOTHING_UM / (um_a_pixel * step), 1, DENSITY_SIDE / 8))

    def smoothed(values: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(values.astype(np.float32), (0, 0), sigma, borderType=cv2.BORDER_CONSTANT)

    mm2 = np.where(tissue > 0.3, smoothed(tissue), np.nan) * (um_a_pixel * step / 1000) ** 2
    bins = (cells.class_index * tissue.shape[0] + spots[:, 1] // step) * tissue.shape[1] + spots[:, 0] // step
    counts = np.bincount(bins, minlength=len(cells.classes) * tissue.size).reshape(-1, *tissue.shape)
    return {each.name: smoothed(count) / mm2 for each, count in zip(cells.classes, counts, strict=True)}


def density_picture(density: np.ndarray, highest: float) -> Picture:
    last = len(DENSITY_COLORS) - 1
    levels = np.nan_to_num((density / highest * last).clip(0, last), nan=last + 1)
    picture = Image.fromarray(levels.round().astype(np.uint8))
    picture.putpalette([*DENSITY_COLORS.ravel().tolist(), 255, 255, 255])
    picture.save(content := BytesIO(), "png")
    return Picture(content.getvalue(), "png")


def _most_varied_place(cells: CellTable, mpp: float) -> np.ndarray:
    squares = (cells.xy.clip(0) * mpp // FIELD_UM).astype(int)
    _, square = np.unique(squares[:, 0] << 32 | squares[:, 1], return_inverse=True)
    counts = np.bincount(square * len(cells.classes) + cells.class_index)
    best = np.bincount(np.arange(len(counts)) // len(cells.classes), np.log1p(counts)).argmax()
    return cells.xy[square == best].mean(axis=0)


def _field(
    slide: Slide, cells: CellTable, centre: np.ndarray, side_um: float, wanted_mpp: float, mpp: float
) -> tuple[Picture, BaseGeometry]:
    """Draw the cells round a place, moving the field onto the slide. Also return where it lies."""
    downsample, side = wanted_mpp / mpp, round(side_um / wanted_mpp)
    whole = np.array([slide.width, slide.height]) // downsample
    size = np.clip(whole, 1, side).astype(int)
    corner = np.clip(centre / downsample - size / 2, 0, np.maximum(whole - size, 0)).astype(int)
    near = (np.abs(cells.xy - (corner + size / 2) * downsample) < (size / 2 + 10 / wanted_mpp) * downsample).all(axis=1)
    outlined = cells.outlined(np.flatnonzero(near)).moved(1 / downsample, (-corner[0], -corner[1]))
    (x, y), (width, height) = corner.tolist(), size.tolist()
    picture = overlay(slide.read(x, y, width, height, downsample), outlined)
    without_legend = picture.crop((0, 0, picture.width, picture.height - LEGEND_HEIGHT))
    return _jpeg(without_legend, size[0] * wanted_mpp), shapely.box(*corner * downsample, *(corner + size) * downsample)


def _jpeg(picture: Image.Image, width_um: float) -> Picture:
    picture.save(content := BytesIO(), "jpeg", quality=82, subsampling=0)
    return Picture(content.getvalue(), "jpeg", width_um)


@dataclass
class Gallery:
    """A uniform random sample of each class over all images: every cell draws a number, and the lowest are kept."""

    chosen: dict[str, list[tuple[float, str, Picture]]] = field(default_factory=dict)
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def add(self, image: str, cells: CellTable, slide: Slide, mpp: float) -> None:
        draws = self.rng.random(len(cells))
        for place, each in enumerate(cells.classes):
            kept = self.chosen.setdefault(each.name, [])
            limit = kept[-1][0] if len(kept) == GALLERY_CELLS else 1
            rows = np.flatnonzero((cells.class_index == place) & (draws < limit))
            for row in rows[np.argsort(draws[rows])[:GALLERY_CELLS]]:
                picture, _ = _field(slide, cells[np.array([row])], cells.xy[row], CROP_UM, CROP_MPP, mpp)
                kept.append((draws[row], image, picture))
            kept[:] = sorted(kept, key=lambda entry: entry[0])[:GALLERY_CELLS]
