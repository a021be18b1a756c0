"""Time `mihc report` on a simulated project of 60 slides, one of them very large.

    python benchmarks/report.py [--images 60] [--cells 100000] [--largest 1000000] [--keep DIR]

With QuPath installed the cells are imported into the project first, which is the slower case for the report.
Needs Linux or macOS.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import shapely
import tifffile
import typer

from mihc_cli.networks.cell_net import MPP
from mihc_cli.networks.model import Model, load_model
from mihc_cli.objects.cells import AREA, CONFIDENCE, Cells, positive
from mihc_cli.qupath import java
from mihc_cli.qupath.project import open_project
from mihc_cli.qupath.results import deliver
from mihc_cli.training.scanner import scan
from mihc_cli.training.simulator import simulate_tissue
from mihc_cli.workflows.models import shipped_models

CELLS_PER_MM2 = 4000
TISSUE_SHARE = 0.55
TILE, DOWNSAMPLES = 256, (1, 4, 16)
GRID = 32  # pixels of the slide in one of its layout
DISTINCT = 3  # ordinary slides; the others are links to these


def noise(side: int, scale: float, rng: np.random.Generator) -> np.ndarray:
    knots = rng.normal(size=(int(side / scale) + 2,) * 2).astype(np.float32)
    return cv2.resize(knots, (side, side), interpolation=cv2.INTER_CUBIC)


def layout(cells: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return ragged tissue with holes, and tumour nests of about 200 µm, which make a long border."""
    side = int(np.sqrt(cells / CELLS_PER_MM2 / TISSUE_SHARE) * 1000 / MPP / GRID)
    height = 0.06 * noise(side, side / 6, rng) + 0.02 * noise(side, 10, rng)
    height -= np.hypot(*np.indices((side, side)) / side - 0.5)
    tissue = height > np.quantile(height, 1 - TISSUE_SHARE)
    return tissue, tissue & (noise(side, side / 4, rng) + noise(side, 12, rng) > 0.6)


def write_slide(path: Path, tissue: np.ndarray, model: Model, rng: np.random.Generator) -> None:
    """The pixels repeat one simulated field, and do not match the cells."""
    panel = model.panel
    field = scan(simulate_tissue(panel, TILE, rng).layers, panel.densities(), panel.background, rng)

    def tiles(downsample: int, side: int) -> Iterator[bytes]:
        small = cv2.resize(field, None, fx=1 / downsample, fy=1 / downsample, interpolation=cv2.INTER_AREA)
        texture, span = np.tile(small, (downsample, downsample, 1)), TILE * downsample // GRID
        padded, encoded = np.pad(tissue, (0, span)), {}
        for row, column in product(range(-(-side // TILE)), repeat=2):
            mask = padded[row * span :, column * span :][:span, :span]
            if (key := mask.tobytes()) not in encoded:
                shown = mask.repeat(TILE // span, 0).repeat(TILE // span, 1)[..., None]
                encoded[key] = imagecodecs.jpeg8_encode(np.where(shown, texture, panel.background).astype(np.uint8), 80)
            yield encoded[key]

    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for downsample in DOWNSAMPLES:
            side = len(tissue) * GRID // downsample
            size = {"resolution": (1e4 / MPP / downsample,) * 2, "resolutionunit": "centimeter"}
            storage = {
                "tile": (TILE, TILE),
                "compression": "jpeg",
                "subfiletype": int(downsample > 1),
                "metadata": None,
            }
            tiff.write(tiles(downsample, side), shape=(side, side, 3), dtype=np.uint8, **size, **storage)


def make_cells(
    count: int, tissue: np.ndarray, tumor: np.ndarray, model: Model, rng: np.random.Generator
) -> Iterator[Cells]:
    """Like `annotate`'s: in the order of tiles, with 20 vertices and every measurement."""
    places = np.argwhere(tissue)[rng.integers(tissue.sum(), size=count)]
    places = places[np.lexsort((places[:, 1], places[:, 0], places[:, 1] // 32, places[:, 0] // 32))]
    angles = np.linspace(0, 2 * np.pi, 20, endpoint=False)
    shares = rng.dirichlet([4, 3, 3, 4, 1, 0.01, 16])
    for chunk in np.array_split(places, count // 10_000 + 1):
        size = len(chunk)
        in_nest = tumor[*chunk.T] & (rng.random(size) < 0.85)
        class_index = np.where(in_nest, 5, rng.choice(len(shares), size, p=shares))
        spokes = rng.uniform(7, 9, (size, 20, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
        outlines = shapely.polygons(((chunk[:, ::-1] + rng.random((size, 2))) * GRID)[:, None] + spokes)
        measurements = {CONFIDENCE: rng.random(size), AREA: shapely.area(outlines) * MPP**2}
        measurements |= {f"{dye.name}: Mean": rng.random(size) for dye in model.panel.dyes}
        for place, stain in enumerate(model.panel.stains):
            measurements[positive(stain.name)] = (class_index == place) | (rng.random(size) < 0.02)
        yield Cells(model.classes, outlines, class_index, measurements)


def make_project(folder: Path, counts: list[int]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    slides = [folder / f"slide-{number:02}.tif" for number in range(1, len(counts) + 1)]
    builder = {
        "builderType": "uri",
        "providerClassName": "qupath.imagej.images.servers.ImageJServerBuilder",
        "args": [],
    }
    images = [
        {"serverBuilder": builder | {"uri": path.as_uri()}, "entryID": number, "imageName": path.name}
        | {"metadata": {"Patient": f"P{number:03}", "Arm": "AB"[number % 2]}}
        for number, path in enumerate(slides, 1)
    ]
    stored = {"version": "0.5.1", "createTimestamp": 0, "modifyTimestamp": 0, "lastID": len(counts), "images": images}
    (folder / "project.qpproj").write_text(json.dumps({**stored, "uri": (folder / "project.qpproj").as_uri()}))
    project, model = open_project(folder), load_model(shipped_models()["pdac7"])
    for number, (entry, slide, count) in enumerate(zip(project.entries, slides, counts, strict=True)):
        if number < DISTINCT or count != counts[0]:
            rng = np.random.default_rng(number)
            tissue, tumor = layout(count, rng)
            write_slide(slide, tissue, model, rng)
            provenance = {"model": model.fingerprint, "panel": model.panel.name}
            deliver(project, entry, make_cells(count, tissue, tumor, model, rng), area=None, provenance=provenance)
            continue
        twin = project.entries[number % DISTINCT]
        pairs = [(slides[number % DISTINCT], slide), (twin.data_path, entry.data_path)]
        for original, link in [*pairs, (twin.results_folder / "cells.geojson", entry.results_folder / "cells.geojson")]:
            if original.exists():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.hardlink_to(original)
    java.stop()


def main(images: int = 60, cells: int = 100_000, largest: int = 1_000_000, keep: Path | None = None) -> None:
    """With --keep the project is made in that folder, or taken from it."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = (keep or Path(temporary)).absolute()
        if not (folder / "project.qpproj").exists():
            make_project(folder, [cells] * (images - 1) + [largest])
        command, start = [Path(sys.executable).with_name("mihc"), "report", folder, "--json"], time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            printed = json.load(process.stdout)
            usage = os.wait4(process.pid, 0)[2]
        wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
        millions = sum(row["cells"] for row in printed["samples"]) / 1e6
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
        page = Path(printed["page"]).stat().st_size / 1e6
        imported = sum(image["corrections"] is not None for image in printed["images"])
    print("| Images | Imported | Million cells | Wall, s | CPU, s | CPU s a million | Peak memory, GB | Page, MB |")
    print("|---" * 8 + "|")
    figures = f"{millions:.2f} | {wall:.0f} | {cpu:.0f} | {cpu / millions:.1f} | {peak:.2f} | {page:.0f}"
    print(f"| {len(printed['images'])} | {imported} | {figures} |")


if __name__ == "__main__":
    typer.run(main)
