"""A stain's colour, pattern and cell size from the pixels round its dots."""

from typing import NamedTuple

import cv2
import numpy as np

from mihc_cli.stains.panel import HEMATOXYLIN, Pattern

REACH_UM = 13.0  # windows reach this far from their dot
NEAR_UM, FAR_UM = 3.5, 7.5  # where the stain of a small and of a large cell lies
GREY = np.full(3, 1 / 3)
LEAST_MARKER = 0.7  # optical density summed over R, G and B, like the next two
LEAST_BLACK = 1.6  # paler grey than this is unstained tissue
DARKEST_PICK = 4.5
CLIPPED = 3.2  # a channel this dense has lost its hue
SECTORS = 12


class Look(NamedTuple):
    density: np.ndarray
    pattern: Pattern
    diameter_um: float


def _hues(density: np.ndarray) -> np.ndarray:
    return density / np.maximum(density.sum(axis=-1, keepdims=True), 1e-3)


def pick_counterstain(density: np.ndarray) -> np.ndarray:
    """Return the density of the clearly blue nuclei among pixels (..., 3), or hematoxylin's if there are none."""
    pixels = density[density.sum(axis=-1) > 0.5]
    red, green, blue = _hues(pixels).T
    nuclei = pixels[(red > 0.39) & (green > 0.28) & (green < red) & (blue < green - 0.06)]
    if len(nuclei) < 50:
        return -np.log(np.array(HEMATOXYLIN.rgb) / 230)
    return _typical(nuclei, max(1.5, np.percentile(nuclei.sum(axis=1), 95)))


def is_marker(density: np.ndarray, counterstain: np.ndarray) -> np.ndarray:
    """Mark the pixels (..., 3) that counterstain and grey tissue cannot explain."""
    total, tint = density.sum(axis=-1), _hues(density) - GREY
    blue = _hues(counterstain) - GREY
    blueness = (tint @ blue / max(blue @ blue, 1e-6)).clip(0, 1.6)
    off_blue = np.linalg.norm(tint - blueness[..., None] * blue, axis=-1) > 0.085
    return ((total > LEAST_MARKER) & off_blue) | ((total > LEAST_BLACK) & (blueness < 0.2))


def look_of(windows: np.ndarray, counterstain: np.ndarray, mpp: float) -> Look | None:
    """Describe the stain in density windows (dots, side, side, 3) centred on dots, or None if they show none.

    A dot often sits on an unstained nucleus, so a class is stained if stain lies on most sides of its dots.
    """
    y, x = (np.indices(windows.shape[1:3]) - windows.shape[1] // 2) * mpp
    distance, sector = np.hypot(x, y), (np.arctan2(y, x) / (2 * np.pi) * SECTORS).astype(int) % SECTORS
    marker, total = is_marker(windows, counterstain), windows.sum(axis=-1)
    for reach in (NEAR_UM, FAR_UM):  # the least reach that finds the stain takes in the fewest neighbours
        sides = [marker[:, (distance < reach) & (sector == n)].any(axis=1) for n in np.unique(sector)]
        if np.median(np.mean(sides, axis=0)) >= 0.7:
            break
    else:
        return None

    rings = np.arange(0.5, REACH_UM)
    profile = np.array([np.median((total * marker)[:, np.abs(distance - ring) <= 0.5].mean(axis=1)) for ring in rings])
    peak = int(profile.argmax())
    edge = profile[-1] + 0.25 * (profile[peak] - profile[-1])
    diameter = float(np.clip(2 * np.interp(-edge, -np.minimum.accumulate(profile[peak:]), rings[peak:]), 5, 16))

    if diameter < 10 and marker[:, distance < NEAR_UM].any():  # further out, a small pale cell has only neighbours
        reach = NEAR_UM
    own = marker & (distance < reach)
    strengths = [np.percentile(values[mask], 85) for values, mask in zip(total, own, strict=True) if mask.any()]
    pixels = windows[own]
    unclipped = pixels[pixels.max(axis=1) < CLIPPED]
    density = _typical(unclipped if len(unclipped) > 10 else pixels, np.clip(np.median(strengths), 1.5, DARKEST_PICK))

    smooth = np.stack([cv2.GaussianBlur(window, (0, 0), 0.8 / mpp) for window in total])
    roughness = float(np.median(np.abs(total - smooth)[own] / np.maximum(smooth[own], 0.1)))
    return Look(density, _pattern(diameter, roughness, hollow=profile[0] < 0.6 * profile[peak]), round(diameter, 1))


def _pattern(diameter: float, roughness: float, hollow: bool) -> Pattern:
    if diameter >= 13:
        return "cytoplasm"
    if roughness < 0.115 and not hollow:
        return "nuclear"
    return "granular" if diameter > 8.2 and not hollow else "membrane"  # ragged, and larger than a lymphocyte


def _typical(pixels: np.ndarray, strength: float) -> np.ndarray:
    """Return the pixels' usual hue at this strength, from the half that counterstain has dulled least."""
    hues = _hues(pixels)
    usual = np.median(hues, axis=0) - GREY
    if np.linalg.norm(usual) > 0.1:
        vividness = hues @ usual
        hues = hues[vividness >= np.median(vividness)]
    return _hues(np.median(hues, axis=0).clip(0)) * strength
