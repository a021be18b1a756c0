"""Simulated tissue as the files a lab would have: an image, and dots beside it."""

from pathlib import Path

import numpy as np
import shapely
import tifffile

from mihc_cli.networks.cell_net import MPP
from mihc_cli.objects.geojson import write_objects
from mihc_cli.objects.labels import IGNORE, REGION
from mihc_cli.objects.path_object import PathObject
from mihc_cli.stains.panel import Panel
from mihc_cli.training.canvas import DOUBTFUL, Tissue
from mihc_cli.training.scanner import scan
from mihc_cli.training.simulator import simulate_tissue


def write_field(
    path: Path,
    panel: Panel,
    size: int,
    seed: int,
    dotted: bool = True,
    pairs: np.ndarray | None = None,
    variation: float = 1.0,
) -> Tissue:
    """Write a TIFF that states its pixel size and, if `dotted`, a fully dotted region over it. Return the truth."""
    rng = np.random.default_rng([seed, 3])
    tissue = simulate_tissue(panel, size, rng, pairs)
    path.parent.mkdir(parents=True, exist_ok=True)
    image = scan(tissue.layers, panel.densities(), panel.background, rng, variation)
    tifffile.imwrite(path, image, resolution=(1e4 / MPP, 1e4 / MPP), resolutionunit="CENTIMETER", compression="zlib")
    if dotted:
        classes = {index: (stain.name, stain.rgb) for index, stain in enumerate(panel.stains)}
        objects = [PathObject(shapely.box(0, 0, size, size), class_name=REGION)]
        for index, (name, color) in (classes | {DOUBTFUL: (IGNORE, None)}).items():
            if len(dots := tissue.centres[tissue.stain_index == index]):
                objects.append(PathObject(shapely.multipoints(dots), class_name=name, class_color=color))
        write_objects(path.with_suffix(".geojson"), objects)
    return tissue
