"""Classified, measured cells on every slide."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
from shapely.geometry.base import BaseGeometry

from mihc_cli.errors import MihcError
from mihc_cli.inference.checkpoint import Checkpoint
from mihc_cli.inference.co_expression import with_derived_classes
from mihc_cli.inference.left_out import LeftOut
from mihc_cli.inference.slide_objects import slide_cells, slide_segments, tile_objects
from mihc_cli.inference.tile_run import TILE_SIDE
from mihc_cli.methods import Method
from mihc_cli.objects.artefacts import read_artefacts, store_artefacts
from mihc_cli.objects.cells import Cells
from mihc_cli.objects.geojson import drawn_objects, write_cells
from mihc_cli.objects.labels import is_pigment
from mihc_cli.progress import SILENT, Progress
from mihc_cli.qupath.results import Delivery, deliver, sync_entry
from mihc_cli.qupath.store import VERSION, ResultKind, results_path, was_cleared
from mihc_cli.slides.folds import find_folds
from mihc_cli.stains.separability import UnclearMixture, unclear_mixtures
from mihc_cli.workflows.cohort import CohortResult, SlideJob, run_cohort
from mihc_cli.workflows.method_models import choose_method_model
from mihc_cli.workflows.output_names import claim_stem
from mihc_cli.workflows.sources import open_sources


@dataclass(frozen=True)
class AnnotatedSlide:
    """One slide's result. `delivery` is None unless it went to a project; `reused` means an earlier run made it.

    `left_out` is the mm² of each kind of artefact. `unclear` is the pairs of stains that are never called together.
    """

    name: str
    counts: dict[str, int]
    path: Path
    delivery: Delivery | None
    reused: bool
    left_out: dict[str, float]
    unclear: list[UnclearMixture]


@dataclass(frozen=True)
class _Options:
    """Its `repr` holds those that change the result."""

    kind: ResultKind
    derived_classes: bool
    keep_artefacts: bool
    tile_side: int = field(repr=False)


def annotate(
    sources: Sequence[Path] = (),
    *,
    model: Path | None = None,
    panel: str | None = None,
    method: Method | None = None,
    mpp: float | None = None,
    images: Sequence[str] = (),
    within: Sequence[str] = (),
    objects: ResultKind = "cells",
    derived_classes: bool = False,
    keep_artefacts: bool = False,
    out: Path | None = None,
    scheduler: str | None = None,
    progress: Progress = SILENT,
    tile_side: int = TILE_SIDE,
) -> CohortResult[AnnotatedSlide]:
    """Write cells, or stain segments, into each image's project, or as GeoJSON into `out`.

    A slide that fails is listed in the result's `failed`, and the rest go on. `tile_side`, a multiple of 64, changes
    only speed and memory.
    """
    found = open_sources(sources, mpp, images)
    chosen = choose_method_model(found.folder, model, panel, method)
    is_default = chosen[0].info.method == Method.DEFAULT
    if derived_classes and (objects != "cells" or not is_default):
        raise MihcError("--derived-classes needs the default method's cells, so it takes no --method or --objects.")
    # The paper's methods are there to be compared with, so nothing is added to them.
    options = _Options(objects, derived_classes, keep_artefacts or not is_default, tile_side)

    def finish(job: SlideJob) -> AnnotatedSlide:
        if objects == "cells":
            job.image.require_cell_detail()
        if job.image.entry and out is None:
            return _into_project(job, options)
        return _into_folder(job, options, out or found.folder / objects)

    return run_cohort(found, chosen, within, scheduler, progress, finish)


def _into_folder(job: SlideJob, options: _Options, folder: Path) -> AnnotatedSlide:
    stem = claim_stem(folder, job.image)
    path = folder / f"{stem}.geojson"
    checkpoint = job.checkpoint(folder / ".mihc" / stem / "objects", repr(options))
    if earlier := checkpoint.finished([path]):
        return _annotated(job, earlier["counts"], path, None, reused=True)
    if path.exists() and not checkpoint.wrote(path) and drawn_objects(path):
        raise MihcError(f"{path} holds annotations, which would be lost. Give another folder with --out.")
    run = {"area": None if job.chosen is None else job.chosen.wkb_hex, "provenance": _provenance(job)}
    with checkpoint.staging(path) as staged:
        chunks = _chunks(job, options, checkpoint, partial(store_artefacts, path, replaced=None))
        counts = write_cells(staged, chunks, {"version": VERSION, "runs": [run]})
    checkpoint.finish({"counts": counts}, [path])
    return _annotated(job, counts, path, None, reused=False)


def _into_project(job: SlideJob, options: _Options) -> AnnotatedSlide:
    project, entry, kind = job.image.project, job.image.entry, options.kind
    assert project and entry
    path = results_path(entry, kind)
    checkpoint = job.checkpoint(project.mihc_folder / "work" / str(entry.id) / kind, repr(options))
    with project.exclusive():
        if (earlier := checkpoint.finished([path])) and not was_cleared(entry, kind):
            return _annotated(job, earlier["counts"], path, sync_entry(project, entry), reused=True)
        chunks = _chunks(job, options, checkpoint, partial(store_artefacts, path, replaced=job.chosen))
        delivery = deliver(project, entry, chunks, kind=kind, area=job.chosen, provenance=_provenance(job))
        checkpoint.finish({"counts": delivery.counts}, [path])
    return _annotated(job, delivery.counts, path, delivery, reused=False)


def _chunks(
    job: SlideJob, options: _Options, checkpoint: Checkpoint, store: Callable[[dict[str, BaseGeometry]], None]
) -> Iterator[Cells]:
    """Yield the slide's objects, and then hand the areas that were left out to `store`."""
    left_out = LeftOut(job.outline, job.downsample)
    if not options.keep_artefacts:
        job = replace(job, outline=left_out.without(find_folds(job.slide.overview, job.image.mpp)))
    product = partial(tile_objects, options.kind == "stains", options.keep_artefacts, job.working_mpp)
    tiles = left_out.noting(job.run(product, job.tiles(options.tile_side), checkpoint))
    if options.kind == "stains":
        yield from slide_segments(tiles, job.area, job.downsample, job.image.mpp)
    else:
        is_cell = np.array([not is_pigment(each.name) for each in job.model.classes])
        for cells in slide_cells(tiles, job.area, (job.slide.width, job.slide.height), job.downsample, job.image.mpp):
            cells = cells.of_classes(is_cell)
            yield with_derived_classes(cells, job.model.info) if options.derived_classes else cells
    store(left_out.areas())


def _provenance(job: SlideJob) -> dict[str, str]:
    model = job.model
    return {"model": model.fingerprint, "panel": model.panel.name, "mihc": version("mihc"), "mpp": str(job.image.mpp)}


def _annotated(
    job: SlideJob, counts: dict[str, int], path: Path, delivery: Delivery | None, reused: bool
) -> AnnotatedSlide:
    left_out: defaultdict[str, float] = defaultdict(float)
    for each in read_artefacts(path):
        left_out[str(each.class_name)] += each.geometry.area * (job.image.mpp / 1000) ** 2
    unclear = unclear_mixtures(job.model.panel)
    return AnnotatedSlide(job.image.name, counts, path, delivery, reused, dict(left_out), unclear)
