"""Counts, densities, percentages, H-scores and stained areas of any number of zones."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mihc_cli.analysis.cell_table import CellTable
from mihc_cli.analysis.markers import Markers, named
from mihc_cli.analysis.questions import Questions
from mihc_cli.objects.cells import AREA, MEAN, Cells, positive

Columns = dict[str, np.ndarray]
CLASS, MARKER, PAIR = "Class", "Marker", "Pair"
COUNT, DENSITY, PERCENT, H_SCORE = "count", "per mm2", "percent", "H-score"
CELL_AREA, STAINED_AREA = "positive cell area", "stained area"


def column(kind: str, name: str, figure: str) -> str:
    return f"{kind} {name}: {figure}"


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide, giving NaN where there is nothing to divide by."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


def _any_of(cells: CellTable, markers: Markers, names: Sequence[str]) -> np.ndarray:
    found = (named(cells, markers, name) for name in names)
    return np.any([np.zeros(len(cells), bool), *(rows for rows in found if rows is not None)], axis=0)


def _chosen(cells: CellTable, markers: Markers, questions: Questions) -> np.ndarray:
    return _any_of(cells, markers, questions.denominator) | (not questions.denominator)


def _never_counted(cells: CellTable, markers: Markers, questions: Questions) -> np.ndarray:
    """Say which classes are outside the denominator whatever their stains. Their share is not 0% but undefined."""

    def one_of_each(call: int) -> CellTable:
        count = len(cells.classes)
        calls = {positive(stain): np.full(count, call) for stain in markers}
        return replace(cells, class_index=np.arange(count), xy=np.zeros((count, 2)), measurements=calls)

    return ~_chosen(one_of_each(1), markers, questions) | _any_of(one_of_each(0), markers, questions.exclude)


def count_cells(
    cells: CellTable,
    markers: Markers,
    pairs: Sequence[tuple[str, str]],
    questions: Questions,
    zones: Sequence[np.ndarray],
    mm2: np.ndarray,
) -> Columns:
    """Return the figures of zones with these rows and this much tissue. `pairs` are counted as double positives."""
    levels = {stain: _levels(cells, stain, questions) for stain in markers}
    # Cells of one class and the same levels count alike, so each zone needs only a histogram of such kinds.
    code = cells.class_index.astype(np.int64)
    for level in levels.values():
        code = code * 4 + level
    _, first, kind = np.unique(code, return_index=True, return_inverse=True)
    area = cells.measurement(AREA)
    counts = np.array([np.bincount(kind[rows], minlength=len(first)) for rows in zones])
    areas = np.array([np.bincount(kind[rows], area[rows], len(first)) for rows in zones]) / 1e6
    kinds = cells[first]
    counted = counts * (_chosen(kinds, markers, questions) & ~_any_of(kinds, markers, questions.exclude))
    denominator = counted.sum(axis=1)

    def figures(group: str, name: str, members: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        count = counts[:, members].sum(axis=1)
        yield column(group, name, COUNT), count
        yield column(group, name, DENSITY), ratio(count, mm2)
        yield column(group, name, PERCENT), 100 * ratio(counted[:, members].sum(axis=1), denominator)

    columns = {"cells": counts.sum(axis=1), "cells_per_mm2": ratio(counts.sum(axis=1), mm2)}
    columns["denominator_cells"] = denominator
    for place, is_out in enumerate(_never_counted(cells, markers, questions)):
        name = cells.classes[place].name
        columns.update(figures(CLASS, name, kinds.class_index == place))
        if is_out:
            columns[column(CLASS, name, PERCENT)] = np.full(len(zones), np.nan)
    is_positive = {stain: level[first] > 0 for stain, level in levels.items()}
    for stain, members in is_positive.items():
        columns.update(figures(MARKER, stain, members))
        if stain + MEAN in cells.measurements:
            columns[column(MARKER, stain, H_SCORE)] = 100 * ratio(counted @ levels[stain][first], denominator)
        columns.update(area_figures(stain, CELL_AREA, areas[:, members].sum(axis=1), mm2))
    for one, other in pairs:
        columns.update(figures(PAIR, f"{one}+{other}", is_positive[one] & is_positive[other]))
    return columns


def _levels(cells: CellTable, stain: str, questions: Questions) -> np.ndarray:
    mean = cells.measurement(stain + MEAN)
    moderate, strong = (mean >= np.float32(threshold) for threshold in questions.intensity)
    return cells.measurements[positive(stain)] * (1 + moderate.astype(np.int8) + strong)


def area_figures(stain: str, figure: str, mm2: np.ndarray, tissue_mm2: np.ndarray) -> Columns:
    return {
        column(MARKER, stain, f"{figure} mm2"): mm2,
        column(MARKER, stain, f"{figure} percent of tissue"): 100 * ratio(mm2, tissue_mm2),
    }


def segment_areas(chunks: Iterable[Cells], areas: Sequence[BaseGeometry]) -> Columns:
    """Return, for each stain, how many pixels of its segments lie in each area."""
    totals: Columns = {}
    shapely.prepare(np.array(areas))
    for segments in chunks:
        tree = shapely.STRtree(segments.outlines)
        for place, area in enumerate(areas):
            rows = tree.query(area, "intersects")
            inside = segments.outlines[rows]
            crossing = ~shapely.covers(area, inside)
            inside[crossing] = shapely.intersection(inside[crossing], area)
            sums = np.bincount(segments.class_index[rows], shapely.area(inside), len(segments.classes))
            for stain, total in zip(segments.classes, sums, strict=True):
                totals.setdefault(stain.name, np.zeros(len(areas)))[place] += total
    return totals
