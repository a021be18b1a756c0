"""Which of an image's regions can show agreement with the dots, and for which classes."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mihc_cli.analysis.agreement import Comparison, compare, renamed
from mihc_cli.networks.model import ModelClass, SharedInfo
from mihc_cli.objects.labels import Labels, class_key
from mihc_cli.training.patches import TrainingImage
from mihc_cli.training.regions import read_regions
from mihc_cli.workflows.provenance import was_seen
from mihc_cli.workflows.report_results import Results

MOST_UNSEEN = 0.01  # share of a region in which no cells were looked for


def agreement_of(image: str, results: Results) -> list[Comparison]:
    """Score the model's own cells, before any corrections. Dots of a class that it cannot give are left out."""
    if not results.labels.dots:
        return []
    names = {class_key(each.name): each.name for each in results.found.classes}
    stain_of = {names[key]: stain for stain, keys in results.markers.items() for key in keys if key in names}
    for stain, keys in results.markers.items():
        if len(carrying := [name for name in stain_of if stain_of[name] == stain]) == 1:
            names = dict.fromkeys(keys, carrying[0]) | names
    labels = renamed(results.labels, names, results.ground.analysed)
    regions = _fully_dotted(image, results, labels, stain_of) if labels.regions and labels.dots else []
    seen = partial(was_seen, results.origin.file) if results.origin.file else lambda _: None
    return compare(image, results.found, labels, regions, results.ground.mpp, seen)


def _fully_dotted(
    image: str, results: Results, labels: Labels, stain_of: dict[str, str]
) -> list[tuple[BaseGeometry, Collection[str]]]:
    """A stained class with no dot in the image is scored too, where the dots account for all the stain."""
    everything = replace(labels, dots={name: np.empty((0, 2)) for name in stain_of} | labels.dots)
    regions: list[tuple[BaseGeometry, Collection[str]]] = []
    accounted_for = shapely.union_all([results.ground.analysed, *labels.ignored_areas])
    verdicts = (_judged(image, results, each, stain_of) for each in (labels, everything))
    for area, for_dotted, for_all in zip(labels.regions, *verdicts, strict=True):
        unseen = area.intersection(results.ground.frame).difference(accounted_for)
        if (for_dotted or for_all) and unseen.area <= MOST_UNSEEN * area.area:
            regions.append((area, list((everything if for_all else labels).dots)))
    return regions


def _judged(image: str, results: Results, labels: Labels, stain_of: dict[str, str]) -> list[bool]:
    """Say which regions `train` would take as fully dotted. With no panel or pixels, only reviewed drafts are."""
    if not (results.slide and results.origin.panel):
        return [area in labels.reviewed for area in labels.regions]
    classes = (
        ModelClass(name=each.name, color=each.color, stain=stain_of.get(each.name)) for each in results.found.classes
    )
    info = SharedInfo(panel=results.origin.panel, classes=tuple(classes))
    regions = read_regions([TrainingImage(image, results.slide, results.ground.mpp, labels)], info)
    return [region.complete for region in regions]
