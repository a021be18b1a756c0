"""Draft dots in a few small regions, for a pathologist to correct."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from uuid import uuid4

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mihc_cli.errors import MihcError
from mihc_cli.files import unused_path
from mihc_cli.inference.detector import Detector
from mihc_cli.networks.model import Model
from mihc_cli.objects.cells import UNSTAINED, Cells
from mihc_cli.objects.geojson import write_objects
from mihc_cli.objects.labels import DRAFT, DRAFT_KEY, class_key, dot_counts
from mihc_cli.objects.path_object import PathObject
from mihc_cli.progress import SILENT, Progress
from mihc_cli.qupath.results import Delivery, add_drafts, drafted_areas
from mihc_cli.training.draft_choice import Draft, draft, free_squares, is_free, is_small, most_telling
from mihc_cli.training.patches import TrainingImage
from mihc_cli.workflows.models import CURRENT_MODEL, NoModelError, choose_model
from mihc_cli.workflows.panel_store import PANEL_FILE, keep_panel
from mihc_cli.workflows.sources import SourceImage, Sources, open_sources
from mihc_cli.workflows.train import train
from mihc_cli.workflows.training_set import training_images

CHOSEN_REGIONS = 6
CANDIDATES = 100
DRAFT_COLOR = (255, 160, 0)


@dataclass(frozen=True)
class DraftedImage:
    """The drafts went either to the project, with a `delivery`, or to the GeoJSON file at `path`."""

    name: str
    areas: list[BaseGeometry]
    delivery: Delivery | None
    path: Path | None


@dataclass(frozen=True)
class PrefillResult:
    model_path: Path
    images: list[DraftedImage]
    dots: dict[str, int]


def prefill(
    sources: Sequence[Path] = (),
    *,
    model: Path | None = None,
    panel: str | None = None,
    mpp: float | None = None,
    images: Sequence[str] = (),
    out: Path | None = None,
    progress: Progress = SILENT,
) -> PrefillResult:
    """Fill the small undotted regions and sample the large ones, or else choose regions. Nothing is ever replaced."""
    found = open_sources(sources, mpp, images)
    try:
        chosen, model_path = choose_model(found.folder, model, panel)
    except NoModelError:
        trained = train(sources, panel=panel, mpp=mpp, out=out and out / CURRENT_MODEL, progress=progress)
        chosen, model_path = trained.model, trained.path
    project = found.images[0].project
    with project.exclusive() if project and not out else nullcontext():
        pairs = list(training_images(found, True, progress))
        drafts, wanted = _drafts(chosen, pairs, progress)
        if not drafts:
            raise MihcError("No free place with stained cells is left. Draw a small Region* where you want a draft.")
        if not out and not (found.folder / PANEL_FILE).exists():
            keep_panel(found.folder, chosen.panel)
        done = []
        for source, image in pairs:
            if own := [each for each in drafts if each.image is image]:
                done.append(_delivered(source, own, wanted, found, out))
    totals = Cells.joined([each.cells for each in drafts]).counts()
    dots = dict(compress(totals.items(), wanted))
    return PrefillResult(model_path, done, dots)


def _drafts(
    model: Model, pairs: Sequence[tuple[SourceImage, TrainingImage]], progress: Progress
) -> tuple[list[Draft], np.ndarray]:
    """Return the drafts, and which of the model's classes get dots."""
    dotted = dot_counts(image.labels for _, image in pairs)
    dots = np.array([dotted[class_key(entry.name)] for entry in model.classes])
    wanted = (dots > 0) | [entry.name != UNSTAINED for entry in model.classes]
    filled, large, everywhere = [], [], []
    for source, image in pairs:
        taken = [*image.labels.drafts, *image.labels.reviewed, *(drafted_areas(source.entry) if source.entry else ())]
        for region in image.labels.regions:
            if not is_small(region, image.mpp):
                large.append((image, region, taken))
                continue
            if is_free(region, image, taken):
                filled.append((image, region))
            taken.append(region)
        everywhere.append((image, None, taken))

    rng = np.random.default_rng(sum(len(taken) for *_, taken in everywhere))
    sampled = _sampled(large, rng) or ([] if filled else _sampled(everywhere, rng))
    detector, drafts = Detector(model), []
    with progress.task("Drafting", len(filled) + len(sampled)) as advance:
        for image, area in filled + sampled:
            drafts.append(draft(detector, image, area))
            advance(1)
    return drafts[: len(filled)] + most_telling(drafts[len(filled) :], dots, wanted, CHOSEN_REGIONS), wanted


def _sampled(
    places: Sequence[tuple[TrainingImage, BaseGeometry | None, list[BaseGeometry]]], rng: np.random.Generator
) -> list[tuple[TrainingImage, BaseGeometry]]:
    sampled = []
    for image, inside, taken in places:
        squares = free_squares(image, inside, taken, max(3, CANDIDATES // len(places)), rng)
        taken += squares
        sampled += [(image, square) for square in squares]
    return sampled


def _delivered(
    source: SourceImage, drafts: Sequence[Draft], wanted: np.ndarray, found: Sources, out: Path | None
) -> DraftedImage:
    objects = [each for one in drafts for each in _objects(one, wanted)]
    areas = [one.area for one in drafts]
    if source.project and source.entry and not out:
        return DraftedImage(source.name, areas, add_drafts(source.project, source.entry, objects), None)
    path = unused_path((out or found.folder / "drafts") / f"{source.stem}.geojson")  # an earlier one may be corrected
    write_objects(path, objects)
    return DraftedImage(source.name, areas, None, path)


def _objects(one: Draft, wanted: np.ndarray) -> list[PathObject]:
    region_id = str(uuid4())
    mark = {DRAFT_KEY: region_id}
    # Locked, so that moving a dot cannot drag the region.
    objects = [
        PathObject(one.area, class_name=DRAFT, class_color=DRAFT_COLOR, id=region_id, locked=True, metadata=mark)
    ]
    for entry, dots, used in zip(one.cells.classes, one.cells.centroids_by_class().values(), wanted, strict=True):
        if used and len(dots):
            points = shapely.multipoints(dots)
            objects.append(
                PathObject(points, class_name=entry.name, class_color=entry.color, id=str(uuid4()), metadata=mark)
            )
    return objects
