"""Time `mihc annotate` on a whole slide against the bare forward pass of the paper's network.

    python benchmarks/whole_slide.py WORK_FOLDER [--fields FOLDER] [--gigapixels 1]

It uses a GPU where there is one, and QuPath where it is installed. It prints Markdown, and exits with 1 if a
target is missed.
"""

import json
import pkgutil
import platform
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import psutil
import torch
import typer
from mosaic import FIELD_HEIGHT, FIELD_WIDTH, MPP, write_mosaic
from PIL import Image

from mihc_cli.networks import cell_net
from mihc_cli.networks.device import best_device
from mihc_cli.networks.paper_autoencoder import PaperAutoencoder
from mihc_cli.objects.geojson import read_encoded
from mihc_cli.qupath import java
from mihc_cli.qupath.new_entry import BIO_FORMATS
from mihc_cli.shipped import shipped_folder
from mihc_cli.stains.panel import read_panel
from mihc_cli.training.scanner import scan
from mihc_cli.training.simulator import simulate_tissue
from mihc_cli.workflows.annotate import annotate
from mihc_cli.workflows.sources import open_sources

PAPER_STAINS = 8
LEAST_SPEED_UP = 100
MOST_GIGABYTES = 2.0
MOST_MEMORY_GROWTH = 1.2
MOST_TIME_GROWTH = 1.1
LEAST_GPU_MM2_PER_SECOND = 20
MOST_GPU_TRAINING_SECONDS = 30
STAGES = {
    "Reading and resampling": "mihc_cli.slides.slide.Slide.read",
    "The network": "mihc_cli.inference.detector.Detector.maps",
    "Centres, outlines and measurements": "mihc_cli.inference.detector.Detector.cells",
    "Encoding GeoJSON": "mihc_cli.objects.geojson.encode_cells",
}
COUNT_IN_QUPATH = """
import sys
from paquo.projects import QuPathProject
project = QuPathProject(sys.argv[1], mode="r")
print(project.images[0].hierarchy.java_object.getDetectionObjects().size())
"""


@dataclass(frozen=True)
class Run:
    mm2: float
    seconds: float
    gigabytes: float
    java_gigabytes: float

    @property
    def speed(self) -> float:
        return self.mm2 / self.seconds


def tissue_fields(folder: Path | None) -> list[np.ndarray]:
    if folder:
        return [np.asarray(Image.open(path).convert("RGB")) for path in sorted(folder.glob("*/f*.png"))]
    panel, rng = read_panel(shipped_folder("models") / "pdac7.toml"), np.random.default_rng(0)
    layers = (simulate_tissue(panel, round(FIELD_WIDTH * MPP / cell_net.MPP), rng).layers for _ in range(8))
    squares = (scan(each, panel.densities(), panel.background, rng) for each in layers)
    return [cv2.resize(square, (FIELD_WIDTH, FIELD_WIDTH))[:FIELD_HEIGHT] for square in squares]


def tissue_mm2(path: Path) -> float:
    slide = open_sources([path]).images[0].open()
    return slide.overview.tissue.pixels.mean() * slide.width * slide.height * MPP**2 / 1e6


@torch.inference_mode()
def paper_speed() -> float:
    """Return mm²/s on the CPU, at the best of several sizes and repeats so that the ratio is not flattered."""
    network, colours, speeds = (
        PaperAutoencoder().eval().to(memory_format=torch.channels_last),
        torch.rand(1, PAPER_STAINS, 3),
        [],
    )
    for side in (128, 128, 128, 128, 256, 256):
        images, start = torch.rand(1, 3, side, side), time.perf_counter()
        network(images, colours)
        speeds.append((side * cell_net.MPP / 1000) ** 2 / (time.perf_counter() - start))
    return max(speeds)


def timed_command(mm2: float, *arguments: object) -> Run:
    """Time the whole process, and sample its memory and that of its child, which is where Java runs."""
    command = [Path(sys.executable).with_name("mihc"), *map(str, arguments), "--panel", "pdac7"]
    start, peak, java_peak = time.perf_counter(), 0, 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, process.memory_info().rss)
            java_peak = max(java_peak, sum(child.memory_info().rss for child in process.children()))
        time.sleep(0.05)
    if process.returncode:
        sys.exit(f"mihc {arguments[0]} failed")
    return Run(mm2, time.perf_counter() - start, peak / 1e9, java_peak / 1e9)


def stage_shares(slide: Path, out: Path) -> dict[str, float]:
    """Split the CPU time of a run among its stages. With a GPU, waiting for it falls to the stage that waits."""
    spent: list[tuple[str, float]] = []

    def timing(stage: str, target: str) -> mock._patch:
        function = pkgutil.resolve_name(target)

        def timed(*arguments: object, **options: object) -> object:
            start = time.thread_time()
            result = function(*arguments, **options)
            spent.append((stage, time.thread_time() - start))
            return result

        return mock.patch(target, timed)

    with ExitStack() as patches:
        for stage, target in STAGES.items():
            patches.enter_context(timing(stage, target))
        start = time.process_time()
        annotate([slide], panel="pdac7", out=out)
        total = time.process_time() - start
    shares = {stage: sum(seconds for name, seconds in spent if name == stage) / total for stage in STAGES}
    return shares | {"The rest: overview, checkpoints, placing cells": 1 - sum(shares.values())}


def new_project(folder: Path, slide: Path) -> Path:
    opened = open_sources([slide]).images[0].open()
    size = {"value": MPP, "unit": "µm"}
    metadata = {
        "name": slide.name, "width": opened.width, "height": opened.height, "sizeZ": 1, "sizeT": 1,
        "channelType": "DEFAULT", "isRGB": True, "pixelType": "UINT8",
        "levels": [{"downsample": 1.0, "width": opened.width, "height": opened.height}],
        "channels": [{"name": name, "color": -1} for name in ("Red", "Green", "Blue")],
        "pixelCalibration": {"pixelWidth": size, "pixelHeight": size, "zSpacing": {"value": 1, "unit": "z-slice"}},
    }  # fmt: skip
    builder = {"builderType": "uri", "providerClassName": BIO_FORMATS, "uri": slide.as_uri(), "args": []}
    entry = {"serverBuilder": builder | {"metadata": metadata}, "entryID": 1, "imageName": slide.name, "metadata": {}}
    path = folder / "project.qpproj"
    folder.mkdir(parents=True)
    times = {"createTimestamp": 0, "modifyTimestamp": 0}
    path.write_text(json.dumps({"version": "0.6.0", **times, "uri": path.as_uri(), "lastID": 1, "images": [entry]}))
    return path


def print_run(name: str, run: Run, paper: float) -> None:
    memory = f"{run.gigabytes:.2f}" + (f", and {run.java_gigabytes:.2f} for Java" if run.java_gigabytes else "")
    print(f"| {name} | {run.mm2:.1f} | {run.seconds:.1f} | {run.speed:.2f} | {run.speed / paper:.0f}× | {memory} |")


def main(work: Path, fields: Path | None = None, gigapixels: float = 1.0, build_only: bool = False) -> None:
    """FIELDS is the pdac7 folder; without it the tissue is simulated. Slides are kept in WORK for the next run."""
    source = "real" if fields else "simulated"
    large, small = (work.absolute() / f"{source}-{size:g}.tif" for size in (gigapixels, gigapixels / 10))
    for path, size in ((large, gigapixels), (small, gigapixels / 10)):
        if not path.exists():
            write_mosaic(path, tissue_fields(fields), size)
    if build_only:
        return
    with tempfile.TemporaryDirectory(dir=work) as folder:
        targets = measure(large, small, Path(folder).absolute())
        if fields and best_device().type == "cuda":
            training = timed_command(0, "train", fields / "train", "--mpp", MPP, "--out", Path(folder) / "model")
            print(f"train: {training.seconds:.1f} s")
            targets[f"training in under {MOST_GPU_TRAINING_SECONDS} s"] = training.seconds < MOST_GPU_TRAINING_SECONDS
    for target, is_met in targets.items():
        print(f"{'Met' if is_met else 'MISSED'}: {target}")
    sys.exit(not all(targets.values()))


def measure(large: Path, small: Path, out: Path) -> dict[str, bool]:
    print(f"{platform.machine()}, {torch.get_num_threads()} cores, device {best_device()}, torch {torch.__version__}")
    large_mm2, small_mm2, paper = tissue_mm2(large), tissue_mm2(small), paper_speed()
    tenth = timed_command(small_mm2, "annotate", small, "--out", out)
    whole = timed_command(large_mm2, "annotate", large, "--out", out)
    paper = max(paper, paper_speed())
    cells = sum(1 for _ in read_encoded(out / f"{large.stem}.geojson"))
    print(f"The paper's network, forward pass only: {paper:.4f} mm²/s. The large slide has {cells:,} cells.\n")
    print("| Command | Tissue, mm² | Seconds | mm²/s | Against the paper | Peak GB |\n|---|---|---|---|---|---|")
    print_run("`annotate --out`, a tenth of the size", tenth, paper)
    print_run("`annotate --out`", whole, paper)
    targets = {
        f"{LEAST_SPEED_UP}× the paper's network": whole.speed >= LEAST_SPEED_UP * paper,
        f"under {MOST_GIGABYTES:g} GB": whole.gigabytes < MOST_GIGABYTES,
        "memory within 20% of that at a tenth of the size": whole.gigabytes <= MOST_MEMORY_GROWTH * tenth.gigabytes,
        "time grows no faster than the tissue": whole.speed * MOST_TIME_GROWTH >= tenth.speed,
    }
    if best_device().type == "cuda":
        targets[f"{LEAST_GPU_MM2_PER_SECOND} mm²/s on the GPU"] = whole.speed >= LEAST_GPU_MM2_PER_SECOND
    if java.find_qupath():
        project = new_project(out / "project", large)
        print_run("`annotate project.qpproj`", timed_command(large_mm2, "annotate", project), paper)
        counted = subprocess.run([sys.executable, "-c", COUNT_IN_QUPATH, project], capture_output=True, text=True)
        targets["QuPath reopens the project with every cell"] = str(cells) in counted.stdout.split()
    else:
        print("| `annotate project.qpproj`: not run, as QuPath was not found | | | | | |")
    print_run("`unmix --out`, a tenth of the size", timed_command(small_mm2, "unmix", small, "--out", out), paper)
    print("\n| Stage | Share of CPU time |\n|---|---|")
    for stage, share in stage_shares(large, out / "stages").items():
        print(f"| {stage} | {share:.0%} |")
    print()
    return targets


if __name__ == "__main__":
    typer.run(main)
