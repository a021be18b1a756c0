"""Time writing cells into a QuPath project against a plain paquo loop, then reading the dots beside them.

    python benchmarks/write_cells.py [--cells 1000000]

Needs QuPath, as paquo finds it, and Linux or macOS. Each stage is a fresh process, and includes starting Java.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path

import numpy as np
import shapely
import typer
from PIL import Image

from mihc_cli.objects.cells import CellClass, Cells
from mihc_cli.objects.path_object import PathObject
from mihc_cli.qupath import java
from mihc_cli.qupath.project import open_project
from mihc_cli.qupath.results import add_drafts, deliver

CLASSES = tuple(CellClass(f"Class {number}", (30 * number, 0, 0)) for number in range(8))
CHUNK = 10_000
SPACING = 40


def make_project(folder: Path) -> None:
    """One image with a region of dots. Only its objects are timed, so the picture can be small."""
    folder.mkdir()
    Image.new("RGB", (64, 64), "white").save(folder / "slide.png")
    builder = {
        "builderType": "uri",
        "providerClassName": "qupath.imagej.images.servers.ImageJServerBuilder",
        "uri": (folder / "slide.png").as_uri(),
        "args": [],
    }
    entry = {"serverBuilder": builder, "entryID": 1, "imageName": "slide.png", "metadata": {}}
    stored = {"version": "0.5.1", "createTimestamp": 0, "modifyTimestamp": 0, "lastID": 1, "images": [entry]}
    (folder / "project.qpproj").write_text(json.dumps({**stored, "uri": (folder / "project.qpproj").as_uri()}))
    region = PathObject(shapely.box(0, 0, 20_000, 20_000), class_name="Region*", id=str(uuid.uuid4()))
    dots = PathObject(shapely.MultiPoint([(5, 5), (9, 9)]), class_name="CD3", metadata={"mihc.draft": str(region.id)})
    project = open_project(folder)
    add_drafts(project, project.entries[0], [region, dots])


def make_cells(count: int) -> list[Cells]:
    """Outlines of 16 vertices, with 8 measurements."""
    rng = np.random.default_rng(0)
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    chunks = []
    for start in range(0, count, CHUNK):
        serial = np.arange(start, min(start + CHUNK, count))
        centres = SPACING * (np.column_stack([serial % 1000, serial // 1000]) + 0.5)
        spokes = rng.uniform(10, 16, (len(serial), 16, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
        measurements = {f"Measurement {number}": rng.random(len(serial)) for number in range(8)}
        chunks.append(Cells(CLASSES, shapely.polygons(centres[:, None] + spokes), serial % 8, measurements))
    return chunks


def paquo_loop(folder: Path, chunks: list[Cells]) -> str:
    from paquo.classes import QuPathPathClass
    from paquo.projects import QuPathProject

    with QuPathProject(folder / "project.qpproj", mode="r+") as project:
        hierarchy = project.images[0].hierarchy
        classes = [QuPathPathClass(each.name, color=each.color) for each in CLASSES]
        start = time.perf_counter()
        for cells in chunks:
            table = np.column_stack(list(cells.measurements.values())).tolist()
            for outline, index, values in zip(cells.outlines, cells.class_index, table, strict=True):
                hierarchy.add_detection(outline, classes[index], dict(zip(cells.measurements, values, strict=True)))
        looping = time.perf_counter() - start
    return f"{looping:.1f} s of it in the loop"


def mihc_write(folder: Path, chunks: list[Cells]) -> str:
    project = open_project(folder)
    return ", ".join(deliver(project, project.entries[0], chunks, area=None, provenance={}).remarks)


def read_dots(folder: Path, _chunks: list[Cells]) -> str:
    entry = open_project(folder).entries[0]
    return f"{len(entry.annotations())} annotations from {entry.data_path.stat().st_size / 1e6:.0f} MB"


STAGES: dict[str, tuple[Callable[[Path, list[Cells]], str], str]] = {
    "paquo add_detection and save": (paquo_loop, "paquo"),
    "mihc: store, merge, save, verify": (mihc_write, "mihc"),
    "mihc again, replacing them all": (mihc_write, "mihc"),
    "reading the dots, with QuPath": (read_dots, "mihc"),
    "reading the dots, without QuPath": (read_dots, "mihc"),
}


def cpu_seconds() -> float:
    return sum(os.times()[:4])


def run_stage(name: str, folder: Path, count: int) -> None:
    function, project = STAGES[name]
    chunks = [] if function is read_dots else make_cells(count)
    wall, cpu = time.perf_counter(), cpu_seconds()
    note = function(folder / project, chunks)
    java.stop()
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    gigabytes = peak / (1e9 if sys.platform == "darwin" else 1e6)
    print(json.dumps([time.perf_counter() - wall, cpu_seconds() - cpu, gigabytes, note]))


def main(cells: int = 1_000_000, stage: str = "", folder: Path = Path()) -> None:
    if stage:
        run_stage(stage, folder, cells)
        return
    if not java.find_qupath():
        sys.exit("QuPath was not found: set PAQUO_QUPATH_DIR.")
    with tempfile.TemporaryDirectory() as temporary:
        for name in ("paquo", "mihc"):
            make_project(Path(temporary) / name)
        print(f"{cells:,} cells, QuPath {java.call('version')}")
        java.stop()
        baseline = None
        for name in STAGES:
            command = [sys.executable, __file__, f"--cells={cells}", f"--stage={name}", f"--folder={temporary}"]
            environment = os.environ | ({java.QUPATH_VARIABLE: "none"} if "without" in name else {})
            output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
            wall, cpu, gigabytes, note = json.loads(output.splitlines()[-1])
            baseline = baseline or (wall, cpu)
            ratios = f"{wall / baseline[0]:.2f}× wall, {cpu / baseline[1]:.2f}× CPU"
            print(f"{name:34}{wall:6.1f} s wall{cpu:7.1f} s CPU{gigabytes:5.1f} GB  {ratios}  ({note})", flush=True)


if __name__ == "__main__":
    typer.run(main)
