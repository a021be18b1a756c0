"""The areas of an image that get a row of figures, and the cells and tissue in each."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mihc_cli.inference.segments import trace_mask
from mihc_cli.objects.labels import DRAFT, IGNORE, class_key
from mihc_cli.objects.path_object import PathObject
from mihc_cli.slides.overview import TISSUE_MARGIN, Mask

IMAGE, CORE, ANNOTATION, CLASS, BAND = "image", "TMA core", "annotation", "annotation class", "margin band"


@dataclass(frozen=True)
class Ground:
    """In pixels: the image's `frame`, the part where cells were looked for, and the tissue in that, if it is known."""

    frame: BaseGeometry
    analysed: BaseGeometry
    tissue: BaseGeometry | None
    mpp: float

    @property
    def mm2(self) -> float:
        """The area of a pixel."""
        return (self.mpp / 1000) ** 2

    @cached_property
    def _pieces(self) -> shapely.STRtree:
        return shapely.STRtree(shapely.get_parts(self.analysed if self.tissue is None else self.tissue))

    def tissue_in(self, area: BaseGeometry) -> BaseGeometry:
        """Where the tissue is not known, return the analysed part of the area."""
        pieces = self._pieces.geometries[self._pieces.query(area)]
        shapely.prepare(pieces)
        if shapely.covers(pieces, area).any():
            return area
        shapely.prepare(area)
        crossing = ~shapely.covers(area, pieces)
        pieces[crossing] = shapely.intersection(pieces[crossing], area)
        return polygonal(pieces)

    def limited_to(self, area: BaseGeometry) -> "Ground":
        if area.covers(self.frame):
            return self
        tissue = None if self.tissue is None else self.tissue_in(area)
        return replace(self, analysed=polygonal(self.analysed.intersection(area)), tissue=tissue)

    def sizes(self, area: BaseGeometry) -> tuple[float, float, float]:
        """Return the mm² of an area, of the part that was analysed, and of the tissue in that."""
        shapely.prepare(self.analysed)
        analysed = area if self.analysed.covers(area) else area.intersection(self.analysed)
        tissue = np.nan if self.tissue is None else self.tissue_in(area).area
        return area.area * self.mm2, analysed.area * self.mm2, tissue * self.mm2


@dataclass(frozen=True)
class Zone:
    """`rows` are its cells. `core` is the TMA core that it is, or lies in."""

    kind: str
    name: str
    area: BaseGeometry
    rows: np.ndarray
    class_name: str | None = None
    id: str | None = None
    core: PathObject | None = field(default=None, repr=False)


class CellIndex:
    """Finds the cells whose centroid is in an area or on its outline."""

    def __init__(self, xy: np.ndarray) -> None:
        self._order = np.argsort(xy[:, 0])
        self._x, self._y = xy[self._order].T.copy()

    def rows_in(self, area: BaseGeometry) -> np.ndarray:
        left, top, right, bottom = area.bounds
        start, end = np.searchsorted(self._x, left), np.searchsorted(self._x, right, "right")
        near = start + np.flatnonzero((self._y[start:end] >= top) & (self._y[start:end] <= bottom))
        shapely.prepare(area)
        return np.sort(self._order[near[shapely.intersects_xy(area, self._x[near], self._y[near])]])


def polygonal(geometries: BaseGeometry | np.ndarray) -> BaseGeometry:
    """Gather areas that do not overlap, without the lines and points that an intersection leaves where edges touch."""
    parts = shapely.get_parts(shapely.get_parts(geometries))
    return shapely.MultiPolygon(list(parts[shapely.area(parts) > 0]))


def painted(area: BaseGeometry, corner: np.ndarray, scale: float, size: Sequence[int]) -> np.ndarray:
    """Return a uint8 mask of this width and height that is 1 where a pixel's centre is in the area.

    Each ring's crossing of a row flips the rest of that row. OpenCV would also fill every pixel that the ring touches.
    """
    points, ring = shapely.get_coordinates(shapely.get_rings(shapely.get_parts(area)), return_index=True)
    x, y = ((points - corner) * scale - 0.5).T
    width, height = size
    rows = np.ceil(y).clip(0, height).astype(int)
    crossings = np.abs(np.diff(rows)) * (np.diff(ring) == 0)
    edge = np.repeat(np.arange(len(crossings)), crossings)
    row = np.minimum(rows[edge], rows[edge + 1]) + np.arange(len(edge)) - (np.cumsum(crossings) - crossings)[edge]
    crossed = x[edge] + (row - y[edge]) * (x[edge + 1] - x[edge]) / (y[edge + 1] - y[edge])
    flips = np.zeros((height, width + 1), np.uint8)
    np.bitwise_xor.at(flips, (row, np.ceil(crossed).clip(0, width).astype(int)), 1)
    return np.bitwise_xor.accumulate(flips[:, :-1], axis=1)


def disc(radius: float) -> np.ndarray:
    steps = np.arange(-int(radius), int(radius) + 1)
    return (np.hypot(steps, steps[:, None]) <= radius).astype(np.uint8)


def tissue_outline(mask: Mask, frame: BaseGeometry) -> BaseGeometry:
    """Trace the tissue without the safety margin that `annotate` puts round it."""
    tight = cv2.erode(mask.pixels.astype(np.uint8), np.ones((2 * TISSUE_MARGIN + 1,) * 2, np.uint8))
    # The last row and column also stand for the remainder of the slide.
    pieces = trace_mask(_without_pinches(np.pad(tight, (0, 1), "edge")))
    placed = shapely.transform(pieces, lambda xy: np.minimum(xy * mask.downsample, frame.bounds[2:]))
    return shapely.remove_repeated_points(shapely.MultiPolygon(list(placed)))


def _without_pinches(mask: np.ndarray) -> np.ndarray:
    """Join pixels that meet only at a corner. The outline would touch itself there, and mending that is slow."""
    while True:
        across = mask[:, :-1] != mask[:, 1:]
        pinched = across[:-1] & across[1:] & (mask[:-1, :-1] != mask[1:, :-1])
        if not pinched.any():
            return mask
        mask[:-1, :-1] |= pinched
        mask[:-1, 1:] |= pinched


def drawn_areas(annotations: Sequence[PathObject]) -> list[PathObject]:
    left_out = {class_key(IGNORE), class_key(DRAFT)}
    areas = (each for each in annotations if each.kind == "annotation" and each.geometry.area)
    return [each for each in areas if class_key(each.class_name or each.name or "") not in left_out]


def core_zones(annotations: Sequence[PathObject], index: CellIndex) -> Iterator[Zone]:
    cores = (each for each in annotations if each.kind == "tmaCore")
    for number, core in enumerate(cores, 1):
        if core.geometry.area and not core.missing:
            name = core.name or f"Core {number}"
            core = replace(core, name=name)
            yield Zone(CORE, name, core.geometry, index.rows_in(core.geometry), core.class_name, core.id, core)


def annotation_zones(areas: Sequence[PathObject], cores: Sequence[Zone], index: CellIndex) -> Iterator[Zone]:
    tree = shapely.STRtree([core.area for core in cores])
    for number, each in enumerate(areas, 1):
        holders = tree.query(each.geometry.point_on_surface(), "intersects")
        core = cores[holders[0]].core if len(holders) else None
        name = each.name or f"{each.class_name or 'Annotation'} {number}"
        yield Zone(ANNOTATION, name, each.geometry, index.rows_in(each.geometry), each.class_name, each.id, core)


def class_zones(areas: Sequence[PathObject], samples: Sequence[Zone], index: CellIndex) -> Iterator[Zone]:
    """Join the annotations of each class within each sample, so that an overlap counts once."""
    by_class: dict[str, list[PathObject]] = defaultdict(list)
    for each in areas:
        if each.class_name:
            by_class[class_key(each.class_name)].append(each)
    for members in by_class.values():
        name, whole = members[0].class_name or "", shapely.union_all([each.geometry for each in members])
        for sample in samples:
            area = polygonal(whole.intersection(sample.area)) if sample.core else whole
            if area.area:
                yield Zone(CLASS, name, area, index.rows_in(area), name, core=sample.core)
