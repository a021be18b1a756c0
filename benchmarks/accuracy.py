"""Cell F1 on real tissue for each way of training, what each source of learning buys, and the edits a prefill needs.

    python benchmarks/accuracy.py DATA_FOLDER WORK_FOLDER [--row NAME]... [--seed N]...

DATA_FOLDER holds `pdac7` and `ki67`, as docs/accuracy.md describes. Finished runs in WORK_FOLDER are not repeated.
"""

import json
import shutil
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import shapely
import typer

from mihc_cli.analysis.scores import Tally, score, within
from mihc_cli.inference.detector import Detector
from mihc_cli.networks.model import load_model
from mihc_cli.objects.geojson import read_objects, write_objects
from mihc_cli.objects.labels import REGION, Labels
from mihc_cli.objects.path_object import PathObject
from mihc_cli.stains.optics import optical_density
from mihc_cli.training.fit import Recipe
from mihc_cli.workflows.annotate import annotate
from mihc_cli.workflows.models import model_path
from mihc_cli.workflows.prefill import prefill
from mihc_cli.workflows.sources import open_sources
from mihc_cli.workflows.train import train

MPP = 0.274
LEAST_DOTS = 15  # for a class to count in the mean


@dataclass(frozen=True)
class Row:
    source: str | None
    panel: str | None = None
    labels: bool = True
    without: dict = field(default_factory=dict)
    test: str = "pdac7/test"


PROJECT = "pdac7/qupath-project"
ROWS = {
    "project": Row(PROJECT),
    "two-regions": Row("two-regions", "pdac7"),
    "no-labels": Row(PROJECT, "pdac7", labels=False),
    "shipped": Row(None, "pdac7"),
    "ki67": Row("ki67/train", test="ki67/test"),
    "project-no-simulation": Row(PROJECT, without={"simulated": False}),
    "project-no-paper-losses": Row(PROJECT, without={"paper_losses": False}),
    "no-labels-no-paper-losses": Row(PROJECT, "pdac7", labels=False, without={"paper_losses": False}),
    "no-labels-no-self-training": Row(PROJECT, "pdac7", labels=False, without={"self_training": False}),
}


def with_labels(images: list[Path], folder: Path, keep) -> Path:
    """Copy images into a folder, each with the objects that `keep` makes of its labels."""
    folder.mkdir(parents=True, exist_ok=True)
    for image in images:
        shutil.copyfile(image, folder / image.name)
        write_objects(folder / f"{image.stem}.geojson", keep(read_objects(image.with_suffix(".geojson"))))
    return folder


def first_region(objects: list[PathObject]) -> list[PathObject]:
    region = next(each for each in objects if each.class_name == REGION)
    dots = [(each, within(region.geometry, shapely.get_coordinates(each.geometry))) for each in objects]
    return [region] + [
        PathObject(shapely.multipoints(xy), class_name=each.class_name)
        for each, xy in dots
        if len(xy) and not each.geometry.area
    ]


def regions_only(objects: list[PathObject]) -> list[PathObject]:
    return [each for each in objects if each.class_name == REGION]


def tallies(predicted: Path, truth: Path) -> dict[str, Tally]:
    """Score the cells, or the draft dots, in one folder against the dots in another."""
    truths = {path.name: Labels.of(read_objects(path)) for path in sorted(truth.glob("*.geojson"))}
    names = sorted({name for labels in truths.values() for name in labels.dots})
    totals = defaultdict(Tally)
    for file, labels in truths.items():
        objects = read_objects(predicted / file)
        shapes = {name: [each.geometry for each in objects if each.class_name == name] for name in names}
        found = {
            name: shapely.get_coordinates(shapely.centroid(shapely.get_parts(np.array(own, object))))
            for name, own in shapes.items()
        }
        for name, tally in score(found, labels, shapely.union_all(labels.regions), MPP).items():
            totals[name] += tally
    return totals


def colour_error(model: Path, test: Path) -> float:
    """Root mean square of the optical density that the concentration maps fail to explain."""
    detector, errors = Detector(load_model(model)), []
    for image in open_sources([test], MPP).images:
        slide = image.open()
        pixels = slide.read(0, 0, slide.width // 16 * 8, slide.height // 16 * 8, 2)
        amounts = detector.concentrations(detector.maps(pixels[None], slide.white)[0]).float().cpu().numpy()
        mixed = np.einsum("dhw,dc->hwc", amounts, detector.model.panel.densities())
        errors.append(np.mean((mixed - optical_density(pixels, slide.white)) ** 2))
    return float(np.sqrt(np.mean(errors)))


def measure(row: Row, seed: int, data: Path, folder: Path) -> dict:
    model, test, began = model_path(Path(row.panel or "")), data / row.test, time.perf_counter()
    if row.source:
        source, model = data / row.source, folder / "model.safetensors"
        if row.source == "two-regions":
            fields = [data / "pdac7/train" / name for name in ("f01.png", "f09.png")]
            source = with_labels(fields, folder / "train", first_region)
        elif row.source == PROJECT:
            source = shutil.copytree(data / "pdac7", folder / "pdac7", dirs_exist_ok=True) / "qupath-project"
        began = time.perf_counter()
        train([source], panel=row.panel, labels=row.labels, mpp=MPP, out=model, recipe=Recipe(seed=seed, **row.without))
    seconds = time.perf_counter() - began
    annotate([test], model=model, mpp=MPP, out=folder / "cells")
    undotted = with_labels(sorted(test.glob("*.png")), folder / "undotted", regions_only)
    prefill([undotted], model=model, mpp=MPP, out=folder / "drafts")
    cells, drafts = tallies(folder / "cells", test), sum(tallies(folder / "drafts", test).values(), Tally())
    return {
        "mean F1": np.mean([tally.f1 for tally in cells.values() if tally.dots >= LEAST_DOTS]),
        **{f"{name} ({tally.dots})": tally.f1 for name, tally in cells.items()},
        "edits per dot": (drafts.extra + drafts.missed) / drafts.dots,
        "colour error": colour_error(model, test),
        "training s": seconds,
    }


def main(data: Path, work: Path, row: list[str] | None = None, seed: list[int] | None = None) -> None:
    for name in row or ROWS:
        runs = []
        for number in (seed or [0, 1, 2]) if ROWS[name].source else [0]:
            result = work / f"{name}-{number}" / "result.json"
            if not result.exists():
                result.write_text(json.dumps(measure(ROWS[name], number, data, result.parent)))
            runs.append(json.loads(result.read_text()))
        means = ", ".join(f"{key} {np.mean([run[key] for run in runs]):.3f}" for key in runs[0])
        print(f"{name}: {means}; mean F1 by seed {[round(run['mean F1'], 3) for run in runs]}", flush=True)


if __name__ == "__main__":
    typer.run(main)
