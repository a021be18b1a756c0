"""A JPEG-tiled pyramid that is tissue throughout, made of mirrored fields and never held in memory."""

import math
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import tifffile

from mihc_cli.files import replacing

MPP = 0.274
TILE = 256
DOWNSAMPLES = (1, 4, 16)  # as Aperio scanners write them
FIELD_WIDTH, FIELD_HEIGHT = 1920, 1200


def write_mosaic(path: Path, fields: list[np.ndarray], gigapixels: float) -> None:
    columns = max(1, round(math.sqrt(gigapixels * 1e9) / FIELD_WIDTH))
    rows = math.ceil(gigapixels * 1e9 / (columns * FIELD_WIDTH * FIELD_HEIGHT))
    variants = [field[::down, ::across] for field in fields for down, across in product((1, -1), (1, -1))]
    layout = np.random.default_rng(0).integers(len(variants), size=(rows, columns))
    with replacing(path) as temporary, tifffile.TiffWriter(temporary, bigtiff=True) as tiff:
        for downsample in DOWNSAMPLES:
            size = FIELD_WIDTH // downsample, FIELD_HEIGHT // downsample
            reduced = [cv2.resize(variant, size, interpolation=cv2.INTER_AREA) for variant in variants]
            tiff.write(
                _tiles(reduced, layout),
                shape=(rows * size[1], columns * size[0], 3),
                dtype=np.uint8,
                tile=(TILE, TILE),
                compression="jpeg",
                compressionargs={"level": 85},
                resolution=(1e4 / MPP / downsample,) * 2,
                resolutionunit="centimeter",
                subfiletype=0 if downsample == 1 else 1,
                metadata=None,
            )


def _tiles(fields: list[np.ndarray], layout: np.ndarray) -> Iterator[np.ndarray]:
    strip = np.empty((0, layout.shape[1] * fields[0].shape[1], 3), np.uint8)
    for number, row in enumerate(layout, 1):
        strip = np.vstack([strip, np.hstack([fields[index] for index in row])])
        while len(strip) >= (TILE if number < len(layout) else 1):
            yield from (strip[:TILE, x : x + TILE] for x in range(0, strip.shape[1], TILE))
            strip = strip[TILE:]
