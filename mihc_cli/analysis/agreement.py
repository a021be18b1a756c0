"""How the model's cells agree with the pathologist's dots, region by region."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import shapely
from scipy.spatial import KDTree
from shapely.geometry.base import BaseGeometry

from mihc_cli.analysis.cell_table import CellTable
from mihc_cli.analysis.scores import MATCH_UM, Tally, score, within
from mihc_cli.objects.labels import Labels, class_key
from mihc_cli.objects.path_object import class_parts

LIMIT_DEVIATIONS = 1.96
TRAINING_NAMES = {
    False: "Dots not used in training",
    True: "Dots used in training",
    None: "Dots perhaps used in training",
}


@dataclass(frozen=True)
class Comparison:
    """One class in one fully dotted region. With no region it is of example dots, which cannot show extra cells.

    `seen` says whether the model was trained on these dots, if that is known.
    """

    image: str
    region: int | None
    class_name: str
    tally: Tally
    seen: bool | None

    @property
    def cells(self) -> int:
        return self.tally.hits + self.tally.extra


class Limits(NamedTuple):
    """Bland and Altman's mean difference, and the range that should hold 95% of differences."""

    bias: float
    low: float
    high: float


def limits_of_agreement(comparisons: Collection[Comparison]) -> Limits:
    differences = np.array([each.cells - each.tally.dots for each in comparisons], float)
    bias, deviation = differences.mean(), differences.std(ddof=1) if len(differences) > 1 else np.nan
    return Limits(bias, bias - LIMIT_DEVIATIONS * deviation, bias + LIMIT_DEVIATIONS * deviation)


def agreement_table(comparisons: Collection[Comparison]) -> pa.Table:
    """Example dots have no region, and no count of cells."""
    numbers = {
        "dotted_region": [each.region for each in comparisons],
        "dots": [each.tally.dots for each in comparisons],
        "cells": [each.cells if each.region else None for each in comparisons],
        "matched": [each.tally.hits for each in comparisons],
    }
    texts = {"image_id": [each.image for each in comparisons], "class": [each.class_name for each in comparisons]}
    columns = {name: pa.array(values, pa.string()) for name, values in texts.items()}
    columns |= {name: pa.array(values, pa.int64()) for name, values in numbers.items()}
    return pa.table(columns | {"used_in_training": pa.array([each.seen for each in comparisons], pa.bool_())})


def renamed(labels: Labels, names: Mapping[str, str], analysed: BaseGeometry) -> Labels:
    """Keep the dots in the analysed area whose class key is in `names`, under the model's name for that class."""
    dots = defaultdict(list)
    for name, points in labels.dots.items():
        if class_key(name) in names:
            dots[names[class_key(name)]].append(within(analysed, points))
    return replace(labels, dots={name: np.concatenate(parts) for name, parts in dots.items() if any(map(len, parts))})


def compare(
    image: str,
    cells: CellTable,
    labels: Labels,
    regions: list[tuple[BaseGeometry, Collection[str]]],
    mpp: float,
    was_seen: Callable[[np.ndarray], bool | None],
) -> list[Comparison]:
    """Each region comes with the classes for which it is fully dotted. All other dots are examples."""
    radius = MATCH_UM / mpp
    found = _centres(cells, labels)
    comparisons = []
    for number, (area, names) in enumerate(regions, 1):
        seen = was_seen(within(area, labels.all_dots()))
        tallies = score({name: found[name] for name in names}, labels, area, mpp)
        comparisons += [Comparison(image, number, name, tally, seen) for name, tally in tallies.items()]
    dotted = shapely.union_all([area for area, _ in regions])
    for name, dots in labels.dots.items():
        if len(examples := dots[~shapely.intersects_xy(dotted, *dots.T)]):
            hits = int((KDTree(found[name]).query(examples)[0] <= radius).sum())
            comparisons.append(Comparison(image, None, name, Tally(hits, 0, len(examples) - hits), was_seen(examples)))
    return comparisons


def _centres(cells: CellTable, labels: Labels) -> dict[str, np.ndarray]:
    """A cell of an undotted derived class counts once, as whichever of its parts has a dot nearest."""
    centres = {each.name: cells.xy[cells.class_index == place] for place, each in enumerate(cells.classes)}
    dotted = {class_key(name): name for name in labels.dots}
    for name in [each.name for each in cells.classes if each.name not in labels.dots]:
        if parts := [dotted[key] for key in map(class_key, class_parts(name)) if key in dotted]:
            nearest = np.argmin([KDTree(labels.dots[part]).query(centres[name])[0] for part in parts], axis=0)
            for place, part in enumerate(parts):
                centres[part] = np.concatenate([centres[part], centres[name][nearest == place]])
            centres[name] = np.empty((0, 2))
    return centres
