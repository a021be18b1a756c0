"""Slides and results whose every figure is known, for the report's tests."""

import numpy as np
import shapely
import tifffile

from mihc_cli.objects.cells import AREA, CellClass, Cells
from mihc_cli.objects.geojson import write_cells, write_objects

MPP = 0.5
WIDTH, HEIGHT = 1200, 800
FRAME = shapely.box(0, 0, WIDTH, HEIGHT)
TISSUE = shapely.box(100, 100, 1100, 700).difference(shapely.box(700, 300, 900, 500))
CLASSES = (CellClass("CD3", (160, 160, 40)), CellClass("CD8", (120, 60, 150)), CellClass("Unstained", (150, 170, 200)))
SIDE = 8  # of each cell, in pixels


def mm2(area):
    return area.area * (MPP / 1000) ** 2


def write_slide(path, calibrated=True, color=(200, 206, 222)):
    y, x = np.mgrid[:HEIGHT:4, :WIDTH:4] + 2
    coarse = np.where(shapely.contains_xy(TISSUE, x, y)[..., None], color, 240).astype(np.uint8)
    size = {"resolution": (1e4 / MPP,) * 2, "resolutionunit": "CENTIMETER"} if calibrated else {}
    tifffile.imwrite(path, coarse.repeat(4, 0).repeat(4, 1), **size)


def squares(xy, class_index, classes=CLASSES, **measurements):
    xy = np.reshape(xy, (-1, 2)).astype(float)
    outlines = shapely.box(*(xy - SIDE / 2).T, *(xy + SIDE / 2).T)
    columns = {AREA: (SIDE * MPP) ** 2, **measurements}
    columns = {name: np.broadcast_to(values, len(xy)).astype(float) for name, values in columns.items()}
    return Cells(classes, outlines, np.broadcast_to(class_index, len(xy)), columns)


def scattered(count=400, seed=0):
    """CD8 cells are all positive for CD8, and some for CD3 too."""
    rng = np.random.default_rng(seed)
    xy = rng.integers((100, 100), (1100, 700), (2 * count, 2)) + rng.choice([0.25, 0.75], (2 * count, 2))
    xy = xy[shapely.contains_xy(TISSUE, *xy.T)][:count]
    class_index = rng.integers(3, size=count)
    means = {f"{dye}: Mean": rng.random(count).round(2) for dye in ("CD3", "CD8", "Hematoxylin")}
    calls = {"CD3: Positive": (class_index == 0) | (class_index == 1) & (rng.random(count) < 0.3)}
    return squares(xy, class_index, **means, **calls, **{"CD8: Positive": class_index == 1})


def write_image(folder, name, cells, annotations=(), model="aaaa", area=None, calibrated=True):
    """With no `model`, the results are as the first release wrote them."""
    folder.mkdir(exist_ok=True)
    write_slide(folder / f"{name}.tif", calibrated)
    write_objects(folder / f"{name}.geojson", annotations)
    run = {"area": area and area.wkb_hex, "provenance": {"model": model}}
    path = folder / "mihc" / "cells" / f"{name}.geojson"
    write_cells(path, [cells], model and {"version": 1, "runs": [run]})
    return path
