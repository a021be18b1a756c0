"""What every method trains from: the images, the panel, the classes and the regions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely

from mihc_cli.analysis.scores import within
from mihc_cli.errors import MihcError
from mihc_cli.files import unused_path
from mihc_cli.networks.model import AnyModel, ModelInfo
from mihc_cli.objects.labels import Labels
from mihc_cli.progress import Progress
from mihc_cli.slides.reader import NotBrightfieldError
from mihc_cli.stains.panel import Panel, write_panel
from mihc_cli.training.classes import DottedClass, derive_panel, dotted_classes, model_classes
from mihc_cli.training.patches import TrainingImage
from mihc_cli.training.regions import Region, read_regions
from mihc_cli.workflows.panel_store import PANEL_FILE, choose_panel
from mihc_cli.workflows.provenance import SEEN, seen_dots
from mihc_cli.workflows.sources import SourceImage, Sources, open_sources

HOW_TO_START = (
    "In QuPath, use the Points tool to dot about ten cells of each stain, with one point annotation for each, "
    "classified by the stain's name, and save. Or give --panel, or run mihc panel pick."
)


@dataclass(frozen=True)
class TrainingSet:
    """`panel_path` is set if the panel was derived from the dots. `facts` go into the model's provenance."""

    pairs: list[tuple[SourceImage, TrainingImage]]
    info: ModelInfo
    regions: list[Region]
    dots: dict[str, int]
    facts: dict[str, object]
    folder: Path
    scratch: Path
    panel_path: Path | None

    @property
    def images(self) -> list[TrainingImage]:
        return [image for _, image in self.pairs]


def open_training_set(
    sources: Sequence[Path] | Sources,
    panel: str | Path | None,
    labels: bool,
    mpp: float | None,
    start: AnyModel | None,
    out: Path | None,
    progress: Progress,
) -> TrainingSet:
    check_out(out)
    found = sources if isinstance(sources, Sources) else open_sources(sources, mpp, synthetic=True)
    chosen = start.panel if start and not panel else choose_panel(found.folder, panel)
    pairs = list(training_images(found, labels, progress))
    images = [image for _, image in pairs]
    dotted = dotted_classes(images)
    panel_path = None
    if chosen is None:
        chosen = _derived_panel(images, dotted)
        panel_path = unused_path(out.with_suffix(".toml")) if out else found.folder / PANEL_FILE
        write_panel(chosen, panel_path)
    info = ModelInfo(panel=chosen, classes=model_classes(chosen, dotted, start.info.classes if start else ()))
    regions = read_regions(images, info) if dotted else []
    for line in _how_dots_are_read(info, dotted, regions):
        progress.note(line)
    dots = {entry.name: entry.count for entry in dotted}
    seen = seen_dots([image.labels for image in images], start)
    facts = {"images": sum(not image.synthetic for image in images), "dots": dots, SEEN: seen}
    scratch = out.parent if out else found.folder / "work"
    return TrainingSet(pairs, info, regions, dots, facts, found.folder, scratch, panel_path)


def training_images(found: Sources, labels: bool, progress: Progress) -> Iterator[tuple[SourceImage, TrainingImage]]:
    """Open the brightfield images, and say which of their dots are left out."""
    drafts = usable = 0
    for source in found.images:
        read = Labels.of(source.annotations(progress) if labels else ())
        if source.is_synthetic_ihc and not read.dots:
            continue
        try:
            slide = source.open_brightfield()
        except MihcError as error:
            if len(found.images) == 1 or (read.dots and not isinstance(error, NotBrightfieldError)):
                raise
            progress.note(f"Skipped: {error}")
            continue
        if read.dots:
            source.require_cell_detail()
        frame = shapely.box(0, 0, slide.width, slide.height)
        dots = {name: on_slide for name, xy in read.dots.items() if len(on_slide := within(frame, xy))}
        if outside := len(read.all_dots()) - sum(map(len, dots.values())):
            progress.note(f"{source.name}: left out {outside} dots that lie outside the image.")
        drafts, usable = drafts + len(read.drafts), usable + 1
        yield source, TrainingImage(source.name, slide, source.mpp, replace(read, dots=dots), source.is_synthetic_ihc)
    if not usable:
        raise MihcError("None of the images can be used; see above.")
    if drafts:
        progress.note(f"Left out {drafts} drafts that are not reviewed yet. To use one, set its class to Region*.")


def check_out(out: Path | None) -> None:
    if out and out.exists() and (out.is_dir() or out.suffix != ".safetensors"):
        raise MihcError(f"--out {out} exists and is not a model. Give a file name that ends in .safetensors.")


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
