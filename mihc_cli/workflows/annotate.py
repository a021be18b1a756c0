"""Classified, measured cells on every slide."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mihc_cli.errors import MihcError
from mihc_cli.inference.checkpoint import Checkpoint
from mihc_cli.inference.slide_objects import slide_cells, slide_segments, tile_objects
from mihc_cli.inference.tile_run import TILE_SIDE
from mihc_cli.methods import Method
from mihc_cli.objects.cells import Cells
from mihc_cli.objects.geojson import drawn_objects, write_cells
from mihc_cli.progress import SILENT, Progress
from mihc_cli.qupath.results import Delivery, deliver, results_path, sync_entry
from mihc_cli.qupath.store import ResultKind, was_cleared
from mihc_cli.workflows.cohort import CohortResult, SlideJob, run_cohort
from mihc_cli.workflows.method_models import choose_method_model
from mihc_cli.workflows.sources import open_sources


@dataclass(frozen=True)
class AnnotatedSlide:
    """One slide's result. `delivery` is None unless it went to a project; `reused` means an earlier run made it."""

    name: str
    counts: dict[str, int]
    path: Path
    delivery: Delivery | None
    reused: bool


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

    def finish(job: SlideJob) -> AnnotatedSlide:
        if job.image.entry and out is None:
            return _into_project(job, objects, tile_side)
        return _into_folder(job, objects, tile_side, out or found.folder / objects)

    chosen = choose_method_model(found.folder, model, panel, method)
    return run_cohort(found, chosen, within, scheduler, progress, finish)


def _chunks(job: SlideJob, kind: ResultKind, tile_side: int, checkpoint: Checkpoint) -> Iterator[Cells]:
    tiles = job.run(partial(tile_objects, kind == "stains", job.working_mpp), job.tiles(tile_side), checkpoint)
    if kind == "stains":
        return slide_segments(tiles, job.area, job.downsample, job.image.mpp)
    return slide_cells(tiles, job.area, (job.slide.width, job.slide.height), job.downsample, job.image.mpp)


def _into_folder(job: SlideJob, kind: ResultKind, tile_side: int, folder: Path) -> AnnotatedSlide:
    path = folder / f"{job.image.stem}.geojson"
    checkpoint = job.checkpoint(folder / ".mihc" / job.image.stem / "objects", kind)
    if earlier := checkpoint.finished([path]):
        return AnnotatedSlide(job.image.name, earlier["counts"], path, None, reused=True)
    if path.exists() and not checkpoint.wrote(path) and drawn_objects(path):
        raise MihcError(f"{path} holds annotations, which would be lost. Give another folder with --out.")
    with checkpoint.staging(path) as staged:
        counts = write_cells(staged, _chunks(job, kind, tile_side, checkpoint))
    checkpoint.finish({"counts": counts}, [path])
    return AnnotatedSlide(job.image.name, counts, path, None, reused=False)


def _into_project(job: SlideJob, kind: ResultKind, tile_side: int) -> AnnotatedSlide:
    project, entry = job.image.project, job.image.entry
    assert project and entry
    path = results_path(entry, kind)
    checkpoint = job.checkpoint(project.mihc_folder / "work" / str(entry.id) / kind, kind)
    with project.exclusive():
        if (earlier := checkpoint.finished([path])) and not was_cleared(entry, kind):
            return AnnotatedSlide(entry.name, earlier["counts"], path, sync_entry(project, entry), reused=True)
        chunks = _chunks(job, kind, tile_side, checkpoint)
        provenance = {"model": job.model.fingerprint, "panel": job.model.panel.name}
        delivery = deliver(project, entry, chunks, kind=kind, area=job.chosen, provenance=provenance)
        checkpoint.finish({"counts": delivery.counts}, [path])
    return AnnotatedSlide(entry.name, delivery.counts, path, delivery, reused=False)
