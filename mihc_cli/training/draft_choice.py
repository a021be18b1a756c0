"""Which small regions are worth a pathologist's time."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mihc_cli.inference.detector import Detector
from mihc_cli.inference.spot import cells_near
from mihc_cli.objects.cells import CONFIDENCE, Cells
from mihc_cli.slides.patches import tissue_patches
from mihc_cli.training.patches import TrainingImage

SIDE_UM = 130.0
LARGEST_FILLED_MM2 = 0.1
TRIES = 20  # places drawn for each one wanted, since many are taken or outside the region


@dataclass(frozen=True)
class Draft:
    image: TrainingImage
    area: BaseGeometry
    cells: Cells


def draft(detector: Detector, image: TrainingImage, area: BaseGeometry) -> Draft:
    cells = cells_near(detector, image.slide, image.mpp, area.buffer(4 / image.mpp).bounds)
    wanted = area.difference(shapely.union_all(image.labels.ignored_areas))
    return Draft(image, area, cells[shapely.contains_xy(wanted, *cells.centroids().T)])


def is_small(area: BaseGeometry, mpp: float) -> bool:
    return area.area * (mpp / 1000) ** 2 <= LARGEST_FILLED_MM2


def is_free(area: BaseGeometry, image: TrainingImage, taken: Sequence[BaseGeometry]) -> bool:
    """Say whether the area has no dots, and overlaps nothing that is taken."""
    dots = np.concatenate([image.labels.all_dots(), image.labels.ignored_dots])
    overlaps = shapely.area(shapely.intersection(area, taken))
    return not (shapely.intersects_xy(area, *dots.T).any() or (overlaps >= 1).any())


def free_squares(
    image: TrainingImage,
    inside: BaseGeometry | None,
    taken: Sequence[BaseGeometry],
    count: int,
    rng: np.random.Generator,
) -> list[BaseGeometry]:
    """Return up to `count` free squares of tissue that do not overlap, on the slide or inside an area of it."""
    side = round(SIDE_UM / image.mpp)
    frame = shapely.box(0, 0, image.slide.width, image.slide.height)
    if inside is None:
        corners = tissue_patches(image.slide, 1, side, count * TRIES, rng)
    else:
        x0, y0, x1, y1 = inside.bounds
        corners = (rng.uniform((x0, y0), (x1, y1), (count * TRIES, 2)) - side / 2).round()
        corners = corners[image.slide.overview.tissue.at(corners + side / 2)]
    squares: list[BaseGeometry] = []
    for square in shapely.intersection(shapely.box(*corners.T, *(corners + side).T), frame):
        fits = square.area and (inside is None or inside.covers(square))
        if len(squares) < count and fits and is_free(square, image, [*taken, *image.labels.ignored_areas, *squares]):
            squares.append(square)
    return squares


def most_telling(candidates: Sequence[Draft], dots: np.ndarray, wanted: np.ndarray, count: int) -> list[Draft]:
    """Pick drafts rich in unsure cells of classes with few `dots`, from different slides. `wanted` masks classes."""
    lessons = [
        wanted * np.bincount(each.cells.class_index, 1.25 - each.cells.measurements[CONFIDENCE], len(dots))
        for each in candidates
    ]
    known = dots + 5.0
    left = [index for index, lesson in enumerate(lessons) if lesson.any()]
    chosen: list[Draft] = []
    visits: Counter[int] = Counter()
    while left and len(chosen) < count:
        gains = [np.log1p(lessons[n] / known).sum() / (1 + 2 * visits[id(candidates[n].image)]) for n in left]
        best = left.pop(int(np.argmax(gains)))
        chosen.append(candidates[best])
        visits[id(candidates[best].image)] += 1
        known = known + lessons[best]
    return chosen
