"""Cells and double positives on random simulated panels, from picked colours alone.

    python benchmarks/random_panels.py WORK_FOLDER [--seed N]...

For each seed: draw a panel, simulate a cohort, pick the colours from ten dots a stain, train with no labels, and score
on fresh fields. A model that is already in WORK_FOLDER is not trained again.
"""

from collections import defaultdict
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import shapely
import typer

from mihc_cli.analysis.scores import MATCH_UM, Tally, match, score
from mihc_cli.inference.co_expression import clear_pairs
from mihc_cli.networks.cell_net import MPP
from mihc_cli.networks.model import load_model
from mihc_cli.objects.cells import positive
from mihc_cli.objects.geojson import read_objects, write_objects
from mihc_cli.objects.labels import IGNORE, Labels
from mihc_cli.objects.path_object import PathObject
from mihc_cli.progress import SILENT
from mihc_cli.stains.chromogens import CHROMOGENS, GLASS
from mihc_cli.stains.optics import optical_density, transmitted
from mihc_cli.stains.panel import Panel, Stain, write_panel
from mihc_cli.stains.separability import alike_pairs
from mihc_cli.training.canvas import DOUBTFUL, Tissue
from mihc_cli.training.classes import derive_panel, dotted_classes
from mihc_cli.training.new_panel import OWN_VARIATION
from mihc_cli.training.simulated_fields import write_field
from mihc_cli.workflows.annotate import annotate
from mihc_cli.workflows.sources import open_sources
from mihc_cli.workflows.train import train
from mihc_cli.workflows.training_set import training_images

WHITE = (236, 235, 233)
DIAMETERS = {"membrane": (7, 9), "nuclear": (7, 10), "granular": (8.5, 11), "cytoplasm": (13, 17)}
PATTERN_CHANCES = (0.5, 0.2, 0.15, 0.15)
STAINS = (3, 4, 5, 6, 8)  # by seed
SIZE, COHORT, DOTS, TEST_FIELDS = 384, 12, 10, 24


def random_panel(stains: int, rng: np.random.Generator) -> Panel:
    """Common chromogens, each a little off its usual colour, in a panel that `mihc panel check` would pass."""
    while True:
        chosen = []
        for dye in (CHROMOGENS[row] for row in rng.permutation(len(CHROMOGENS))[:stains]):
            density = optical_density(dye.rgb, GLASS) * rng.lognormal(0, 0.08, 3) * rng.uniform(0.8, 1.2)
            pattern = str(rng.choice(list(DIAMETERS), p=PATTERN_CHANCES))
            rgb, diameter = transmitted(density, WHITE).tolist(), rng.uniform(*DIAMETERS[pattern])
            chosen.append(Stain(name=dye.name, rgb=rgb, pattern=pattern, cell_diameter_um=round(diameter, 1)))
        panel = Panel(name="random", background=WHITE, stains=chosen)
        if not alike_pairs(panel):
            return panel


def picked_panel(true: Panel, folder: Path, rng: np.random.Generator) -> Panel:
    """Write a cohort with a few dots on cells of one stain, and derive the panel from those."""
    paths = [folder / f"{number}.tif" for number in range(COHORT)]
    pairs = clear_pairs(true)
    tissues = [write_field(path, true, SIZE, rng.integers(2**32), False, pairs, OWN_VARIATION) for path in paths]
    fields = np.repeat(range(COHORT), [len(tissue.centres) for tissue in tissues])
    centres, first, second = (
        np.concatenate([getattr(tissue, name) for tissue in tissues])
        for name in ("centres", "stain_index", "second_stain")
    )
    dots = [[] for _ in paths]
    for index, stain in enumerate(true.stains):
        for row in rng.permutation(np.flatnonzero((first == index) & (second == index)))[:DOTS]:
            dots[fields[row]].append(PathObject(shapely.Point(centres[row]), class_name=stain.name))
    for path, objects in zip(paths, dots, strict=True):
        write_objects(path.with_suffix(".geojson"), objects)
    images = [image for _, image in training_images(open_sources([folder]), True, SILENT)]
    return derive_panel(dotted_classes(images), WHITE)


def field_tallies(cells: list[PathObject], tissue: Tissue, names: list[str]) -> dict[str, Tally]:
    """Score each stain's cells, and each pair's as `A+B`. A double positive may have the class of either stain."""
    xy = shapely.get_coordinates(shapely.centroid([cell.geometry for cell in cells]))
    classes = np.array([cell.class_name for cell in cells], str)
    calls = np.array([[cell.measurements.get(positive(name), 0) for name in names] for cell in cells], bool)
    first, second = tissue.stain_index, tissue.second_stain
    either = first.copy()
    for row, cell in zip(*match(xy, tissue.centres, MATCH_UM / MPP), strict=True):
        if second[cell] != first[cell] and classes[row] == names[second[cell]]:
            either[cell] = second[cell]
    singles = {name: (classes == name, either == n) for n, name in enumerate(names)}
    low, high = np.minimum(first, second), np.maximum(first, second)
    doubles = {
        f"{names[one]}+{names[other]}": (calls[:, one] & calls[:, other], (low == one) & (high == other))
        for one, other in combinations(range(len(names)), 2)
    }
    tallies = {}
    for kinds in (singles, doubles):
        true = {name: rows for name, (_, rows) in kinds.items()} | {IGNORE: first == DOUBTFUL}
        dots = [
            PathObject(shapely.multipoints(tissue.centres[rows]), class_name=name)
            for name, rows in true.items()
            if rows.any()
        ]
        found = {name: xy[rows] for name, (rows, _) in kinds.items()}
        tallies |= score(found, Labels.of(dots), shapely.box(0, 0, SIZE, SIZE), MPP)
    return tallies


def measure(model: Path, true: Panel, pairs: np.ndarray, variation: float, seed: int) -> dict[str, Tally]:
    totals = defaultdict(Tally)
    with TemporaryDirectory() as folder:
        paths = [Path(folder) / f"{number:02}.tif" for number in range(TEST_FIELDS)]
        tissues = [
            write_field(path, true, SIZE, 1000 * seed + n, False, pairs, variation) for n, path in enumerate(paths)
        ]
        for slide, tissue in zip(annotate([Path(folder)], model=model).done, tissues, strict=True):
            for name, tally in field_tallies(read_objects(slide.path), tissue, [s.name for s in true.stains]).items():
                totals[name] += tally
    return {name: tally for name, tally in totals.items() if tally != Tally()}


def main(work: Path, seed: list[int] | None = None, variation: float = OWN_VARIATION) -> None:
    """The test fields' double positives are of the pairs that the picked panel is said to support."""
    for number in seed or range(len(STAINS)):
        rng, folder = np.random.default_rng(number), work / str(number)
        true, model = random_panel(STAINS[number % len(STAINS)], rng), folder / "model.safetensors"
        if not model.exists():
            write_panel(picked_panel(true, folder / "cohort", rng), folder / "picked.toml")
            train([folder / "cohort"], panel=folder / "picked.toml", labels=False, out=model)
        picked = load_model(model).panel
        same = np.array([[one.name == other.name for other in picked.stains] for one in true.stains])
        pairs = same @ clear_pairs(picked) @ same.T
        tallies = measure(model, true, pairs, variation, number)
        cells = [tallies[stain.name].f1 for stain in true.stains]
        doubles = sum((tally for name, tally in tallies.items() if "+" in name), Tally())
        print(f"Seed {number}: {', '.join(f'{stain.name} {stain.pattern}' for stain in true.stains)}")
        print(f"  cell F1 {np.mean(cells):.3f}; {pairs.sum() // 2} pairs, with {doubles}, F1 {doubles.f1:.3f}")
        print("  " + ", ".join(f"{name} ({tally.dots}) {tally.f1:.2f}" for name, tally in tallies.items()), flush=True)


if __name__ == "__main__":
    typer.run(main)
