"""A picture of cells drawn over their tissue."""

import cv2
import numpy as np
import shapely
from PIL import Image, ImageDraw

from mihc_cli.objects.cells import Cells
from mihc_cli.stains.preview import label_font

LEGEND_HEIGHT = 30
SUBPIXEL_BITS = 4


def overlay(rgb: np.ndarray, cells: Cells, zoom: int = 2) -> Image.Image:
    """Return the image, enlarged, with each outline in its class's colour and a legend below."""
    picture = cv2.resize(rgb, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    for index, cell_class in enumerate(cells.classes):
        rings = shapely.get_rings(cells.outlines[cells.class_index == index])
        lines = [((shapely.get_coordinates(ring) * zoom - 0.5) * 2**SUBPIXEL_BITS).astype(np.int32) for ring in rings]
        # A pale edge keeps an outline visible over the stain whose colour it has.
        for color, width in (((255, 255, 255), 2), (cell_class.color, 1)):
            cv2.polylines(picture, lines, True, color, width, cv2.LINE_AA, SUBPIXEL_BITS)
    page = Image.new("RGB", (picture.shape[1], picture.shape[0] + LEGEND_HEIGHT), "white")
    page.paste(Image.fromarray(picture))
    pen, font = ImageDraw.Draw(page), label_font(13)
    x, y = 8.0, picture.shape[0] + LEGEND_HEIGHT / 2
    for cell_class, count in zip(cells.classes, cells.counts().values(), strict=True):
        label = f"{cell_class.name} {count:,}"
        pen.ellipse((x, y - 6, x + 12, y + 6), cell_class.color)
        pen.text((x + 17, y), label, "black", font, "lm")
        x += 32 + pen.textlength(label, font)
    return page
