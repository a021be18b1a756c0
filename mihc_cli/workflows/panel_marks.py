"""A panel's colours from the strokes and dots drawn on each stain."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mihc_cli.errors import MihcError
from mihc_cli.objects.labels import class_key, is_dots, label_of
from mihc_cli.objects.path_object import PathObject
from mihc_cli.progress import Progress
from mihc_cli.slides.slide import Slide
from mihc_cli.stains.chromogens import is_counterstain
from mihc_cli.stains.optics import optical_density
from mihc_cli.stains.picking import is_marker, pick_counterstain, stain_density
from mihc_cli.training.classes import dotted_classes, dotted_stains, may_be_stain
from mihc_cli.training.patches import TILE, TrainingImage, area_mask, tiles_over
from mihc_cli.workflows.panel_draft import Draft
from mihc_cli.workflows.panel_samples import MOST_IMAGES, pooled_tissue
from mihc_cli.workflows.sources import Sources
from mihc_cli.workflows.training_set import training_images

LINE_REACH_UM = 0.8
WIDEST_STROKE_UM = 50
LONGEST_STROKE_UM = 1000
MOST_TILES = 24  # for each class
LEAST_STAINED = 0.15  # share of the pixels under a class's strokes
LEAST_PIXELS = 10
PALEST_NUCLEUS = 0.4  # optical density summed over R, G and B
HOW_TO_MARK = (
    "In QuPath, draw a few short lines, brush strokes or dots on cells of each stain, classify them by the stain's "
    "name, and save. Or give --stain, --control or --vectors."
)
StrokeTile = tuple[TrainingImage, BaseGeometry, tuple[int, int]]


def add_marks(draft: Draft, found: Sources, progress: Progress) -> list[tuple[Slide, float]]:
    """Add a stain for each class that is marked on one, and return the marked slides.

    A class with both takes its colour from its strokes, and its pattern and size from its dots.
    """
    images, stroked = _read_marks(found, progress)
    dotted = dotted_classes(images)
    slides = [(image.slide, image.mpp) for image in images[:MOST_IMAGES]]
    draft.use_glass_of(slides)
    tissue = pooled_tissue(slides)
    draft.counterstain = pick_counterstain(tissue[:, ::2, ::2], draft.counterstain)
    for name in filter(is_counterstain, list(stroked)):
        if len(nuclei := (pixels := stroked.pop(name))[pixels.sum(axis=1) > PALEST_NUCLEUS]) >= LEAST_PIXELS:
            draft.counterstain_name, draft.counterstain = name, stain_density(nuclei)

    own_stain = set(map(class_key, stroked))
    groups = [[each] for each in dotted if class_key(each.name) in own_stain]
    for group in ([each for each in dotted if class_key(each.name) not in own_stain], *groups):
        for stain in dotted_stains(group, draft.counterstain, draft.white):
            draft.add(stain, "dots")
    for name, pixels in stroked.items():
        stained = pixels[is_marker(pixels, draft.counterstain)]
        if len(stained) >= max(LEAST_PIXELS, LEAST_STAINED * len(pixels)):
            draft.colour(name, stain_density(stained), "strokes")
    if not draft.stains:
        raise MihcError(f"No strokes or dots lie on a stain. {HOW_TO_MARK}")
    used = {class_key(name) for stain in draft.stains.values() for name in (stain.name, *stain.classes)}
    names = dict.fromkeys([*stroked, *(each.name for each in dotted if may_be_stain(each.name))])
    if unused := [name for name in names if class_key(name) not in used]:
        progress.note(f"Left out {', '.join(unused)}: the marks show too little besides counterstain.")
    draft.guess_patterns(tissue)
    return slides


def _read_marks(found: Sources, progress: Progress) -> tuple[list[TrainingImage], dict[str, np.ndarray]]:
    """Return the images that have marks, and the densities (n, 3) under each class's strokes."""
    drawn = {source.stem: _named(source.annotations()) for source in found.images}
    if not (marked := [source for source in found.images if drawn[source.stem]]):
        raise MihcError(f"There are no strokes or dots to pick colours from. {HOW_TO_MARK}")
    images = []
    spellings: dict[str, str] = {}
    tiles: dict[str, list[StrokeTile]] = defaultdict(list)
    for source, image in training_images(replace(found, images=marked), True, progress):
        images.append(image)
        for name, area in _strokes(drawn[source.stem], image, progress):
            corners = tiles_over(area, image.downsample)
            tiles[spellings.setdefault(class_key(name), name)] += [(image, area, corner) for corner in corners]
    return images, {name: _pixels(own) for name, own in tiles.items()}


def _named(objects: Iterable[PathObject]) -> list[PathObject]:
    return [
        each
        for each in objects
        if each.kind == "annotation" and (name := label_of(each)) and not name.endswith("*") and may_be_stain(name)
    ]


def _strokes(
    objects: Sequence[PathObject], image: TrainingImage, progress: Progress
) -> Iterator[tuple[str, BaseGeometry]]:
    """Lines and narrow areas are strokes. An outline of a whole tumour, which holds every stain, is not."""
    usable = shapely.box(0, 0, image.slide.width, image.slide.height)
    usable = usable.difference(shapely.union_all(image.labels.ignored_areas))
    too_large = set()
    for each in objects:
        if is_dots(each):
            continue
        shape = shapely.make_valid(each.geometry)
        area = shape if shape.area else shape.buffer(LINE_REACH_UM / image.mpp)
        for part in shapely.get_parts(area):
            if part.length / 2 * image.mpp > LONGEST_STROKE_UM or part.buffer(-WIDEST_STROKE_UM / 2 / image.mpp).area:
                too_large.add(label_of(each))
            elif (on_slide := part.intersection(usable)).area:
                yield label_of(each), on_slide
    if too_large:
        progress.note(
            f"{image.name}: left out outlines of {', '.join(sorted(too_large))} that are too large for strokes."
        )


def _pixels(tiles: Sequence[StrokeTile]) -> np.ndarray:
    pixels = []
    for image, area, corner in tiles[:: -(-len(tiles) // MOST_TILES)]:
        under = area_mask(area, corner, TILE, image.downsample).astype(bool)
        pixels.append(optical_density(image.read(*corner, TILE)[under], image.slide.white))
    return np.concatenate(pixels)
