"""What is installed, and what in a project would get in the way."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Literal

import shapely
import torch

from mihc_cli.errors import MihcError
from mihc_cli.networks.device import best_device
from mihc_cli.objects.labels import DRAFT, REGION, Labels, class_key, dot_counts
from mihc_cli.progress import SILENT, Progress
from mihc_cli.qupath import java, store
from mihc_cli.qupath.project import find_project
from mihc_cli.slides.reader import NotBrightfieldError
from mihc_cli.workflows.models import CURRENT_MODEL, choose_model
from mihc_cli.workflows.panel_store import PANEL_FILE, choose_panel
from mihc_cli.workflows.sources import SourceImage, open_sources

TESTED_QUPATH = ("0.5.", "0.6.", "0.7.")
READERS = {
    "openslide-bin": "SVS, NDPI, MRXS, DICOM",
    "tifffile": "TIFF, OME-TIFF",
    "pillow": "PNG, JPEG",
}


@dataclass(frozen=True)
class Finding:
    """A `problem` stops a command and a `note` does not. The text of both includes the fix."""

    level: Literal["ok", "note", "problem"]
    topic: str
    text: str


class _Remarks(Progress):
    def __init__(self) -> None:
        self.lines: list[str] = []

    def note(self, text: str) -> None:
        self.lines.append(text)


def doctor(sources: Sequence[Path] = (), *, progress: Progress = SILENT) -> list[Finding]:
    """Check this machine, and the sources or else any project in the current folder. Nothing is changed."""
    findings = [_qupath(), _device(), *_readers()]
    if sources or find_project(Path.cwd()):
        try:
            findings.extend(_sources(sources, progress))
        except (MihcError, OSError) as error:
            findings.append(Finding("problem", "Project", str(error)))
    return findings


def _qupath() -> Finding:
    try:
        if not (found := java.find_qupath()):
            fix = f"Install it, or set {java.QUPATH_VARIABLE} to its folder."
            return Finding("note", "QuPath", f"Not found, so results will wait for the menu or `mihc sync`. {fix}")
        installed = java.call("version")
    except MihcError as error:
        return Finding("problem", "QuPath", str(error))
    if not installed.startswith(TESTED_QUPATH):
        return Finding("note", "QuPath", f"{installed} in {found} is untested. Use QuPath 0.5 to 0.7.")
    return Finding("ok", "QuPath", f"{installed} in {found}")


def _device() -> Finding:
    device = best_device()
    if device.type == "cpu":
        fix = "" if torch.version.cuda else " For an NVIDIA GPU, install a CUDA build of torch."
        return Finding("ok", "Device", f"CPU, {torch.get_num_threads()} threads.{fix}")
    return Finding("ok", "Device", torch.cuda.get_device_name() if device.type == "cuda" else "Apple GPU")


def _readers() -> Iterator[Finding]:
    for package, formats in READERS.items():
        yield Finding("ok", "Readers", f"{formats}: {package} {version(package)}")
    try:
        yield Finding("ok", "Readers", f"CZI: pylibCZIrw {version('pylibCZIrw')}")
    except PackageNotFoundError:
        yield Finding("note", "Readers", "CZI needs its reader: run pip install pylibCZIrw")


def _sources(paths: Sequence[Path], progress: Progress) -> Iterator[Finding]:
    sources = open_sources(paths)
    labels: list[Labels] = []
    with progress.task("Checking images", len(sources.images)) as advance:
        for image in sources.images:
            yield from _image(image, labels)
            advance(1)
    spellings = {class_key(name): name for each in reversed(labels) for name in each.dots}
    dots = Counter({spellings[key]: count for key, count in dot_counts(labels).items()})
    counted = ", ".join(f"{name} {count}" for name, count in dots.items()) or "none"
    yield Finding("ok", "Project", f"{len(sources.images)} images. Dots: {counted}")
    yield from _panel(sources.folder, dots)


def _image(image: SourceImage, all_labels: list[Labels]) -> Iterator[Finding]:
    """Pixels and annotations are checked apart, so that one run shows the problems of both."""
    problems, frame = [], None
    try:
        slide = image.open()
        frame = shapely.box(0, 0, slide.width, slide.height)
        slide.read(0, 0, 1, 1)
        _ = image.mpp
    except NotBrightfieldError as error:
        yield Finding("note", image.name, f"{error} It will be skipped.")
    except (MihcError, OSError) as error:
        problems.append(str(error))
    try:
        remarks = _Remarks()
        labels = Labels.of(image.annotations(remarks))
        all_labels.append(labels)
        yield from (Finding("note", image.name, line.removeprefix(f"{image.name}: ")) for line in remarks.lines)
        if frame and (outside := int((~shapely.intersects_xy(frame, *labels.all_dots().T)).sum())):
            yield Finding("note", image.name, f"Dots outside the image: {outside}. Move or delete them.")
        if labels.drafts:
            fix = f"Correct their dots, then change the class from {DRAFT} to {REGION}."
            yield Finding("note", image.name, f"Drafts that training leaves out: {len(labels.drafts)}. {fix}")
        if image.entry and store.is_waiting(image.entry):
            yield Finding("note", image.name, "Results are waiting. Run `mihc sync`, or choose Import results.")
    except (MihcError, OSError) as error:
        problems.append(str(error))
    yield from (Finding("problem", image.name, text) for text in dict.fromkeys(problems))


def _panel(folder: Path, dots: Counter[str]) -> Iterator[Finding]:
    panel = choose_panel(folder, None)
    if (folder / CURRENT_MODEL).exists():
        model, path = choose_model(folder, None, None)
        panel = panel or model.panel
        yield Finding("ok", "Model", f"{path}: {', '.join(each.name for each in model.classes)}")
    if panel is None:
        fix = "`mihc train` derives one from the dots." if dots else "Dot a few cells of each stain, or give --panel."
        yield Finding("note", "Panel", f"There is none yet. {fix}")
        return
    yield Finding("ok", "Panel", f"{panel.name}: {', '.join(stain.name for stain in panel.stains)}")
    known = {class_key(name) for stain in panel.stains for name in (stain.name, *stain.classes)}
    for name in dots:
        if class_key(name) not in known:
            fix = f"If they show one, rename them or add the name to that stain's `classes` in {folder / PANEL_FILE}."
            yield Finding("note", "Panel", f"The dots of {name} match no stain, and become a class of their own. {fix}")
