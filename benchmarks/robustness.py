"""What another staining run or scanner costs, what artefacts become, and what is found where there is nothing.

    python benchmarks/robustness.py MODEL LABELLED_FOLDER [--mpp 0.274] [--part batches|artefacts|controls]...

LABELLED_FOLDER holds PNG fields with fully dotted regions, such as `pdac7/test`.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import flaws
import numpy as np
import shapely
import tifffile
import typer

from mihc_cli.analysis.scores import Tally, score
from mihc_cli.networks.cell_net import MPP
from mihc_cli.networks.model import load_model
from mihc_cli.objects.cells import UNSTAINED
from mihc_cli.objects.geojson import read_objects
from mihc_cli.objects.labels import Labels
from mihc_cli.stains.optics import optical_density, transmitted
from mihc_cli.training.canvas import COUNTERSTAIN
from mihc_cli.training.scanner import scan
from mihc_cli.training.simulator import simulate_tissue
from mihc_cli.workflows.annotate import annotate
from mihc_cli.workflows.models import model_path
from mihc_cli.workflows.sources import open_sources

LEAST_DOTS = 15  # for a class to count in the mean
BAND_UM = 100
CASTS = {"red": (1, 0, 0), "green": (0, 1, 0), "blue": (0, 0, 1), "warm": (1, 0, -1)}
Found = dict[str, np.ndarray]  # each class's centroids


@dataclass(frozen=True)
class Field:
    rgb: np.ndarray
    white: tuple
    mpp: float
    labels: Labels


def found_in(model: Path, images: list[np.ndarray], mpp: float, **options) -> list[Found]:
    with TemporaryDirectory() as folder:
        for number, rgb in enumerate(images):
            tifffile.imwrite(Path(folder) / f"{number:03}.tif", rgb)
        result = annotate([Path(folder)], model=model, mpp=mpp, **options)
        assert len(result.done) == len(images), result
        found = []
        for slide in result.done:
            cells = read_objects(slide.path)
            xy = shapely.get_coordinates(shapely.centroid([cell.geometry for cell in cells]))
            names = np.array([cell.class_name for cell in cells], str)
            found.append(defaultdict(lambda: np.empty((0, 2)), {name: xy[names == name] for name in set(names)}))
    return found


def changes() -> Iterator[tuple[str, Callable[[Field], np.ndarray]]]:
    yield "as scanned", lambda field: field.rgb
    for strength in (0.75, 1.25):
        yield f"stain ×{strength}", lambda field, by=strength: flaws.restained(field.rgb, field.white, by)
    for name, way in CASTS.items():
        for size in (0.08, -0.08):
            yield f"{name} {size:+.0%}", lambda field, by=1 + size * np.array(way): flaws.cast(field.rgb, by)  # noqa: B008
    yield "JPEG 60", lambda field: flaws.compressed(field.rgb, 60)
    yield "0.5 µm", lambda f: cv2.resize(f.rgb, None, fx=f.mpp / 0.5, fy=f.mpp / 0.5, interpolation=cv2.INTER_AREA)


def mean_f1(fields: list[Field], found: list[Found], scale: float = 1) -> str:
    names, totals = sorted({name for field in fields for name in field.labels.dots}), defaultdict(Tally)
    for field, cells in zip(fields, found, strict=True):
        placed, region = {name: cells[name] * scale for name in names}, shapely.union_all(field.labels.regions)
        for name, tally in score(placed, field.labels, region, field.mpp).items():
            totals[name] += tally
    f1 = {name: tally.f1 for name, tally in totals.items() if tally.dots >= LEAST_DOTS}
    return f"{np.mean(list(f1.values())):.3f} ({', '.join(f'{name} {value:.2f}' for name, value in f1.items())})"


def batches(model: Path, fields: list[Field]) -> None:
    for change, changed in changes():
        images = [changed(field) for field in fields]
        scale = fields[0].rgb.shape[1] / images[0].shape[1]
        print(f"{change}: cell F1 {mean_f1(fields, found_in(model, images, fields[0].mpp * scale), scale)}", flush=True)


def artefacts(model: Path, fields: list[Field]) -> None:
    rng, mpp = np.random.default_rng(0), fields[0].mpp
    depths = [flaws.band(field.rgb.shape, mpp, BAND_UM, rng) for field in fields]
    spoilers = {
        "nothing": lambda field, depth: field.rgb,
        **{f"{ink} pen": lambda f, depth, ink=ink: flaws.inked(f.rgb, f.white, depth, ink, rng) for ink in flaws.INKS},
        "fold": lambda field, depth: flaws.folded(field.rgb, field.white, depth),
        "blur of 2 µm": lambda field, depth: flaws.blurred(field.rgb, depth, 2 / mpp),
    }
    for name, spoiled in spoilers.items():
        images = [spoiled(field, depth) for field, depth in zip(fields, depths, strict=True)]
        for keep in (True, False):
            counts = Counter()
            for depth, found in zip(depths, found_in(model, images, mpp, keep_artefacts=keep), strict=True):
                for kind, xy in found.items():
                    inward = depth[tuple(xy.astype(int).T[::-1])]
                    counts["unstained in it" if kind == UNSTAINED else "stained in it"] += int((inward > 0).sum())
                    counts["over 20 µm away"] += int((inward < -20).sum())
            print(f"{name}{', --keep-artefacts' * keep}: {dict(sorted(counts.items()))}", flush=True)


def controls(model: Path, fields: list[Field]) -> None:
    rng, panel = np.random.default_rng(0), load_model(model_path(model)).panel
    y, x = np.indices((1000, 1000)) / 500 - 1
    glass = transmitted(0.05 * (x * x + y * y)[..., None] + rng.normal(0, 0.01, (1000, 1000, 3)), (238, 235, 232))
    slides = {"blank, with shading, noise and JPEG": ([glass, flaws.compressed(glass, 60)], MPP)}
    layers = [simulate_tissue(panel, 384, rng).layers for _ in range(12)]
    for tissue in layers:
        tissue[..., :COUNTERSTAIN] = 0
    for strength in (1, 2):
        images = [scan(tissue * strength, panel.densities(), panel.background, rng) for tissue in layers]
        slides[f"simulated, counterstain ×{strength}"] = images, MPP
    hue = panel.densities()[-1] / panel.densities()[-1].sum()
    totals = (optical_density(field.rgb, field.white).sum(axis=-1, keepdims=True).clip(max=2) for field in fields)
    slides["the fields, all in the counterstain's hue"] = (
        [transmitted(t * hue, (230,) * 3) for t in totals],
        fields[0].mpp,
    )
    for name, (images, mpp) in slides.items():
        counts = Counter()
        for found in found_in(model, images, mpp):
            counts.update({str(kind): len(xy) for kind, xy in found.items()})
        print(f"{name}: {dict(counts) or 'no cells'}", flush=True)


def labelled_fields(folder: Path, mpp: float) -> list[Field]:
    fields = []
    for image in open_sources([folder], mpp).images:
        slide = image.open()
        fields.append(
            Field(slide.read(0, 0, slide.width, slide.height), slide.white, mpp, Labels.of(image.annotations()))
        )
    return fields


def main(model: Path, folder: Path, mpp: float = 0.274, part: list[str] | None = None) -> None:
    fields = labelled_fields(folder, mpp)
    for measure in (batches, artefacts, controls):
        if not part or measure.__name__ in part:
            measure(model, fields)


if __name__ == "__main__":
    typer.run(main)
