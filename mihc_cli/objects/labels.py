"""What a pathologist's annotations say: dots per class, regions, and places that count neither way."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mihc_cli.files import name_key
from mihc_cli.objects.path_object import PathObject, class_parts

REGION = "Region*"
IGNORE = "Ignore*"
DRAFT = "Draft*"
DRAFT_KEY = "mihc.draft"
PIGMENTS = ("pigment", "carbon")


def class_key(name: str) -> str:
    """Return what the spellings of one class, such as `cd8` and `CD8 `, have in common."""
    return name_key(": ".join(class_parts(" ".join(name.split()))))


def is_pigment(name: str) -> bool:
    """Tell whether a class, such as `Carbon` or `Pigment: melanin`, is learned only so as to be left out."""
    return class_key(name).partition(":")[0].removesuffix("*") in PIGMENTS


def is_dots(item: PathObject) -> bool:
    return item.kind == "annotation" and not item.geometry.is_empty and shapely.get_dimensions(item.geometry) == 0


def count_unnamed(objects: Iterable[PathObject]) -> int:
    """Count the dots that have neither a class nor a name, which `Labels` leaves out."""
    return sum(
        int(shapely.get_num_coordinates(each.geometry)) for each in objects if is_dots(each) and not label_of(each)
    )


def label_of(item: PathObject) -> str:
    """It may become a class, and QuPath refuses one with a line break or with nothing but colons."""
    label = next((text for text in (item.class_name, item.name) if text and class_parts(text)), "")
    return re.sub(r"[\x00-\x1f]+", " ", label).strip()


def _distinct(points: np.ndarray) -> np.ndarray:
    """A file that was imported twice puts two dots on each cell."""
    return points[np.sort(np.unique(points, axis=0, return_index=True)[1])]


@dataclass(frozen=True)
class Labels:
    """Points are (n, 2) arrays of x, y. Dots and regions under a draft that nobody reviewed are left out."""

    dots: dict[str, np.ndarray]
    colors: dict[str, tuple[int, int, int]]
    regions: list[BaseGeometry]
    ignored_dots: np.ndarray
    ignored_areas: list[BaseGeometry]
    drafts: list[BaseGeometry]
    reviewed: list[BaseGeometry]  # the regions that began as drafts

    @staticmethod
    def of(objects: Iterable[PathObject]) -> "Labels":
        areas: dict[str, list[BaseGeometry]] = defaultdict(list)
        point_sets, once_drafted = [], []
        for item in objects:
            label = label_of(item)
            if item.kind != "annotation" or item.geometry.is_empty or not label:
                continue
            if item.geometry.area > 0:
                areas[class_key(label)].append(shapely.make_valid(item.geometry))
                if DRAFT_KEY in item.metadata:
                    once_drafted.append(item.geometry)
            elif is_dots(item):
                point_sets.append((label, item))

        drafts = areas[class_key(DRAFT)]
        drafted = shapely.union_all(drafts)
        regions: list[BaseGeometry] = []
        for area in areas[class_key(REGION)]:
            rest = area.difference(drafted)
            if rest.area >= 1 and not shapely.equals(rest, regions).any():
                regions.append(rest)
        reviewed = [region for region in regions if shapely.equals(region, once_drafted).any()]
        # Deleting a draft's outline does not make its dots true.
        accepted = shapely.union_all([area for area in once_drafted if shapely.covers(regions, area).any()])
        ignored_areas = areas[class_key(IGNORE)]
        left_out = shapely.union_all([drafted, *ignored_areas])

        spellings: dict[str, str] = {}
        dots: dict[str, list[np.ndarray]] = defaultdict(list)
        colors = {}
        ignored_dots = [np.empty((0, 2))]
        for label, item in point_sets:
            points = shapely.get_coordinates(item.geometry)
            points = points[~shapely.intersects_xy(left_out, *points.T)]
            if DRAFT_KEY in item.metadata:
                points = points[shapely.intersects_xy(accepted, *points.T)]
            if class_key(label) == class_key(IGNORE):
                ignored_dots.append(points)
            elif len(points) and (is_pigment(label) or not label.endswith("*")):
                name = spellings.setdefault(class_key(label), label)
                dots[name].append(points)
                if item.class_color:
                    colors[name] = item.class_color
        joined = {name: _distinct(np.concatenate(parts)) for name, parts in dots.items()}
        return Labels(joined, colors, regions, np.concatenate(ignored_dots), ignored_areas, drafts, reviewed)

    def all_dots(self) -> np.ndarray:
        return np.concatenate([np.empty((0, 2)), *self.dots.values()])


def dot_counts(labels: Iterable[Labels]) -> Counter[str]:
    """Count the dots of several images by class key."""
    return sum((Counter({class_key(name): len(xy) for name, xy in each.dots.items()}) for each in labels), Counter())
