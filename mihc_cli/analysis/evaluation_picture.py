"""A region's cells over their tissue, with each hit, missed dot and extra cell marked."""

from collections.abc import Mapping

import numpy as np
import shapely
from PIL import Image
from shapely.geometry.base import BaseGeometry

from mihc_cli.analysis.overlay import overlay
from mihc_cli.analysis.scores import dots_in, unmatched
from mihc_cli.objects.cells import CellClass, Cells
from mihc_cli.objects.labels import Labels
from mihc_cli.slides.slide import Slide

PICTURE_MPP, WIDTH = 0.5, 1100
# Shapes as well as colours differ, for readers who cannot tell the colours apart.
MARKS = (CellClass("Hit", (0, 170, 0)), CellClass("Missed (ring)", (0, 70, 255)), CellClass("Extra (box)", (255, 0, 0)))


def hits_and_misses(
    slide: Slide, mpp: float, cells: Cells, centres: Mapping[str, np.ndarray], labels: Labels, region: BaseGeometry
) -> Image.Image:
    """`centres` holds the cells of each dotted class."""
    extra, missed = (np.concatenate(list(each.values())) for each in unmatched(centres, labels, region, mpp))
    dots = shapely.multipoints(np.concatenate([dots_in(labels, name, region) for name in centres]))
    hits = shapely.get_parts(dots.difference(shapely.multipoints(missed)))
    marks = (
        shapely.buffer(hits[~shapely.is_empty(hits)], 0.5 / mpp),
        shapely.buffer(shapely.points(missed), 5 / mpp),
        shapely.box(*(extra - 5 / mpp).T, *(extra + 5 / mpp).T),
    )
    shown = cells[shapely.intersects_xy(region, *cells.centroids().T)]
    index = [shown.class_index + len(MARKS), *(np.full(len(shapes), n) for n, shapes in enumerate(marks))]
    drawn = Cells((*MARKS, *cells.classes), np.concatenate([shown.outlines, *marks]), np.concatenate(index), {})
    downsample = slide.snapped(PICTURE_MPP / mpp)
    x0, y0, x1, y1 = (np.array(region.bounds) / downsample).astype(int).tolist()
    rgb = slide.read(x0, y0, max(1, x1 - x0), max(1, y1 - y0), downsample)
    return overlay(rgb, drawn.moved(1 / downsample, (-x0, -y0)), min(6, -(-WIDTH // rgb.shape[1])))
