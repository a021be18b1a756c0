"""The areas of an image that get a row of figures, and the cells and tissue in each."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mihc_cli.inference.segments import trace_segments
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


def tissue_outline(mask: Mask, frame: BaseGeometry) -> BaseGeometry:
    """Trace the tissue without the safety margin that `annotate` puts round it."""
    tight = cv2.erode(mask.pixels.astype(np.uint8), np.ones((2 * TISSUE_MARGIN + 1,) * 2, np.uint8))
    # The last row and column also stand for the remainder of the slide.
    pieces, _ = trace_segments(np.pad(tight, (0, 1), "edge"))
    return polygonal(shapely.intersection(shapely.transform(pieces, lambda xy: xy * mask.downsample), frame))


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
