"""The whole loop on simulated tissue."""

from dataclasses import dataclass
from pathlib import Path

from mihc_cli.analysis.overlay import overlay
from mihc_cli.files import unused_path
from mihc_cli.inference.detector import Detector
from mihc_cli.inference.spot import cells_near
from mihc_cli.progress import SILENT, Progress
from mihc_cli.shipped import shipped_folder
from mihc_cli.stains.panel import read_panel
from mihc_cli.training.fit import Recipe
from mihc_cli.training.simulated_fields import write_field
from mihc_cli.workflows.annotate import annotate
from mihc_cli.workflows.sources import open_sources
from mihc_cli.workflows.train import TrainResult, train

PANEL = "pdac7"
DOTTED_FIELDS, FIELD_SIZE = 8, 320
NEW_FIELD_SEED, NEW_FIELD_SIZE = 113, 480  # a field with every class in it


@dataclass(frozen=True)
class DemoResult:
    folder: Path
    training: TrainResult
    counts: dict[str, int]
    overlay: Path


def demo(out: Path = Path("mihc-demo"), *, steps: int = 250, progress: Progress = SILENT) -> DemoResult:
    """Simulate dotted fields, train on them, annotate a new field and draw it. A folder in use is left alone."""
    folder = unused_path(out) if out.is_file() or any(out.glob("*")) else out
    panel = read_panel(shipped_folder("models") / f"{PANEL}.toml")
    for seed in range(DOTTED_FIELDS):
        write_field(folder / "dotted" / f"field-{seed + 1}.tif", panel, FIELD_SIZE, seed)
    field = folder / "new-field.tif"
    write_field(field, panel, NEW_FIELD_SIZE, NEW_FIELD_SEED, dotted=False)

    training = train([folder / "dotted"], panel=PANEL, recipe=Recipe(steps), progress=progress)
    [annotated] = annotate([field], model=training.path, out=folder / "cells", progress=progress).done

    [image] = open_sources([field]).images
    slide = image.open()
    cells = cells_near(Detector(training.model), slide, image.mpp, (0, 0, slide.width - 1, slide.height - 1))
    picture = folder / "overlay.png"
    overlay(slide.read(0, 0, slide.width, slide.height), cells).save(picture)
    return DemoResult(folder, training, annotated.counts, picture)
