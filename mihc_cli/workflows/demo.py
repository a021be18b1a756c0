"""The whole loop on simulated tissue."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mihc_cli.analysis.overlay import overlay
from mihc_cli.analysis.results_file import read_cell_table
from mihc_cli.files import unused_path
from mihc_cli.progress import SILENT, Progress
from mihc_cli.shipped import shipped_folder
from mihc_cli.stains.panel import read_panel
from mihc_cli.training.fit import Recipe
from mihc_cli.training.simulated_fields import write_field
from mihc_cli.workflows.annotate import annotate
from mihc_cli.workflows.report import ReportResult, report
from mihc_cli.workflows.sources import open_sources
from mihc_cli.workflows.train import TrainResult, train

PANEL = "pdac7"
DOTTED_FIELDS, FIELD_SIZE = 8, 320
SCAN_SEEDS, SCAN_SIZE = (113, 114, 115, 116), 480  # the first has every class in it
FIRST_SCAN = "scan-1.tif"


@dataclass(frozen=True)
class DemoResult:
    """`counts` and `overlay` are of the first scan that has no dots."""

    folder: Path
    training: TrainResult
    counts: dict[str, int]
    overlay: Path
    report: ReportResult


def write_scans(out: Path) -> Path:
    """Simulate a small study, some of it dotted, and return its folder. A folder in use is left alone."""
    folder = unused_path(out) if out.is_file() or any(out.glob("*")) else out
    panel = read_panel(shipped_folder("models") / f"{PANEL}.toml")
    for seed in range(DOTTED_FIELDS):
        write_field(folder / f"dotted-{seed + 1}.tif", panel, FIELD_SIZE, seed)
    for number, seed in enumerate(SCAN_SEEDS, 1):
        write_field(folder / f"scan-{number}.tif", panel, SCAN_SIZE, seed, dotted=False)
    return folder


def demo(out: Path = Path("mihc-demo"), *, steps: int = 250, progress: Progress = SILENT) -> DemoResult:
    """Simulate a study, then train, annotate and report."""
    folder = write_scans(out)
    training = train([folder], panel=PANEL, recipe=Recipe(steps), progress=progress)
    [scan] = (each for each in annotate([folder], progress=progress).done if each.name == FIRST_SCAN)
    reported = report([folder], progress=progress)

    slide, cells = open_sources([folder / FIRST_SCAN]).images[0].open(), read_cell_table(scan.path)
    picture = reported.page.parent.with_name("overlay.png")
    overlay(slide.read(0, 0, slide.width, slide.height), cells.outlined(np.arange(len(cells)))).save(picture)
    return DemoResult(folder, training, scan.counts, picture, reported)
