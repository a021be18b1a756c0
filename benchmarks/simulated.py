"""Outlines and unstained nuclei, which real dots cannot score, on simulated tissue that no model has seen.

python benchmarks/simulated.py MODEL... [--fields 40]
"""

from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import shapely
import typer

from mihc_cli.analysis.scores import MATCH_UM, Tally, match, score
from mihc_cli.inference.detector import Detector
from mihc_cli.inference.spot import cells_near
from mihc_cli.networks.model import load_model
from mihc_cli.objects.cells import UNSTAINED
from mihc_cli.objects.labels import Labels
from mihc_cli.objects.path_object import PathObject
from mihc_cli.training.simulated_fields import write_field
from mihc_cli.workflows.models import model_path
from mihc_cli.workflows.sources import open_sources

SIZE = 384
FIRST_SEED = 1000


def overlap(outline: shapely.Polygon, truth: np.ndarray) -> float:
    """Intersection over union of a polygon and a mask, counted in pixel centres."""
    x0, y0, x1, y1 = np.clip(outline.bounds, 0, SIZE - 1).astype(int)
    y, x = np.mgrid[y0 : y1 + 1, x0 : x1 + 1]
    inside = shapely.contains_xy(outline, x + 0.5, y + 0.5)
    both = np.count_nonzero(inside & truth[y, x])
    return both / max(inside.sum() + truth.sum() - both, 1)


def main(models: list[Path], fields: int = 40) -> None:
    for path in models:
        detector = Detector(load_model(model_path(path)))
        panel, totals, overlaps = detector.model.panel, defaultdict(Tally), []
        for seed in range(FIRST_SEED, FIRST_SEED + fields):
            with TemporaryDirectory() as folder:
                tissue = write_field(Path(folder) / "field.tif", panel, SIZE, seed)
                [image] = open_sources([Path(folder)]).images
                cells = cells_near(detector, image.open(), image.mpp, (0, 0, SIZE - 1, SIZE - 1))
                nuclei = shapely.multipoints(tissue.centres[tissue.stain_index == len(panel.stains)])
                labels = Labels.of([*image.annotations(), PathObject(nuclei, class_name=UNSTAINED)])
            for name, tally in score(cells.centroids_by_class(), labels, labels.regions[0], image.mpp).items():
                totals[name] += tally
            pairs = zip(*match(cells.centroids(), tissue.centres, MATCH_UM / image.mpp), strict=True)
            overlaps += [overlap(cells.outlines[found], tissue.cell_map == true + 1) for found, true in pairs]
        scores = ", ".join(f"{name} {tally.f1:.3f}" for name, tally in totals.items())
        print(f"{path}: median outline IoU {np.median(overlaps):.3f} over {len(overlaps):,} cells; F1 {scores}")


if __name__ == "__main__":
    typer.run(main)
