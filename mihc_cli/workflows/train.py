"""A model from a panel, unlabelled tissue and whatever dots there are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import numpy as np
import shapely

from mihc_cli.analysis.scores import Tally, within
from mihc_cli.errors import MihcError
from mihc_cli.files import unused_path
from mihc_cli.networks.device import best_device
from mihc_cli.networks.model import Model, ModelInfo, load_model, save_model
from mihc_cli.objects.labels import Labels
from mihc_cli.progress import SILENT, Progress
from mihc_cli.slides.reader import NotBrightfieldError
from mihc_cli.stains.panel import Panel, write_panel
from mihc_cli.training.classes import DottedClass, derive_panel, dotted_classes, model_classes
from mihc_cli.training.fit import Recipe, fit
from mihc_cli.training.patches import TrainingImage
from mihc_cli.training.regions import Region, read_regions
from mihc_cli.training.warm_start import nearest_model
from mihc_cli.workflows.corrections import Correction, corrections
from mihc_cli.workflows.models import PANEL_FILE, choose_panel, keep_panel, make_current, model_path, shipped_models
from mihc_cli.workflows.sources import SourceImage, Sources, open_sources

HOW_TO_START = (
    "In QuPath, use the Points tool to dot about ten cells of each stain, with one point annotation for each, "
    "classified by the stain's name, and save. Or give a panel with --panel."
)


@dataclass(frozen=True)
class TrainResult:
    """`validation` scores regions that the model had not yet seen; `panel_path` is set if a panel was derived."""

    model: Model
    path: Path
    dots: dict[str, int]
    validation: dict[str, Tally]
    corrections: dict[str, Correction]
    panel_path: Path | None


def train(
    sources: Sequence[Path] = (),
    *,
    panel: str | Path | None = None,
    labels: bool = True,
    mpp: float | None = None,
    start: Path | None = None,
    out: Path | None = None,
    recipe: Recipe = Recipe(),  # noqa: B008
    progress: Progress = SILENT,
) -> TrainResult:
    """Train the default model and make it the sources' current one, or write it to `out` and change nothing else."""
    _check_out(out)
    found = open_sources(sources, mpp)
    earlier = load_model(model_path(start)) if start else None
    chosen = earlier.panel if earlier and not panel else choose_panel(found.folder, panel)
    pairs = list(training_images(found, labels, progress))
    images = [image for _, image in pairs]
    dotted = dotted_classes(images)
    panel_path = None
    if chosen is None:
        chosen = _derived_panel(images, dotted)
        panel_path = unused_path(out.with_suffix(".toml")) if out else found.folder / PANEL_FILE
        write_panel(chosen, panel_path)
    info = ModelInfo(panel=chosen, classes=model_classes(chosen, dotted, earlier.info.classes if earlier else ()))
    regions = read_regions(images, info) if dotted else []
    for line in _how_dots_are_read(info, dotted, regions):
        progress.note(line)
    if earlier is None and recipe.simulated:
        earlier = nearest_model(chosen, map(load_model, shipped_models().values()))
    fitted = fit(info, earlier, images, regions, recipe, _scratch(out, found.folder), progress)

    dots = {entry.name: entry.count for entry in dotted}
    validation = {name: round(tally.f1, 3) for name, tally in fitted.validation.items() if tally.dots}
    facts = {"images": len(images), "dots": dots, "held_out_regions": len(fitted.held_out), "held_out_f1": validation}
    model = _with_provenance(fitted.model, earlier, recipe, facts)
    if out:
        save_model(model, out)
    else:
        keep_panel(found.folder, chosen)
    path = out or make_current(found.folder, model)
    return TrainResult(model, path, dots, fitted.validation, corrections(model, pairs, regions), panel_path)


def train_on_simulation(
    panel: str | Path,
    out: Path,
    *,
    start: Path | None = None,
    recipe: Recipe = Recipe(),  # noqa: B008
    progress: Progress = SILENT,
) -> TrainResult:
    """Train from the panel alone, as the shipped models are: from random weights, unless `start` is given."""
    _check_out(out)
    chosen = choose_panel(out.parent, panel)
    assert chosen
    earlier = load_model(model_path(start)) if start else None
    info = ModelInfo(panel=chosen, classes=model_classes(chosen, (), ()))
    fitted = fit(info, earlier, (), (), recipe, out.parent, progress)
    model = _with_provenance(fitted.model, earlier, recipe, {"images": 0, "dots": {}})
    save_model(model, out)
    return TrainResult(model, out, {}, {}, {}, None)


def training_images(found: Sources, labels: bool, progress: Progress) -> Iterator[tuple[SourceImage, TrainingImage]]:
    """Open the brightfield images, and say which of their dots are left out."""
    drafts = usable = 0
    for source in found.images:
        read = Labels.of(source.annotations() if labels else ())
        try:
            slide = source.open()
            slide.overview  # noqa: B018 - damage and a dark background show only here
        except MihcError as error:
            if len(found.images) == 1 or (read.dots and not isinstance(error, NotBrightfieldError)):
                raise
            progress.note(f"Skipped: {error}")
            continue
        frame = shapely.box(0, 0, slide.width, slide.height)
        dots = {name: on_slide for name, xy in read.dots.items() if len(on_slide := within(frame, xy))}
        if outside := len(read.all_dots()) - sum(map(len, dots.values())):
            progress.note(f"{source.name}: left out {outside} dots that lie outside the image.")
        drafts, usable = drafts + len(read.drafts), usable + 1
        yield source, TrainingImage(source.name, slide, source.mpp, replace(read, dots=dots))
    if not usable:
        raise MihcError("None of the images can be used; see above.")
    if drafts:
        progress.note(f"Left out {drafts} drafts that are not reviewed yet. To use one, set its class to Region*.")


def _check_out(out: Path | None) -> None:
    if out and out.exists() and (out.is_dir() or out.suffix != ".safetensors"):
        raise MihcError(f"--out {out} exists and is not a model. Give a file name that ends in .safetensors.")


def _scratch(out: Path | None, folder: Path) -> Path:
    return out.parent if out else folder / "work"


def _derived_panel(images: Sequence[TrainingImage], dotted: Sequence[DottedClass]) -> Panel:
    if not dotted:
        raise MihcError(f"There is no panel, and there are no dots to derive one from. {HOW_TO_START}")
    white = np.median([image.slide.white for image in images], axis=0).round().astype(int)
    return derive_panel(dotted, tuple(white.tolist()))


def _how_dots_are_read(info: ModelInfo, dotted: Sequence[DottedClass], regions: Sequence[Region]) -> Iterator[str]:
    for entry in info.classes[: len(dotted)]:
        if entry.stain != entry.name:
            kind = f"cells stained with {entry.stain}" if entry.stain else "cells with none of the panel's stains"
            yield f"{entry.name} is taken as {kind}."
    for image in {id(region.image): region.image for region in regions}.values():
        own = [region for region in regions if region.image is image]
        if complete := [str(region.counts.total()) for region in own if region.complete]:
            yield f"{image.name}: fully dotted regions, with {', '.join(complete)} dots."
        for region in own:
            if not region.complete:
                x, y = region.area.bounds[:2]
                yield (
                    f"{image.name}: the region at {x:.0f}, {y:.0f} has too few dots ({region.counts.total()}) for its "
                    "stained area to be fully dotted, so they are taken as examples."
                )


def _with_provenance(model: Model, start: Model | None, recipe: Recipe, facts: dict[str, object]) -> Model:
    provenance = {
        "mihc": version("mihc"),
        "torch": version("torch"),
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "device": best_device().type,
        "started_from": start and start.fingerprint,
        **vars(recipe),
        **facts,
    }
    return replace(model, info=model.info.model_copy(update={"provenance": provenance}))
