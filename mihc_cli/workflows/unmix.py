"""A concentration map of each stain, and a map of the strongest stain, for every slide."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import shapely

from mihc_cli.inference.stain_maps import map_layouts, tile_maps, write_maps
from mihc_cli.methods import Method
from mihc_cli.progress import SILENT, Progress
from mihc_cli.qupath.new_entry import add_image
from mihc_cli.slides.ome_pyramid import SIDE
from mihc_cli.workflows.cohort import CohortResult, SlideJob, run_cohort
from mihc_cli.workflows.method_models import choose_method_model
from mihc_cli.workflows.output_names import claim_stem
from mihc_cli.workflows.sources import MAP_SUFFIXES, open_sources

FORMAT_VERSION = 1


@dataclass(frozen=True)
class UnmixedSlide:
    name: str
    concentrations: Path
    segmentation: Path
    reused: bool


def unmix(
    sources: Sequence[Path] = (),
    *,
    model: Path | None = None,
    panel: str | None = None,
    method: Method | None = None,
    mpp: float | None = None,
    images: Sequence[str] = (),
    within: Sequence[str] = (),
    out: Path | None = None,
    add_to_project: bool = False,
    scheduler: str | None = None,
    progress: Progress = SILENT,
) -> CohortResult[UnmixedSlide]:
    """Write two pyramidal OME-TIFFs a slide, at the model's pixel size, into `out` or else `mihc/unmixed`."""
    found = open_sources(sources, mpp, images)
    if add_to_project:
        found.require_projects("--add-to-project")

    def finish(job: SlideJob) -> UnmixedSlide:
        unmixed = _write(job, out or found.folder / "unmixed")
        if add_to_project and job.image.project and job.image.entry:
            for path in (unmixed.concentrations, unmixed.segmentation):
                add_image(job.image.project, path, job.image.entry.metadata)
        return unmixed

    chosen = choose_method_model(found.folder, model, panel, method)
    return run_cohort(found, chosen, within, scheduler, progress, finish)


def _write(job: SlideJob, folder: Path) -> UnmixedSlide:
    stem = claim_stem(folder, job.image)
    paths = [folder / (stem + suffix) for suffix in MAP_SUFFIXES]
    checkpoint = job.checkpoint(folder / ".mihc" / stem / "maps", "maps")
    reused = checkpoint.finished(paths) is not None
    if not reused:
        tiles = job.tiles(SIDE)
        outline = shapely.transform(job.outline, lambda xy: xy / job.downsample)
        deque(job.run(partial(tile_maps, outline), tiles, checkpoint), maxlen=0)  # the checkpoint keeps them
        description = f"mihc maps, format {FORMAT_VERSION}, model {job.model.fingerprint}"
        layouts = map_layouts(job.model.panel, job.slide.extent(job.downsample), job.working_mpp, description)
        write_maps(layouts, paths, tiles, checkpoint, job.progress)
        checkpoint.finish({}, paths)
    return UnmixedSlide(job.image.name, paths[0], paths[1], reused)
