"""Small fluorescence files and an untrained model."""

import numpy as np
import tifffile
import torch

from mihc_cli.slides.signal_range import Range
from mihc_cli.translation.domains import StainScale
from mihc_cli.translation.model import TranslationInfo, TranslationModel
from mihc_cli.translation.networks import Generators

SCALE = StainScale(hematoxylin=Range(0, 1), dab=Range(0, 1.5), hidden_nuclei=0)


def spots(width=96, height=64, seed=0):
    """Nuclei and a marker on some of them, (2, height, width) from 0 to 1."""
    rng = np.random.default_rng(seed)
    y, x = np.indices((height, width))
    centres = rng.random((14, 2)) * (width, height)
    blobs = np.array([np.exp(-((((x - a) ** 2 + (y - b) ** 2) / 30) ** 2)) for a, b in centres])
    return np.stack([blobs.max(axis=0), 0.6 * blobs[:4].max(axis=0)])


def write_ome(path, planes, names=("DAPI", "Ki67"), mpp=0.5, **options):
    metadata = {"axes": "CYX", "Channel": {"Name": list(names)}, "PhysicalSizeX": mpp, "PhysicalSizeY": mpp}
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, planes, photometric="minisblack", ome=True, metadata=metadata, **options)
    return path


def counts(planes):
    return (planes * 3000 + 100).astype(np.uint16)


def untrained(preset="compact"):
    torch.manual_seed(0)
    info = TranslationInfo(
        preset=preset, nuclear="DAPI", marker="Ki67", marker_ratio=1, white=(240, 238, 236), scale=SCALE
    )
    return TranslationModel(info, Generators(preset))
