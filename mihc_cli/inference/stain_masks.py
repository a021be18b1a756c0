"""The paper's way from concentrations (stains, height, width) to one stain a pixel."""

from collections.abc import Sequence

import cv2
import numpy as np

NONE = -1
SMALLEST_SEGMENT = 21  # pixels


def _touching(mask: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Return the connected parts of the mask that hold a seed."""
    count, parts = cv2.connectedComponents(mask.view(np.uint8))
    is_kept = np.zeros(count, bool)
    numbers = np.asarray(parts, np.int32)
    is_kept[numbers[seeds & mask]] = True
    return is_kept[numbers]


def above(amounts: np.ndarray, low: float, high: float) -> np.ndarray:
    """Hysteresis: keep what is over `low` where it is connected to something over `high`."""
    return _touching(amounts > low, amounts > high)


def strongest(amounts: np.ndarray, allowed: Sequence[np.ndarray]) -> np.ndarray:
    """Return the row of each pixel's strongest stain, among those `allowed` there, or NONE."""
    return np.where(np.any(allowed, axis=0), np.where(allowed, amounts, -np.inf).argmax(axis=0), NONE)


def tidied(mask: np.ndarray) -> np.ndarray:
    """Fill holes, drop small segments and dilate by 3 × 3."""
    border = np.pad(np.zeros_like(mask), 1, constant_values=True)
    _, gaps = cv2.connectedComponents((~np.pad(mask, 1)).view(np.uint8), connectivity=4)
    filled = (gaps != gaps[border][0])[1:-1, 1:-1]
    _, parts, statistics, _ = cv2.connectedComponentsWithStats(filled.view(np.uint8))
    large = filled & (statistics[:, cv2.CC_STAT_AREA] >= SMALLEST_SEGMENT)[parts]
    return cv2.dilate(large.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)


def anchored_union(anchor: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Keep every segment of the anchor, and add each of the other's that overlaps one."""
    return anchor | _touching(other, anchor)


def flattened(masks: Sequence[np.ndarray], winner: np.ndarray) -> np.ndarray:
    """Return one uint8 map, counted from 1. Where masks overlap, a pixel's own strongest stain comes first."""
    segmentation = np.zeros(winner.shape, np.uint8)
    for row in np.argsort([-np.count_nonzero(mask) for mask in masks], kind="stable"):
        segmentation[masks[row]] = row + 1
    for row, mask in enumerate(masks):
        segmentation[mask & (winner == row)] = row + 1
    return segmentation
