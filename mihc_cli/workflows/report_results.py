"""One image's results, made ready to count: corrected, with their origin and the ground that they cover."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mihc_cli.analysis.cell_table import CellTable
from mihc_cli.analysis.cohort import NOT_RECORDED
from mihc_cli.analysis.corrected import Corrections, with_corrections
from mihc_cli.analysis.image_figures import Segments
from mihc_cli.analysis.markers import Markers, with_calls
from mihc_cli.analysis.results_file import outlined_chunks, read_cell_table
from mihc_cli.analysis.zones import Ground, tissue_outline
from mihc_cli.errors import MihcError
from mihc_cli.objects.artefacts import read_artefacts
from mihc_cli.objects.cells import AREA, positive
from mihc_cli.objects.labels import Labels, is_pigment
from mihc_cli.objects.path_object import PathObject
from mihc_cli.qupath import qpdata, store
from mihc_cli.qupath.placed import PlacedCells
from mihc_cli.qupath.project import Entry
from mihc_cli.slides.reader import MPP_TOLERANCE
from mihc_cli.slides.slide import Slide
from mihc_cli.workflows.cohort import chosen_area
from mihc_cli.workflows.output_names import stem_in
from mihc_cli.workflows.report_origins import Origin, Origins
from mihc_cli.workflows.sources import SourceImage, plain_stem

MOST_ARTEFACT = 0.1  # share of the tissue
Run = dict[str, Any]


class NoResultsError(MihcError):
    """The image has no results that can be reported."""


@dataclass(frozen=True)
class Results:
    """`found` is what the model gave, and `cells` that after corrections. `flags` are clauses about the image."""

    found: CellTable
    cells: CellTable
    markers: Markers
    has_calls: bool
    origin: Origin
    mihc_versions: list[str]
    corrections: Corrections | None
    annotations: list[PathObject]
    labels: Labels
    slide: Slide | None
    ground: Ground
    segments: Segments | None
    flags: list[str]


@dataclass(frozen=True)
class ResultsReader:
    """`folder` is the first source's `mihc/`, and `out` a folder that `annotate --out` wrote."""

    folder: Path
    out: Path | None
    origins: Origins
    within: Sequence[str]
    pool_models: bool

    def path(self, image: SourceImage, kind: store.ResultKind) -> Path:
        if self.out and kind == "cells":
            return _results_in(self.out, image)
        if image.entry:
            return store.results_path(image.entry, kind)
        # Folders that were annotated together share the first one's `mihc`. Annotated apart, each has its own.
        shared, own = _results_in(self.folder / kind, image), _own_folder(image)
        if shared.is_file() or own == self.folder:
            return shared
        return _results_in(own / kind, replace(image, stem=plain_stem(image.name)))

    def read(self, image: SourceImage) -> Results:
        path = self.path(image, "cells")
        if not path.is_file():
            raise NoResultsError(f"{image.name} has no cells yet.")
        entry = None if self.out else image.entry
        runs = _live(store.stored_runs(entry) if entry else store.runs_in(path))
        placed = _placed(entry) if entry else None
        annotations = placed.annotations if placed else image.annotations()
        flags: list[str] = []
        with ThreadPoolExecutor(1) as pool:  # the slide's overview takes as long as reading 100,000 cells
            opening = pool.submit(_opened, image, flags)
            found = read_cell_table(path)
        slide = opening.result()
        if self.out and runs and list(found.measurements) == [AREA]:
            raise MihcError(f"{path} holds stain segments, not cells.")
        imported = placed.runs() if placed else set()
        waiting = [run for run in runs if entry and run["id"] not in imported]
        if placed and len(found) and not len(placed.ids) and not (runs := waiting):
            raise NoResultsError(f"{image.name} had all of its cells deleted in QuPath. Annotate it again.")

        origin = self._origin(image, runs, found)
        markers = origin.markers(found)
        has_calls = any(positive(stain) in found.measurements for stain in markers)
        found = with_calls(_counted(found.led_by(origin.cell_classes)), markers)
        cells, corrections = with_corrections(found, placed, markers) if placed else (found, None)
        del placed  # it holds the whole data file

        if waiting:
            flags.insert(0, "its results are not yet imported into QuPath; run mihc sync")
        mpp, cells = _pixel_size(image, slide, runs, cells, flags)
        labels = Labels.of(annotations)
        chosen, ignored = chosen_area(image.name, annotations, self.within), shapely.union_all(labels.ignored_areas)
        shapely.prepare([chosen, ignored])
        is_chosen = chosen is None or shapely.intersects_xy(chosen, *cells.xy.T)
        cells = _counted(cells.where(is_chosen & ~shapely.intersects_xy(ignored, *cells.xy.T)))

        frame = _frame(image, slide, found)
        whole = Ground(frame, frame, slide and tissue_outline(slide.overview.tissue, frame), mpp)
        wanted = whole.limited_to((chosen or frame).difference(ignored))
        return Results(
            found=found,
            cells=cells,
            markers=markers,
            has_calls=has_calls,
            origin=origin,
            mihc_versions=[run["provenance"]["mihc"] for run in runs if "mihc" in run["provenance"]],
            corrections=corrections,
            annotations=annotations,
            labels=labels,
            slide=slide,
            ground=_ground_of(path, runs, wanted),
            segments=self._segments(image, runs, wanted, flags),
            flags=[*flags, *_artefact_flags(path, wanted.tissue)],
        )

    def _segments(self, image: SourceImage, cell_runs: list[Run], wanted: Ground, flags: list[str]) -> Segments | None:
        if not (path := self.path(image, "stains")).is_file():
            return None
        runs = _live(store.runs_in(path))
        if self.pool_models or _models(runs) == _models(cell_runs):
            return Segments(outlined_chunks(read_cell_table(path)), _ground_of(path, runs, wanted))
        flags.append("its stain segments are from another model than its cells, and are left out")
        return None

    def _origin(self, image: SourceImage, runs: list[Run], found: CellTable) -> Origin:
        provenance, models = runs[-1]["provenance"] if runs else {}, _models(runs)
        origin = self.origins.of([_own_folder(image), self.folder], provenance, found)
        if len(models) > 1 and not self.pool_models:
            raise MihcError(
                f"{image.name} has cells from the models {' and '.join(models)}. "
                "Annotate the whole of it again, or give --pool-models."
            )
        return replace(origin, model=" + ".join(models))


def _results_in(folder: Path, image: SourceImage) -> Path:
    return folder / f"{stem_in(folder, image)}.geojson"


def _own_folder(image: SourceImage) -> Path:
    return image.project.mihc_folder if image.project else image.path.parent / "mihc"


def _placed(entry: Entry) -> PlacedCells | None:
    """QuPath's menu saves a copy of each open image for us, so that unsaved corrections count."""
    path = Path(entry.on_screen["copy"]) if entry.on_screen else entry.data_path
    return PlacedCells(path) if qpdata.is_saved(path) else None


def _models(runs: list[Run]) -> list[str]:
    return sorted({run["provenance"].get("model", NOT_RECORDED) for run in runs}) or [NOT_RECORDED]


def _live(runs: list[Run]) -> list[Run]:
    """Drop the runs whose area later ones have taken over."""
    live: list[Run] = []
    later = shapely.Polygon()
    for run in reversed(runs):
        if run["area"] is None:
            return [run, *live]
        area = shapely.from_wkb(run["area"])
        if area.difference(later).area >= 1:
            live.insert(0, run)
        later = later.union(area)
    return live


def _ground_of(path: Path, runs: list[Run], wanted: Ground) -> Ground:
    areas = [run["area"] for run in runs]
    covered = shapely.union_all(shapely.from_wkb(areas)) if areas and all(areas) else wanted.frame
    return wanted.limited_to(covered.difference(shapely.union_all([each.geometry for each in read_artefacts(path)])))


def _counted(cells: CellTable) -> CellTable:
    """Pigment is no cell and, as in QuPath, a class that ends in an asterisk counts for nothing."""
    is_counted = np.array([not (each.name.endswith("*") or is_pigment(each.name)) for each in cells.classes], bool)
    kept = [each for each, counted in zip(cells.classes, is_counted, strict=True) if counted]
    return cells.where(is_counted[cells.class_index]).led_by(kept)


def _artefact_flags(path: Path, tissue: BaseGeometry | None) -> list[str]:
    artefacts = read_artefacts(path)
    if not (artefacts and tissue):
        return []
    share = tissue.intersection(shapely.union_all([each.geometry for each in artefacts])).area / tissue.area
    kinds = ", ".join(sorted({str(each.class_name).lower() for each in artefacts}))
    return [f"{share:.0%} of its tissue was left out as artefact ({kinds})"] if share > MOST_ARTEFACT else []


def _opened(image: SourceImage, flags: list[str]) -> Slide | None:
    try:
        slide = image.open()
        if not slide.overview.tissue.pixels.any():
            flags.append("no tissue was found on it")
    except (MihcError, OSError) as error:
        flags.append(f"its pixels cannot be read, so it has no tissue area, densities or overlay ({error})")
        return None
    return slide


def _frame(image: SourceImage, slide: Slide | None, cells: CellTable) -> BaseGeometry:
    size = (slide.width, slide.height) if slide else image.entry and image.entry.size
    return shapely.box(0, 0, *(size or cells.xy.max(axis=0, initial=0) + 1))


def _pixel_size(
    image: SourceImage, slide: Slide | None, runs: list[Run], cells: CellTable, flags: list[str]
) -> tuple[float, CellTable]:
    """The size that `annotate` was given follows from the cells' areas, so --mpp need not be typed again."""
    rows = np.flatnonzero(cells.measurement(AREA) > 0)[:30]
    used = None
    if runs and "mpp" in runs[-1]["provenance"]:
        used = float(runs[-1]["provenance"]["mpp"])
    elif len(rows):
        squared = cells.measurements[AREA][rows].sum(dtype=float) / shapely.area(cells.outlined(rows).outlines).sum()
        used = float(f"{math.sqrt(squared):.4g}")
    is_stated = (image.entry and image.entry.mpp) or (slide and slide.mpp)
    mpp = image.mpp if is_stated else image.given_mpp or used or image.mpp
    if used and not math.isclose(used, mpp, rel_tol=MPP_TOLERANCE):
        flags.append(f"its cells were found at {used:g} µm a pixel, and it now has {mpp:.4g}; annotate it again")
        cells = replace(cells, measurements=cells.measurements | {AREA: cells.measurement(AREA) * (mpp / used) ** 2})
    return mpp, cells
