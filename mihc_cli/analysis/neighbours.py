"""How near the classes are to one another: nearest neighbours, and neighbourhood enrichment."""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

PAIRS_AT_ONCE = 4e6
DENSEST = 0.02  # cells a µm², as in a lymph node


class Enrichment(NamedTuple):
    """Each is (classes, classes) and symmetric. `expected` and `z` are under random shuffling of the cells' classes."""

    observed: np.ndarray
    expected: np.ndarray
    z: np.ndarray


def _tree(xy: np.ndarray) -> KDTree:
    return KDTree(xy, balanced_tree=False, compact_nodes=False)


def nearest_distances(xy: np.ndarray, class_index: np.ndarray, classes: int) -> np.ndarray:
    """Return (classes, cells): the distance to the nearest other cell of each class, or NaN if there is none."""
    distances = np.full((classes, len(xy)), np.nan, np.float32)
    for place in np.unique(class_index):
        own = class_index == place
        tree = _tree(xy[own])
        distances[place, own] = tree.query(xy[own], [2], workers=-1)[0][:, 0]
        distances[place, ~own] = tree.query(xy[~own], workers=-1)[0]
    return np.where(np.isinf(distances), np.nan, distances)


def enrichment(xy: np.ndarray, class_index: np.ndarray, classes: int, radius: float) -> Enrichment:
    """Count the pairs within `radius` µm. The mean and variance over all shufflings are exact (join counts)."""
    observed, degrees = _pairs(xy, class_index, classes, radius)
    edges = degrees.sum() / 2
    adjacent = (degrees * (degrees - 1)).sum()  # ordered pairs of edges that share a cell
    apart = edges * (edges - 1) - adjacent
    a = np.bincount(class_index, minlength=classes).astype(float)[:, None]
    b, same = a.T, np.eye(classes, dtype=bool)

    def chance(cells: int, unlike: np.ndarray) -> np.ndarray:
        alike = np.prod([a - drawn for drawn in range(cells)], axis=0)
        return np.where(same, alike, unlike) / max(float(math.perm(len(xy), cells)), 1)

    expected = edges * chance(2, 2 * a * b)
    squares = expected + adjacent * chance(3, a * b * (a + b - 2)) + apart * chance(4, 4 * a * (a - 1) * b * (b - 1))
    variance = squares - expected**2
    spread = np.sqrt(np.where(variance > 1e-12 * squares, variance, np.nan))
    return Enrichment(observed, expected, (observed - expected) / spread)


def _pairs(xy: np.ndarray, class_index: np.ndarray, classes: int, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Work in strips, because a whole slide's pairs would not fit in memory."""
    order = np.argsort(xy[:, 1])
    xy, class_index = xy[order], class_index[order]
    counts, degrees = np.zeros(classes**2, int), np.zeros(len(xy))
    strip = int(PAIRS_AT_ONCE / max(1, DENSEST * math.pi * radius**2 / 2))
    for start in range(0, len(xy), strip):
        end = np.searchsorted(xy[:, 1], xy[start : start + strip, 1].max() + radius, "right")
        pairs = _tree(xy[start:end]).query_pairs(radius, output_type="ndarray")
        pairs = pairs[pairs[:, 0] < strip] if end > start + strip else pairs
        own = class_index[start:end]
        counts += np.bincount(own[pairs[:, 0]] * classes + own[pairs[:, 1]], minlength=classes**2)
        degrees[start:end] += np.bincount(pairs.ravel(), minlength=end - start)
    square = counts.reshape(classes, classes)
    return square + square.T - np.diag(square.diagonal()), degrees
