"""Beer–Lambert: colours to optical densities, where stains add, and back."""

import numpy as np
from numpy.typing import ArrayLike

DARKEST = 5  # below this a scanner records noise, which the logarithm would blow up
TINT_AXES = (np.array([[1, 1], [0, -2], [-1, 1]]) / np.sqrt([2, 6])).astype(np.float32)


def optical_density(rgb: ArrayLike, white: ArrayLike) -> np.ndarray:
    """Return −ln(rgb / white) as float32, for colours (..., 3) on a 0–255 scale."""
    return -np.log(np.maximum(np.asarray(rgb, np.float32), DARKEST) / np.asarray(white, np.float32))


def transmitted(density: ArrayLike, white: ArrayLike) -> np.ndarray:
    """Return the uint8 colours (..., 3) that the densities let through."""
    light = np.exp(-np.asarray(density, np.float32)) * np.asarray(white, np.float32)
    return light.round().clip(0, 255).astype(np.uint8)


def hue_angle(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the angle in degrees between density vectors (..., 3), which ignores how strong they are."""
    lengths = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
    return np.degrees(np.arccos(((first * second).sum(axis=-1) / np.maximum(lengths, 1e-9)).clip(-1, 1)))


def hues(density: np.ndarray) -> np.ndarray:
    """Scale densities (..., 3) to sum to one. Every mixture of two stains then lies on the line between them."""
    return density / np.maximum(density.sum(axis=-1, keepdims=True), 1e-3)


def tints(density: np.ndarray) -> np.ndarray:
    """Return where densities (..., 3) lie on the plane of hues (..., 2), whose origin is grey."""
    return hues(density) @ TINT_AXES
