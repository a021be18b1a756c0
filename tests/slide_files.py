"""Small image files for tests."""

from pathlib import Path

import cv2
import numpy as np
import tifffile

GLASS = (236, 233, 230)


def textured(width: int, height: int, seed: int = 0) -> np.ndarray:
    """Smooth random colour, bright enough to pass for brightfield."""
    coarse = np.random.default_rng(seed).integers(90, 225, (height // 6 + 2, width // 6 + 2, 3), dtype=np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_LINEAR)


def on_glass(width: int, height: int) -> np.ndarray:
    noise = np.random.default_rng(1).integers(-2, 3, (height, width, 3))
    return (np.array(GLASS) + noise).astype(np.uint8)


def write_pyramid(path: Path, pixels: np.ndarray, mpp: float = 0.25, factors=(2, 4), **options) -> Path:
    """Write an OME-TIFF or, under any other name, the plain pyramid that OpenSlide also reads."""
    options = {"tile": (64, 64), "photometric": "rgb", **options}
    height, width = pixels.shape[:2]
    with tifffile.TiffWriter(path) as tiff:
        if ".ome." in path.name:
            tiff.write(pixels, subifds=len(factors), metadata={"PhysicalSizeX": mpp, "PhysicalSizeY": mpp}, **options)
        else:
            tiff.write(pixels, resolution=(1e4 / mpp,) * 2, resolutionunit="centimeter", metadata=None, **options)
        for factor in factors:
            whole = pixels[: height // factor * factor, : width // factor * factor]
            reduced = cv2.resize(whole, (width // factor, height // factor), interpolation=cv2.INTER_AREA)
            tiff.write(reduced, subfiletype=1, metadata=None, **options)
    return path
