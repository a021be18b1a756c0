"""Compare the cells of this device's fast arithmetic with those of float32 on the CPU.

    python benchmarks/precision.py IMAGES OUT --mpp 0.274 [--model FILE]

Both sets are written, to OUT/fast and OUT/float32, so that each can also be scored against dots.
"""

from pathlib import Path

import torch
import typer
from scipy.spatial import KDTree

from mihc_cli.inference.detector import Detector
from mihc_cli.inference.spot import cells_near
from mihc_cli.networks.model import load_model
from mihc_cli.objects.geojson import write_cells
from mihc_cli.shipped import shipped_folder
from mihc_cli.workflows.sources import open_sources

SAME_PLACE_UM = 3.0


def main(images: Path, out: Path, mpp: float | None = None, model: Path | None = None) -> None:
    loaded = load_model(model or shipped_folder("models") / "pdac7.safetensors")
    detectors = Detector(loaded), Detector(loaded, torch.device("cpu"), torch.float32)
    matched = total = 0
    for image in open_sources([images], mpp).images:
        slide = image.open()
        fast, exact = (cells_near(each, slide, image.mpp, (0, 0, slide.width, slide.height)) for each in detectors)
        write_cells(out / "fast" / f"{image.stem}.geojson", [fast])
        write_cells(out / "float32" / f"{image.stem}.geojson", [exact])
        distances, nearest = KDTree(fast.centroids()).query(exact.centroids())
        matched += ((distances * image.mpp < SAME_PLACE_UM) & (fast.class_index[nearest] == exact.class_index)).sum()
        total += len(fast) + len(exact)
    print(f"{detectors[0].dtype} on {detectors[0].device}: {2 * matched / total:.1%} of cells agree with float32")


if __name__ == "__main__":
    typer.run(main)
