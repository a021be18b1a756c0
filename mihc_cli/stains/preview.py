"""A picture of a panel: its swatches and, given tissue, that tissue unmixed."""

import math
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mihc_cli.stains.optics import transmitted
from mihc_cli.stains.panel import Panel
from mihc_cli.stains.refining import owners_of, strong_pixels
from mihc_cli.stains.unmixing import ColourTable

COLUMNS = 4
SWATCH_WIDTH, SWATCH_HEIGHT = 320, 40
HEADING, GAP = 26, 10
STRONGEST = 1.5  # the concentration at the end of a swatch


def label_font(size: int) -> ImageFont.FreeTypeFont:
    """Pillow's own has no Greek, which the names of markers often do."""
    return ImageFont.truetype(Path(matplotlib.get_data_path()) / "fonts" / "ttf" / "DejaVuSans.ttf", size)


def richness(density: np.ndarray, panel: Panel) -> float:
    """Score a field of tissue by how much it shows of every stain, which favours the rare ones."""
    densities = panel.densities()
    owners = owners_of(strong_pixels(density[None], densities[-1]), densities[:-1], reach=1)
    return float(np.log1p(np.bincount(owners + 1, minlength=len(densities))[1:] / 50).sum())


def preview(panel: Panel, density: np.ndarray | None = None) -> Image.Image:
    """Draw each dye from pale to strong, under its share of a field of densities (height, width, 3)."""
    tiles = [] if density is None else [("Tissue", transmitted(density, panel.background))]
    width = tiles[0][1].shape[1] if tiles else SWATCH_WIDTH
    ramp = np.tile(np.linspace(0, STRONGEST, width), (SWATCH_HEIGHT // 3 if tiles else SWATCH_HEIGHT, 1))
    amounts = _unmixed(panel, tiles[0][1]) if tiles else np.empty((0, width, len(panel.dyes)))
    for index, (dye, colour) in enumerate(zip(panel.dyes, panel.densities(), strict=True)):
        amount = np.vstack([amounts[..., index], ramp])
        tiles.append((dye.name, transmitted(amount[..., None] * colour, panel.background)))
    return _sheet(tiles)


def _unmixed(panel: Panel, rgb: np.ndarray) -> np.ndarray:
    """Grey tissue solves as a little of every dye, which would hide the cells, so minor shares are faded out."""
    amounts = ColourTable(panel)(cv2.GaussianBlur(rgb, (0, 0), 0.8))[..., : len(panel.dyes)]
    shares = amounts / np.maximum(amounts.sum(axis=-1, keepdims=True), 1e-6)
    return amounts * ((shares - 0.25) / 0.2).clip(0, 1)


def _sheet(tiles: list[tuple[str, np.ndarray]]) -> Image.Image:
    height, width = tiles[-1][1].shape[:2]
    rows = math.ceil(len(tiles) / COLUMNS)
    columns = math.ceil(len(tiles) / rows)
    sheet = Image.new("RGB", (columns * (width + GAP) + GAP, rows * (height + HEADING) + GAP), "white")
    pen, font = ImageDraw.Draw(sheet), label_font(15)
    for index, (name, pixels) in enumerate(tiles):
        x, y = GAP + index % columns * (width + GAP), HEADING + index // columns * (height + HEADING)
        sheet.paste(Image.fromarray(pixels), (x, y))
        pen.text((x, y - 6), " ".join(name.split()), "black", font, "ls")
    return sheet
