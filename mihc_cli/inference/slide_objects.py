"""Cells and stain segments of a whole slide, from those of its tiles."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import shapely
from scipy import sparse
from shapely.geometry.base import BaseGeometry

from mihc_cli.inference.segments import trace_segments
from mihc_cli.inference.tile_worker import Arrays
from mihc_cli.inference.unmixer import Maps, Unmixer
from mihc_cli.objects.cells import AREA, CellClass, Cells
from mihc_cli.slides.artefacts import BLOCK, unspoiled
from mihc_cli.slides.reader import Box
from mihc_cli.slides.tiles import Area

SMALLEST_SEGMENT_UM2 = 6.3  # the paper's 21 pixels at 0.55 µm
Tiles = Iterable[tuple[Box, Arrays]]


def tile_objects(
    as_segments: bool, keep_artefacts: bool, mpp: float, detector: Unmixer, maps: Maps, core: Box, window: Box
) -> Arrays:
    """Pack a tile's cells or segments, placed in the model's pixel grid, where tile edges are whole numbers."""
    rows, columns = core.slices(window)
    find = detector.segments if as_segments else detector.cells
    found = find(maps, (columns.start, rows.start, columns.stop, rows.stop), mpp)
    blocks = np.zeros((0, 0), np.uint8) if keep_artefacts else detector.spoiled(maps)
    if not as_segments:
        found = unspoiled(found, blocks)
    rings, polygon_of_ring = shapely.get_rings(found.outlines, return_index=True)
    vertices, ring_of_vertex = shapely.get_coordinates(rings, return_index=True)
    return {
        "vertices": vertices + window[:2],
        "ring_starts": np.searchsorted(ring_of_vertex, np.arange(len(rings) + 1)),
        "polygon_starts": np.searchsorted(polygon_of_ring, np.arange(len(found) + 1)),
        "class_names": np.array([entry.name for entry in found.classes]),
        "class_colors": np.array([entry.color for entry in found.classes]),
        "class_index": found.class_index,
        "measurement_names": np.array(list(found.measurements)),
        "measurements": np.stack(list(found.measurements.values())),
        "spoiled": blocks[tuple(slice(part.start // BLOCK, math.ceil(part.stop / BLOCK)) for part in (rows, columns))],
    }


def spoiled_areas(core: Box, arrays: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """Return polygons of a tile's pen marks and blur in the model's pixel grid, and each one's place in KINDS."""
    outlines, kinds = trace_segments(arrays["spoiled"])
    return shapely.transform(outlines, lambda xy: xy * BLOCK + core[:2]), kinds


def _unpacked(arrays: Arrays, scale: float) -> Cells:
    starts = arrays["ring_starts"], arrays["polygon_starts"]
    outlines = shapely.from_ragged_array(shapely.GeometryType.POLYGON, arrays["vertices"] * scale, starts)
    classes = zip(arrays["class_names"].tolist(), arrays["class_colors"].tolist(), strict=True)
    measurements = dict(zip(arrays["measurement_names"].tolist(), arrays["measurements"], strict=True))
    return Cells(
        tuple(CellClass(name, tuple(color)) for name, color in classes), outlines, arrays["class_index"], measurements
    )


def slide_cells(tiles: Tiles, area: Area, size: tuple[int, int], downsample: float, mpp: float) -> Iterator[Cells]:
    """Yield, in full-resolution pixels of `mpp` µm, the cells centred in the area. Only the slide's edge cuts one."""
    for _, arrays in tiles:
        cells = _unpacked(arrays, downsample)
        cells = cells[area.holds(cells.centroids())]
        bounds = shapely.bounds(cells.outlines)
        for row in np.flatnonzero(((bounds[:, :2] < 0) | (bounds[:, 2:] > size)).any(axis=1)):
            parts = shapely.get_parts(cells.outlines[row].intersection(shapely.box(0, 0, *size)))
            cells.outlines[row] = parts[shapely.area(parts).argmax()]
            cells.measurements[AREA][row] = cells.outlines[row].area * mpp**2
        yield cells


def slide_segments(tiles: Tiles, area: Area, downsample: float, mpp: float) -> Iterator[Cells]:
    """Yield stain segments cut to the area. Those that reach a tile's edge wait, and are joined at the end."""
    waiting = []
    for core, arrays in tiles:
        segments = _unpacked(arrays, 1)
        if arrays["spoiled"].any():
            clean = shapely.difference(segments.outlines, shapely.union_all(spoiled_areas(core, arrays)[0]))
            segments = _exploded(segments[shapely.area(clean) > 0], clean[shapely.area(clean) > 0])
        at_edge = (shapely.bounds(segments.outlines) == core).any(axis=1)
        waiting.append(segments[at_edge])
        yield _cut_to(segments[~at_edge].moved(downsample, (0, 0)), area, mpp)
    if waiting:
        yield _cut_to(_joined(Cells.joined(waiting)).moved(downsample, (0, 0)), area, mpp)


def _joined(pieces: Cells) -> Cells:
    first, second = shapely.STRtree(pieces.outlines).query(pieces.outlines, "intersects")
    is_link = pieces.class_index[first] == pieces.class_index[second]
    links = sparse.coo_array((is_link[is_link], (first[is_link], second[is_link])), shape=(len(pieces),) * 2)
    _, group = sparse.csgraph.connected_components(links)
    order = np.argsort(group, kind="stable")
    _, starts = np.unique(group[order], return_index=True)
    unions = np.array([shapely.union_all(part) for part in np.split(pieces.outlines[order], starts)[1:]], object)
    return _exploded(pieces[order[starts]], shapely.simplify(unions, 0))


def _exploded(segments: Cells, geometries: np.ndarray) -> Cells:
    parts, rows = shapely.get_parts(geometries, return_index=True)
    return replace(segments[rows], outlines=parts)


def _inside(outlines: np.ndarray, outline: BaseGeometry) -> np.ndarray:
    shapely.prepare(outline)
    crossing = ~shapely.covers(outline, outlines)
    inside = outlines.copy()
    inside[crossing] = shapely.intersection(outlines[crossing], outline)
    return inside


def _cut_to(segments: Cells, area: Area, mpp: float) -> Cells:
    cut = _exploded(segments, _inside(segments.outlines, area.outline))
    cut = replace(cut, measurements={AREA: (shapely.area(cut.outlines) * mpp**2).astype(np.float32)})
    cut = cut[cut.measurements[AREA] >= SMALLEST_SEGMENT_UM2]
    return cut[area.tissue.at(shapely.get_coordinates(shapely.point_on_surface(cut.outlines)))]
