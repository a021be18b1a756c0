"""Everything that is measured on one image, as tables.

Spatial figures are worked out within each sample, which is a TMA core or else the image: cores are different patients.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import shapely
from shapely.geometry.base import BaseGeometry

from mihc_cli.analysis import zones
from mihc_cli.analysis.cell_table import CellTable
from mihc_cli.analysis.counting import CLASS, STAINED_AREA, Columns, area_figures, column, count_cells, segment_areas
from mihc_cli.analysis.margin import Margin, band_edges, band_name, margin_of
from mihc_cli.analysis.markers import Markers, named
from mihc_cli.analysis.neighbours import enrichment, nearest_distances
from mihc_cli.analysis.nests import NestMargin, nest_margin
from mihc_cli.analysis.questions import Questions
from mihc_cli.analysis.zones import CellIndex, Ground, Zone
from mihc_cli.errors import MihcError
from mihc_cli.objects.cells import AREA, Cells
from mihc_cli.objects.labels import class_key
from mihc_cli.objects.path_object import PathObject

MOST_CLASSES = 100  # each adds a distance to every cell
USUAL_CELL_UM2 = 150.0
MEDIAN_DISTANCE = "median distance to tumor um"
NEIGHBOURS = pa.schema(
    [(name, pa.string()) for name in ("tma_core", "from_class", "to_class")]
    + [(name, pa.int64()) for name in ("from_cells", "to_cells")]
    + [(name, pa.float64()) for name in ("median_nearest_um", "mean_nearest_um", "radius_um")]
    + [("pairs", pa.int64()), ("expected_pairs", pa.float64()), ("z", pa.float64())]
)


@dataclass(frozen=True)
class Segments:
    """The areas of each stain that `annotate --objects stains` found on this ground."""

    chunks: Iterable[Cells]
    ground: Ground


@dataclass(frozen=True)
class ImageFigures:
    """`tumor_from` says what the borders were taken from, if anything."""

    regions: pa.Table
    neighbours: pa.Table
    cells: pa.Table
    borders: list[BaseGeometry]
    tumor_from: str | None


@dataclass
class _Spatial:
    """What is gathered from one sample after another."""

    nearest: np.ndarray
    to_tumor: np.ndarray
    neighbours: list[dict[str, Any]] = field(default_factory=list)
    bands: list[tuple[Zone, float]] = field(default_factory=list)  # each with its pixels of tissue
    borders: list[BaseGeometry] = field(default_factory=list)


def measure_image(
    cells: CellTable,
    markers: Markers,
    ground: Ground,
    annotations: Sequence[PathObject],
    questions: Questions,
    pairs: Sequence[tuple[str, str]] = (),
    segments: Segments | None = None,
) -> ImageFigures:
    """The cells need their positive calls. A zone in which no cells were looked for gets no row, rather than zeros."""
    if len(cells.classes) > MOST_CLASSES:
        raise MihcError(f"Its cells have {len(cells.classes)} classes, and a report takes {MOST_CLASSES}.")
    index, areas = CellIndex(cells.xy), zones.drawn_areas(annotations)
    whole = Zone(zones.IMAGE, "Image", ground.frame, np.arange(len(cells)))
    cores = list(zones.core_zones(annotations, index))
    samples = cores or [whole]
    drawn = list(zones.annotation_zones(areas, cores, index))
    candidates = [whole, *cores, *zones.class_zones(areas, samples, index), *drawn]
    sized = [(zone, ground.sizes(zone.area)) for zone in candidates]
    sized = [(zone, sizes) for zone, sizes in sized if sizes[1] or zone is whole]

    tumor = _Tumor(cells, markers, areas, questions.tumor_names)
    unknown = np.full(len(cells), np.nan, np.float32)
    spatial = _Spatial(np.tile(unknown, (len(cells.classes), 1)), unknown)
    for sample in samples:
        _add_neighbours(spatial, cells, sample, ground.mpp, questions.radius)
        if margin := tumor.margin(sample, ground):
            _add_margin(spatial, cells, sample, margin, ground, questions.bands)
    known = np.nan if ground.tissue is None else 1
    sized += [(band, (np.nan, np.nan, known * pixels * ground.mm2)) for band, pixels in spatial.bands]

    listed = [zone for zone, _ in sized]
    area, analysed, tissue = np.array([sizes for _, sizes in sized]).T
    tumor_from = tumor.source if spatial.borders else None
    regions = {
        **_names(listed),
        "area_mm2": area,
        "analysed_mm2": analysed,
        "tissue_mm2": tissue,
        "tumor_border": pa.array([tumor_from] * len(listed), pa.string()),
        "denominator": [questions.denominator_name] * len(listed),
        **count_cells(cells, markers, pairs, questions, [zone.rows for zone in listed], tissue),
        **(_stained_areas(segments, markers, listed) if segments else {}),
        **(_median_distances(cells, spatial.to_tumor, listed) if spatial.borders else {}),
    }
    return ImageFigures(
        pa.table(regions),
        pa.Table.from_pylist(spatial.neighbours, NEIGHBOURS),
        _cell_rows(cells, ground.mpp, cores, drawn, spatial),
        spatial.borders,
        tumor_from,
    )


class _Tumor:
    """The annotations with the tumour's name or, in an image with none, the nests of the cells with that name."""

    def __init__(self, cells: CellTable, markers: Markers, areas: Sequence[PathObject], names: Sequence[str]) -> None:
        keys = {class_key(each) for each in names}
        outlines = [each for each in areas if keys & {class_key(each.class_name or ""), class_key(each.name or "")}]
        self._cells, self._drawn = cells, shapely.union_all([each.geometry for each in outlines])
        self._members: np.ndarray | None = None
        self.source = f"drawn {outlines[0].class_name or outlines[0].name}" if outlines else None
        for each in [*names, *(f"{stain}+" for stain, classes in markers.items() if keys & classes)]:
            if self.source is None and (members := named(cells, markers, each)) is not None:
                self._members, self.source = members, f"{each} cells"

    def margin(self, sample: Zone, ground: Ground) -> Margin | NestMargin | None:
        if self._members is None:
            return margin_of(self._drawn, ground.frame.intersection(sample.area).buffer(-0.5))
        rows = sample.rows[self._members[sample.rows]]
        if not len(rows):
            return None
        area = np.median(np.nan_to_num(self._cells.measurement(AREA)[rows], nan=USUAL_CELL_UM2))
        seen = zones.polygonal(ground.analysed.intersection(sample.area))
        return nest_margin(self._cells.xy[rows], float(np.sqrt(area / np.pi)), seen, ground.mpp)


def _add_neighbours(spatial: _Spatial, cells: CellTable, sample: Zone, mpp: float, radius: float) -> None:
    xy, class_index, classes = cells.xy[sample.rows] * mpp, cells.class_index[sample.rows], len(cells.classes)
    spatial.nearest[:, sample.rows] = nearest = nearest_distances(xy, class_index, classes)
    pairs = enrichment(xy, class_index, classes, radius)
    counts = np.bincount(class_index, minlength=classes)
    for one in np.flatnonzero(counts):
        distances = nearest[:, class_index == one]
        medians, means = np.median(distances, axis=1), distances.mean(axis=1, dtype=float)
        for other in np.flatnonzero(counts):
            names = sample.name if sample.core else None, cells.classes[one].name, cells.classes[other].name
            figures = counts[one], counts[other], float(medians[other]), means[other], radius
            row = (*names, *figures, *(each[one, other] for each in pairs))
            spatial.neighbours.append(dict(zip(NEIGHBOURS.names, row, strict=True)))


def _add_margin(
    spatial: _Spatial,
    cells: CellTable,
    sample: Zone,
    margin: Margin | NestMargin,
    ground: Ground,
    widths: Sequence[float],
) -> None:
    spatial.to_tumor[sample.rows] = distances = margin.distances(cells.xy[sample.rows]) * ground.mpp
    spatial.borders.append(margin.border)
    edges = band_edges(widths)
    band_of_cell = np.searchsorted(edges, distances, "right") - 1
    tissue = margin.band_areas([width / ground.mpp for width in widths], ground.tissue_in(sample.area))
    for place, (low, high) in enumerate(pairwise(edges)):
        rows = sample.rows[band_of_cell == place]
        if tissue[place] or len(rows):
            band = Zone(zones.BAND, band_name(low, high), shapely.Polygon(), rows, core=sample.core)
            spatial.bands.append((band, tissue[place]))


def _names(listed: Sequence[Zone]) -> dict[str, pa.Array]:
    names = {
        "region_kind": [zone.kind for zone in listed],
        "region": [zone.name for zone in listed],
        "region_class": [zone.class_name for zone in listed],
        "region_id": [zone.id for zone in listed],
        **_core_columns([zone.core for zone in listed]),
    }
    return {name: pa.array(values, pa.string()) for name, values in names.items()}


def _core_columns(cores: Sequence[PathObject | None]) -> dict[str, list[str | None]]:
    keys = dict.fromkeys(key for core in cores if core for key in core.metadata)
    metadata = {f"TMA {key}": [core.metadata.get(key) if core else None for core in cores] for key in keys}
    return {"tma_core": [core.name if core else None for core in cores], **metadata}


def _stained_areas(segments: Segments, markers: Markers, listed: Sequence[Zone]) -> Columns:
    ground = segments.ground
    areas = [zones.polygonal(zone.area.intersection(ground.analysed)) for zone in listed]
    pixels = segment_areas(segments.chunks, areas)
    tissue = np.array([ground.sizes(area)[2] if area.area else np.nan for area in areas])
    scale = np.where(shapely.area(areas) > 0, ground.mm2, np.nan)
    columns: Columns = {}
    for stain in dict.fromkeys([*markers, *pixels]):
        columns |= area_figures(stain, STAINED_AREA, pixels.get(stain, 0) * scale, tissue)
    return columns


def _median_distances(cells: CellTable, to_tumor: np.ndarray, listed: Sequence[Zone]) -> Columns:
    medians = np.full((len(cells.classes), len(listed)), np.nan)
    for number, zone in enumerate(listed):
        if zone.kind in (zones.IMAGE, zones.CORE):
            rows = zone.rows[np.isfinite(to_tumor[zone.rows])]
            for place in np.unique(cells.class_index[rows]):
                medians[place, number] = np.median(to_tumor[rows[cells.class_index[rows] == place]])
    return {column(CLASS, each.name, MEDIAN_DISTANCE): medians[place] for place, each in enumerate(cells.classes)}


def _cell_rows(cells: CellTable, mpp: float, cores: list[Zone], drawn: list[Zone], spatial: _Spatial) -> pa.Table:
    drawn = sorted(drawn, key=lambda zone: -zone.area.area)
    in_drawn: dict[str, list[Any]] = {
        "annotation": [zone.name for zone in drawn],
        "annotation_class": [zone.class_name for zone in drawn],
    }
    identifiers = pa.array(cells.ids).cast(pa.string()) if len(cells) else pa.array([], pa.string())
    columns = {
        "cell_id": identifiers,
        "class": _coded(cells.class_index, [each.name for each in cells.classes]),
        "corrected": cells.corrected,
        **dict(zip(("x_px", "y_px"), cells.xy.T.round(2).astype(np.float32), strict=True)),
        **dict(zip(("x_um", "y_um"), (cells.xy.T * mpp).round(2).astype(np.float32), strict=True)),
        **dict(_of_last_holder(len(cells), cores, _core_columns([zone.core for zone in cores]))),
        **dict(_of_last_holder(len(cells), drawn, in_drawn)),
        "distance_to_tumor_um": spatial.to_tumor.round(2),
        **{f"Nearest {each.name} um": row.round(2) for each, row in zip(cells.classes, spatial.nearest, strict=True)},
    }
    return pa.table(columns | {name: values for name, values in cells.measurements.items() if name not in columns})


def _of_last_holder(count: int, holders: list[Zone], labels: dict[str, list[Any]]) -> Iterator[tuple[str, pa.Array]]:
    place = np.full(count, len(holders))
    for number, zone in enumerate(holders):
        place[zone.rows] = number
    return ((name, _coded(place, [*values, None])) for name, values in labels.items())


def _coded(places: np.ndarray, texts: Sequence[str | None]) -> pa.Array:
    return pa.array(texts, pa.string()).dictionary_encode().take(places)
