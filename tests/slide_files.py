"""Small image files for tests."""

import json
from pathlib import Path

import cv2
import numpy as np
import tifffile

from mihc_cli.shipped import shipped_folder
from mihc_cli.stains.panel import read_panel

GLASS = (236, 233, 230)
IMAGE_J = "qupath.imagej.images.servers.ImageJServerBuilder"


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


def write_leica(path: Path, pixels: np.ndarray, corner: tuple[int, int]) -> Path:
    """Write a scan at 0.5 µm that lies at `corner` of a larger slide, for which OpenSlide states bounds."""
    (height, width), (x, y) = pixels.shape[:2], corner
    description = f"""<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">
    <collection sizeX="{500 * (width + 2 * x)}" sizeY="{500 * (height + 2 * y)}"><image>
    <pixels sizeX="{width}" sizeY="{height}"><dimension sizeX="{width}" sizeY="{height}" r="0" ifd="0"/></pixels>
    <view sizeX="{500 * width}" sizeY="{500 * height}" offsetX="{500 * x}" offsetY="{500 * y}"/>
    <scanSettings><objectiveSettings><objective>20</objective></objectiveSettings>
    <illuminationSettings><illuminationSource>brightfield</illuminationSource></illuminationSettings></scanSettings>
    </image></collection></scn>"""
    tifffile.imwrite(path, pixels, tile=(64, 64), description=description, metadata=None)
    return path


def simulated(side: int) -> np.ndarray:
    """A square of pdac7 tissue at 0.55 µm: a patchwork, so that no part of it is bare by chance."""
    from mihc_cli.training.scanner import scan
    from mihc_cli.training.simulator import simulate_tissue

    panel, rng = read_panel(shipped_folder("models") / "pdac7.toml"), np.random.default_rng(0)
    patches = [simulate_tissue(panel, side // 4, rng).layers for _ in range(16)]
    layers = np.vstack([np.hstack(patches[row::4]) for row in range(4)])
    return scan(layers, panel.densities(), GLASS, rng)


def write_project(folder: Path, images: dict[Path, dict]) -> Path:
    """Write a project whose images were never opened. Each image's dict adds to its server builder."""
    records = [
        {
            "serverBuilder": {"builderType": "uri", "providerClassName": IMAGE_J, "uri": path.as_uri(), **builder},
            "entryID": number,
            "imageName": path.name,
        }
        for number, (path, builder) in enumerate(images.items(), 1)
    ]
    path = folder / "project.qpproj"
    facts = {"version": "0.6.0", "createTimestamp": 0, "modifyTimestamp": 0, "uri": path.as_uri()}
    path.write_text(json.dumps({**facts, "lastID": len(records), "images": records}))
    return path
