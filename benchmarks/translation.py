"""What `mihc translate` achieves, over three seeds.

    python benchmarks/translation.py WORK_FOLDER [--pairs FOLDER] [--only membranes|pairs|dots|slides]

FOLDER holds `ihc/NAME.png` and `if/NAME.ome.tif`, co-registered. Finished runs are kept in WORK_FOLDER, so it
resumes. It prints Markdown, and exits with 1 if a target is missed.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args
from unittest import mock

import cv2
import numpy as np
import psutil
import shapely
import tifffile
import typer
from mosaic import FIELD_HEIGHT, FIELD_WIDTH, write_mosaic
from mosaic import MPP as MOSAIC_MPP

from mihc_cli.analysis.scores import Tally, score
from mihc_cli.inference.detector import Detector
from mihc_cli.inference.spot import cells_near
from mihc_cli.objects.geojson import write_objects
from mihc_cli.objects.labels import REGION, Labels
from mihc_cli.objects.path_object import PathObject
from mihc_cli.training import fit
from mihc_cli.translation.domains import NUCLEAR, deconvolved
from mihc_cli.translation.recipe import MPP, PRESETS, Guidance, Recipe
from mihc_cli.translation.simulated import CHANNELS, Pair, simulate_pair
from mihc_cli.translation.tiles import networks_view
from mihc_cli.workflows.sources import SYNTHETIC_IHC, open_sources
from mihc_cli.workflows.train import train
from mihc_cli.workflows.translate import translate
from mihc_cli.workflows.translate_sources import FluorescenceImage
from mihc_cli.workflows.translate_train import train_translation

SEEDS = (1, 2, 3)  # each is also a simulated lab, with its own dyes and scanner
SIZE, IHC_FIELDS, IF_FIELDS, TEST_FIELDS = 256, range(12), range(12, 24), range(24, 36)
CLEAR, ABSENT = 0.25, 0.05  # true signal
PAIRS_MPP = 0.25
CELL_STEPS = 200
SLIDE_MM2 = {"small": 6, "large": 60}
MARKER_ONLY = "stain-isolation, of the marker only"
Figures = dict[str, float]


def kept(path: Path, measure: Callable[[Path], Figures]) -> Figures:
    """Run `measure` in the folder `path`, unless it has finished there."""
    if not (result := path / "figures.json").exists():
        path.mkdir(parents=True, exist_ok=True)
        result.write_text(json.dumps(measure(path)))
        print(path.name, result.read_text(), file=sys.stderr, flush=True)
    return json.loads(result.read_text())


def print_table(heading: str, rows: dict[str, list[Figures]], digits: int = 3) -> dict[str, Figures]:
    """Print the mean and range over the runs of each row, and return the means."""
    columns = list(dict.fromkeys(column for runs in rows.values() for column in runs[0]))
    print(f"\n| {heading} | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    means: dict[str, Figures] = {}
    for name, runs in rows.items():
        values = {column: [run[column] for run in runs] for column in runs[0]}
        means[name] = {column: float(np.mean(each)) for column, each in values.items()}
        cells = {
            column: f"{np.mean(each):.{digits}f}"
            + f" ({min(each):.{digits}f}–{max(each):.{digits}f})" * (len(each) > 1)
            for column, each in values.items()
        }
        print(f"| {name} | {' | '.join(cells.get(column, '') for column in columns)} |")
    return means


def correlation(made: np.ndarray, real: np.ndarray) -> float:
    return float(np.corrcoef(made.ravel(), real.ravel())[0, 1]) if made.std() else 0.0


def write_lab(folder: Path, pattern: str, lab: int) -> list[Pair]:
    """Write unpaired fields to train on and pairs to test on, and return the last."""
    for field in IHC_FIELDS:
        simulate_pair(pattern, SIZE, lab, field).write_ihc(folder / "ihc" / f"{field}.ome.tif")
    for field in IF_FIELDS:
        pair = simulate_pair(pattern, SIZE, lab, field)
        write_objects(
            pair.write_fluorescence(folder / "if" / f"{field}.ome.tif").with_name(f"{field}.geojson"), dots(pair)
        )
    pairs = [simulate_pair(pattern, SIZE, lab, field) for field in TEST_FIELDS]
    for field, pair in zip(TEST_FIELDS, pairs, strict=True):
        pair.write_ihc(folder / "test-ihc" / f"{field}.ome.tif")
        pair.write_fluorescence(folder / "test-if" / f"{field}.ome.tif")
    return pairs


def dots(pair: Pair) -> list[PathObject]:
    centres, stain = pair.tissue.centres, pair.tissue.stain_index
    points = [
        PathObject(shapely.multipoints(centres[stain == index]), class_name=name)
        for index, name in enumerate(["Positive", "Negative"])
        if (stain == index).any()
    ]
    return [PathObject(shapely.box(0, 0, SIZE, SIZE), class_name=REGION), *points]


def trained(ihc: Iterable[Path], fluorescence: Iterable[Path], marker: str, folder: Path, recipe: Recipe, mpp=None):
    """Return the model's path and the CPU seconds that it took."""
    start, out = time.process_time(), folder / "model.safetensors"
    train_translation([*ihc], [*fluorescence], nuclear="DAPI", marker=marker, out=out, mpp=mpp, recipe=recipe)
    return out, time.process_time() - start


def false_dapi(guidance: str, seed: int, folder: Path) -> Figures:
    """Membrane is where the marker is clear and no nucleus is near. DAPI there is a share of that in real nuclei."""
    pairs = write_lab(folder, "membrane", seed)
    presets = {"compact": replace(PRESETS["compact"], guides_nuclei=False)} if guidance == MARKER_ONLY else {}
    with mock.patch.dict(PRESETS, presets):
        recipe = Recipe(guidance=guidance.partition(",")[0], seed=seed)
        model, seconds = trained([folder / "ihc"], [folder / "if"], CHANNELS[1], folder, recipe)
    made = np.stack([tifffile.imread(each.path) for each in translate([folder / "test-ihc"], model=model).done]) / 255
    slides = (FluorescenceImage.of(image, *CHANNELS).open() for image in open_sources([folder / "test-if"]).images)
    real = np.stack([networks_view(slide, slide.extent(1), 1)[..., NUCLEAR] for slide in slides])
    truth = np.stack([pair.signal for pair in pairs])
    near_nucleus = np.stack([cv2.dilate(field, np.ones((3, 3))) for field in truth[:, 0]]) > ABSENT
    membrane, nuclei = (truth[:, 1] > CLEAR) & ~near_nucleus, truth[:, 0] > CLEAR
    return {
        "False DAPI": made[:, 0][membrane].mean() / real[nuclei].mean(),
        "DAPI in nuclei": made[:, 0][nuclei].mean() / real[nuclei].mean(),
        "DAPI r": np.mean(list(map(correlation, made[:, 0], truth[:, 0]))),
        "Marker r": np.mean(list(map(correlation, made[:, 1], truth[:, 1]))),
        "CPU minutes": seconds / 60,
    }


def membranes(work: Path) -> dict[str, bool]:
    rows = {
        guidance: [kept(work / f"membranes {guidance} {seed}", partial(false_dapi, guidance, seed)) for seed in SEEDS]
        for guidance in (*get_args(Guidance), MARKER_ONLY)
    }
    means = print_table("Guidance", rows)
    ratio = means["stain-isolation"]["False DAPI"] / means["none"]["False DAPI"]
    return {f"stain isolation has at most half the unguided false DAPI: {ratio:.2f}": ratio <= 0.5}


def against_real(data: Path, field: str, nuclear: np.ndarray, marker: np.ndarray) -> Figures:
    """Correlate with the real channels, averaged down to the model's pixel size."""
    real = [
        cv2.resize(plane.astype(np.float32), nuclear.shape[::-1], interpolation=cv2.INTER_AREA)
        for plane in tifffile.imread(data / "if" / f"{field}.ome.tif")
    ]
    return {f"DAPI, {field}": correlation(nuclear, real[0]), f"Ki-67, {field}": correlation(marker, real[1])}


def held_out(data: Path, field: str, recipe: Recipe, folder: Path) -> Figures:
    others = [path.stem for path in (data / "ihc").glob("*.png") if path.stem != field]
    ihc, fluorescence = (data / "ihc" / f"{n}.png" for n in others), (data / "if" / f"{n}.ome.tif" for n in others)
    model, _ = trained(ihc, fluorescence, "Ki67", folder, recipe, PAIRS_MPP)
    [made] = translate([data / "ihc" / f"{field}.png"], model=model, mpp=PAIRS_MPP, out=folder).done
    return against_real(data, field, *tifffile.imread(made.path))


def real_pairs(work: Path, data: Path) -> dict[str, bool]:
    fields, plain = sorted(path.stem for path in (data / "ihc").glob("*.png")), {}
    for field in fields:
        slide, downsample = open_sources([data / "ihc" / f"{field}.png"]).images[0].open(), MPP / PAIRS_MPP
        amounts = deconvolved(networks_view(slide, slide.extent(downsample), downsample))
        plain |= against_real(data, field, *(amount.clip(0) for amount in amounts))
    rows = {"H-DAB deconvolution": [plain], "stain-isolation": [{} for _ in SEEDS], "none": [{} for _ in SEEDS]}
    for guidance, (number, seed), field in product(("stain-isolation", "none"), enumerate(SEEDS), fields):
        measure = partial(held_out, data, field, Recipe(guidance=guidance, seed=seed))
        rows[guidance][number] |= kept(work / f"pairs {guidance} {field} {seed}", measure)
    for run, channel in product((run for runs in rows.values() for run in runs), ("DAPI", "Ki-67")):
        run[channel] = np.mean([run[f"{channel}, {field}"] for field in fields])
    means = print_table("Correlation", rows)
    default = means.pop("stain-isolation")
    return {
        "the default beats both on DAPI": all(default["DAPI"] > other["DAPI"] for other in means.values()),
        "the default is no worse on Ki-67": all(default["Ki-67"] >= other["Ki-67"] for other in means.values()),
    }


def cell_f1(is_carried: bool, seed: int, folder: Path) -> Figures:
    """Train from random weights and the dots alone: the shipped model has seen this simulator's IHC."""
    pairs = write_lab(folder, "nuclear", seed)
    if is_carried:
        model, _ = trained([folder / "ihc"], [folder / "if"], CHANNELS[1], folder, Recipe(seed=seed))
        translate([folder / "if"], model=model, out=folder / "dotted")
    else:
        for field in IF_FIELDS:
            pair = simulate_pair("nuclear", SIZE, seed, field)
            # Named as a translation, so that training treats both alike.
            pair.write_ihc(folder / "dotted" / f"{field}{SYNTHETIC_IHC}")
            write_objects(folder / "dotted" / f"{field}.synthetic-ihc.geojson", dots(pair))
    recipe = fit.Recipe(CELL_STEPS, seed, simulated=False)
    result = train([folder / "dotted"], panel="h-dab", out=folder / "cells.safetensors", recipe=recipe)
    detector, totals = Detector(result.model), {"Positive": Tally(), "Negative": Tally()}
    for image, pair in zip(open_sources([folder / "test-ihc"]).images, pairs, strict=True):
        found = cells_near(detector, image.open(), MPP, (0, 0, SIZE - 1, SIZE - 1)).centroids_by_class()
        labels = Labels.of(dots(pair))
        for name, tally in score({name: found[name] for name in totals}, labels, labels.regions[0], MPP).items():
            totals[name] += tally
    print(f"{sum(result.dots.values()):,} dots", file=sys.stderr)
    return {"Cell F1": sum(totals.values(), Tally()).f1, **{name: tally.f1 for name, tally in totals.items()}}


def carried_dots(work: Path) -> dict[str, bool]:
    rows = {
        name: [kept(work / f"dots {name} {seed}", partial(cell_f1, name == "translated", seed)) for seed in SEEDS]
        for name in ("translated", "true IHC")
    }
    print_table("Dots on", rows)
    return {}


def write_fluorescence_mosaic(path: Path, fields: list[np.ndarray], tiles: int) -> None:
    """Write 16-bit channels at the model's pixel size, `tiles` fields a side, with no pyramid."""
    layout = np.random.default_rng(0).integers(len(fields), size=tiles * tiles)
    metadata = {"axes": "CYX", "Channel": {"Name": list(CHANNELS)}, "PhysicalSizeX": MPP, "PhysicalSizeY": MPP}
    planes = (fields[index][channel] for channel in range(2) for index in layout)
    shape = (2, tiles * SIZE, tiles * SIZE)
    tifffile.imwrite(path, planes, shape=shape, dtype=np.uint16, tile=(SIZE, SIZE), ome=True, metadata=metadata)


def cost_of(*arguments: object) -> tuple[float, int]:
    """Return a command's CPU seconds and peak bytes. Memory is sampled, as the kernel's peak includes our own."""
    before, peak = os.times(), 0
    process = psutil.Popen([Path(sys.executable).with_name("mihc"), *map(str, arguments)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        time.sleep(0.05)
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, process.memory_info().rss)
    if process.returncode:
        sys.exit("mihc failed")
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system, peak


def applied(model: Path, to: str, mm2: float, _: Path) -> Figures:
    """Measure the whole command on a slide that is tissue throughout."""
    pairs = [simulate_pair("nuclear", SIZE, SEEDS[0], field) for field in range(4)]
    with TemporaryDirectory(dir=model.parent) as folder:
        slide = Path(folder) / "slide.tif"
        if to == "if":
            fields = [cv2.resize(np.tile(pair.ihc, (4, 4, 1)), (FIELD_WIDTH,) * 2)[:FIELD_HEIGHT] for pair in pairs]
            write_mosaic(slide, fields, mm2 / MOSAIC_MPP**2 / 1000)
        else:
            write_fluorescence_mosaic(slide, [pair.counts for pair in pairs], round(mm2**0.5 * 1000 / MPP / SIZE))
        seconds, peak = cost_of("translate", "apply", slide, "--model", model, "--out", folder)
        with tifffile.TiffFile(next(Path(folder).glob("*.synthetic-*"))) as tiff:
            area = tiff.pages.first.imagewidth * tiff.pages.first.imagelength * MPP**2 / 1e6
    return {"mm²": area, "CPU seconds": seconds, "mm² a CPU second": area / seconds, "Peak GB": peak / 1e9}


def slides(work: Path) -> dict[str, bool]:
    lab = work / f"dots translated {SEEDS[0]}"
    kept(lab, partial(cell_f1, True, SEEDS[0]))
    rows = {
        f"to {to}, {size}": [kept(work / f"slides {to} {size}", partial(applied, lab / "model.safetensors", to, mm2))]
        for to, (size, mm2) in product(("if", "ihc"), SLIDE_MM2.items())
    }
    peaks = {name: figures["Peak GB"] for name, figures in print_table("`apply`", rows, 2).items()}
    is_bounded = all(peaks[f"to {to}, large"] <= 1.2 * peaks[f"to {to}, small"] for to in ("if", "ihc"))
    return {"memory within 20% of that at a tenth of the size": is_bounded}


def main(work: Path, pairs: Path | None = None, only: str | None = None) -> None:
    parts = {"membranes": membranes, "pairs": partial(real_pairs, data=pairs), "dots": carried_dots, "slides": slides}
    targets: dict[str, bool] = {}
    for name in [only] if only else parts:
        if name == "pairs" and not pairs:
            print("\nThe real pairs were not run, as --pairs was not given.")
        else:
            targets |= parts[name](work.absolute())
    print()
    for target, is_met in targets.items():
        print(f"{'Met' if is_met else 'MISSED'}: {target}")
    sys.exit(not all(targets.values()))


if __name__ == "__main__":
    typer.run(main)
