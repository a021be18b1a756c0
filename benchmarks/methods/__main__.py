"""Every method on pdac7/test, learning curves, the paper's ablations, the label-share curve and concentration maps.

    OMP_NUM_THREADS=1 python benchmarks/methods DATA_FOLDER WORK_FOLDER [--row NAME]... [--ablations]

DATA_FOLDER holds `pdac7` and `h-dab`, as docs/accuracy.md describes. Finished rows in WORK_FOLDER are not repeated.
It prints the tables of docs/methods.md, and writes its picture to WORK_FOLDER/curves.png.
"""

import json
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import typer
from concentrations import map_scores
from forest import Forest
from page import plot_curves, print_tables
from runs import ABLATIONS, MPP, PANEL, ROWS, Run, trained, training_sources

from mihc_cli.analysis.evaluation import Evaluation
from mihc_cli.inference.detectors import detector_for
from mihc_cli.inference.unmixer import Unmixer
from mihc_cli.methods import Method
from mihc_cli.networks.model import load_any_model
from mihc_cli.progress import SILENT
from mihc_cli.training.calibration import calibrated
from mihc_cli.workflows.models import shipped_models
from mihc_cli.workflows.region_scores import region_scores
from mihc_cli.workflows.sources import open_sources
from mihc_cli.workflows.training_set import open_training_set, training_images

WITH_MAPS = ("default", "pseudo-inverse", "lasso", "inverse-table", "semi-unmix-ae")
TIMED_SIDE = 256


@cache
def test_images(data: Path) -> list:
    return list(training_images(open_sources([data / "pdac7/test"], MPP), True, SILENT))


def scored(detector: Unmixer, data: Path, pictures: Path) -> dict:
    names = sorted({name for _, image in test_images(data) for name in image.labels.dots})
    return Evaluation(list(region_scores(detector, test_images(data), names, pictures, SILENT))).figures()


def speed(detector: Unmixer, data: Path) -> float:
    """Return mm² per CPU second, from pixels in memory to outlined cells."""
    image = test_images(data)[0][1]
    side = TIMED_SIDE if detector.model.info.method.networks else 2 * TIMED_SIDE
    tile, mpp, seconds = image.read(0, 0, side), image.mpp * image.downsample, []
    for _ in range(2):
        began = time.process_time()
        detector.cells(detector.maps(tile[None], image.slide.white)[0], (0, 0, side, side), mpp)
        seconds.append(time.process_time() - began)
    return (side * mpp / 1000) ** 2 / min(seconds)


def measure(name: str, run: Run, data: Path, work: Path) -> dict:
    folder = trained(name, run, data, work)
    model, seconds = load_any_model(folder / "model.safetensors"), json.loads((folder / "seconds.json").read_text())
    detector = detector_for(model)
    result = scored(detector, data, folder / "overlays") | {"seconds": seconds["all"], "speed": speed(detector, data)}
    if name in WITH_MAPS:
        result |= map_scores(detector, model.panel, data / "h-dab")
    if name in run.method.networks:
        # Earlier weights take the thresholds fitted at the end.
        *earlier, (_, last) = seconds["steps"].items()
        stages = [(spent, load_any_model(folder / f"{step}.safetensors").network) for step, spent in earlier[::2]]
        result["curve"] = [
            (spent, scored(detector_for(replace(model, network=network)), data, folder / "earlier")["mean"])
            for spent, network in stages
        ] + [(last, result["mean"])]
    return result


def measure_forest(data: Path, folder: Path) -> dict:
    began = time.process_time()
    examples = open_training_set(training_sources(data, folder, Run(Method.UNET)), PANEL, True, MPP, None, None, SILENT)
    forest = Forest(examples)
    forest.model = calibrated(forest, examples.regions, SILENT)
    seconds = time.process_time() - began
    return scored(forest, data, folder / "overlays") | {"seconds": seconds, "speed": speed(forest, data)}


def measure_shipped_maps(name: str | None, data: Path) -> dict:
    model = load_any_model(shipped_models()[name or PANEL])
    return map_scores(detector_for(model) if name else None, model.panel, data / "h-dab")


def main(data: Path, work: Path, row: list[str] | None = None, ablations: bool = False) -> None:
    runs = ROWS | (ABLATIONS if ablations or row else {})
    jobs = {name: lambda name=name: measure(name, runs[name], data, work) for name in runs} | {
        "forest": lambda: measure_forest(data, work / "forest"),
        "shipped-h-dab": lambda: measure_shipped_maps("h-dab", data),
        "empty-maps": lambda: measure_shipped_maps(None, data),
    }
    work.mkdir(parents=True, exist_ok=True)
    for name in row or jobs:
        if not (path := work / f"{name}.json").exists():
            path.write_text(json.dumps(jobs[name](), default=np.generic.item))
    results = {name: json.loads(path.read_text()) for name in jobs if (path := work / f"{name}.json").exists()}
    print_tables(results)
    plot_curves(results, work / "curves.png")


if __name__ == "__main__":
    typer.run(main)
