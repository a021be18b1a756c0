"""A stain's colour from its pixels, and its pattern and cell size from the pixels round its dots."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from mihc_cli.stains.optics import hue_angle, hues, optical_density, transmitted
from mihc_cli.stains.panel import HEMATOXYLIN, Pattern, Stain

REACH_UM = 13.0  # windows reach this far from their dot
NEAR_UM, FAR_UM = 3.5, 7.5  # where the stain of a small and of a large cell lies
GREY = np.full(3, 1 / 3)
LEAST_MARKER = 0.7  # optical density summed over R, G and B, like the next four
LEAST_BLUE = 1.1
DARK_NUCLEUS = 3.15  # no ring or heap of granules is this dense at its centre
LEAST_BLACK = 1.6  # paler grey than this is unstained tissue
DARKEST_PICK = 4.5
PALEST_IN_BLUE = 0.13  # share of hematoxylin's density in the blue channel; a blue chromogen has less
CLIPPED = 3.2  # a channel this dense has lost its hue
WELL_STAINED = 85  # percentile of a stain's pixels
SHEET_CELL_UM = 15.0
ROUGHEST_SHEET = 0.13
OTHER_STAIN_DEGREES = 20
NEAREST_PIXELS = 20
SECTORS = 12
LEAST_PIXELS = 50
USUAL_STRENGTH = 2.8  # of a well-stained cell
USUAL_COUNTERSTAIN = optical_density(HEMATOXYLIN.rgb, 230)


class Look(NamedTuple):
    density: np.ndarray
    pattern: Pattern = "any"
    diameter_um: float = Stain.model_fields["cell_diameter_um"].default

    def stain(self, name: str, white: Sequence[int], classes: Sequence[str] = ()) -> Stain:
        rgb = transmitted(self.density, white).tolist()
        return Stain(
            name=name, rgb=rgb, pattern=self.pattern, cell_diameter_um=self.diameter_um, classes=tuple(classes)
        )


def pick_counterstain(density: np.ndarray, guess: np.ndarray = USUAL_COUNTERSTAIN) -> np.ndarray:
    """Return the density of the nuclei among pixels (..., 3) that are about the guess's colour, or else the guess."""
    pixels = density[(density.sum(axis=-1) > 0.5) & (density.max(axis=-1) < CLIPPED)]
    nuclei = pixels[_is_blue(pixels) if _is_blue(guess) else hue_angle(pixels, guess) < 15]
    if len(nuclei) < LEAST_PIXELS:
        return guess
    # A blue chromogen would pass too, but it is darker than most nuclei.
    totals, directions = nuclei.sum(axis=1), nuclei - nuclei.mean(axis=1, keepdims=True)
    angles = hue_angle(directions, np.median(directions[totals <= np.median(totals)], axis=0))
    nuclei = nuclei[angles <= max(12, angles.min())]
    return _typical(nuclei, np.clip(np.percentile(nuclei.sum(axis=1), 95), 1.5, USUAL_STRENGTH))


def _is_blue(density: np.ndarray) -> np.ndarray:
    """Hematoxylin runs from slate to violet, and takes some blue light too, unlike a blue chromogen."""
    red, green, blue = np.moveaxis(hues(density), -1, 0)
    return (red > 0.39) & (green > 0.28) & (green < red) & (blue < green - 0.06) & (blue > PALEST_IN_BLUE)


def is_marker(density: np.ndarray, counterstain: np.ndarray) -> np.ndarray:
    """Mark the pixels (..., 3) that counterstain and grey tissue cannot explain."""
    total, tint = density.sum(axis=-1), hues(density) - GREY
    blue = hues(counterstain) - GREY
    blueness = (tint @ blue / max(blue @ blue, 1e-6)).clip(0, 1.6)
    off_blue = np.linalg.norm(tint - blueness[..., None] * blue, axis=-1) > 0.085
    is_black, is_bluer = blueness < 0.2, blueness > 1.45
    # A blue chromogen over nuclei makes the picked counterstain vivid too, so it is also known by its own hue.
    is_chromogen_blue = (total > LEAST_BLUE) & (blueness > 1.2) & (tint[..., 2] < PALEST_IN_BLUE - GREY[2])
    return ((total > LEAST_MARKER) & off_blue) | ((total > LEAST_BLACK) & (is_black | is_bluer)) | is_chromogen_blue


def look_of(windows: np.ndarray, counterstain: np.ndarray, mpp: float, dark_core: float = DARK_NUCLEUS) -> Look | None:
    """Describe the stain in density windows (dots, side, side, 3) centred on dots, or None if they show none.

    A dot often sits on an unstained nucleus, so a class is stained if stain lies on most sides of its dots.
    Cells whose centres are denser than `dark_core` are taken for nuclei.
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

    if reach == FAR_UM:  # it may be a small pale cell among neighbours of another stain
        marker &= hue_angle(windows, _nearest_hue(windows, marker & (distance < reach), distance)) < OTHER_STAIN_DEGREES
    rings = np.arange(0.5, REACH_UM)
    profile = np.array([np.median((total * marker)[:, np.abs(distance - ring) <= 0.5].mean(axis=1)) for ring in rings])
    peak = int(profile.argmax())
    edge = profile[-1] + 0.25 * (profile[peak] - profile[-1])
    diameter = float(np.clip(2 * np.interp(-edge, -np.minimum.accumulate(profile[peak:]), rings[peak:]), 5, 16))

    if diameter < 10 and marker[:, distance < NEAR_UM].any():  # further out, a small pale cell has only neighbours
        reach = NEAR_UM
    if not (own := marker & (distance < reach)).any():
        return None
    strengths = [
        np.percentile(values[mask], WELL_STAINED) for values, mask in zip(total, own, strict=True) if mask.any()
    ]
    density = stain_density(windows[own], float(np.median(strengths)))

    smooth = np.stack([cv2.GaussianBlur(window, (0, 0), 0.8 / mpp) for window in total])
    roughness = float(np.median(np.abs(total - smooth)[own] / np.maximum(smooth[own], 0.1)))
    own_hue = marker & (hue_angle(windows, density) < OTHER_STAIN_DEGREES)
    # Packed lymphocytes also leave no gaps, but are small and rough.
    if _in_sheets(total, own_hue, distance) and (diameter >= 10 or roughness < ROUGHEST_SHEET):
        return Look(density, "cytoplasm", round(diameter, 1) if diameter >= 13 else SHEET_CELL_UM)
    core = float(np.median(total[:, distance < min(0.3 * diameter, 2)]))
    hollow = profile[0] < 0.6 * profile[peak]
    pattern = "nuclear" if core > dark_core else _pattern(diameter, roughness, core, hollow)
    return Look(density, pattern, round(diameter, 1))


def _nearest_hue(windows: np.ndarray, marker: np.ndarray, distance: np.ndarray) -> np.ndarray:
    """Return the hue of the stain closest to a typical dot. Each has one vote, however much stain lies round it."""
    outwards = np.argsort(distance, axis=None)
    nearest = (
        window.reshape(-1, 3)[outwards][own.ravel()[outwards]] for window, own in zip(windows, marker, strict=True)
    )
    votes = np.array([pixels[:NEAREST_PIXELS].sum(axis=0) for pixels in nearest if len(pixels)])
    return votes[hue_angle(votes[:, None], votes).sum(axis=1).argmin()]


def _in_sheets(total: np.ndarray, stained: np.ndarray, distance: np.ndarray) -> bool:
    """A lone epithelial cell is as solid as a nucleus. Sheets show as wide stain, about as dense as at the dots."""
    is_centre = distance < 1.5
    centre = (total * (stained | (total > DARK_NUCLEUS)))[:, is_centre].mean()  # a dark centre has lost its hue
    ring = (total * stained)[:, (distance > 3) & (distance < 6.5)].mean()
    return bool(ring > 0.7 * centre and stained[:, (distance > 5) & (distance < 9)].mean() > 0.19)


def _pattern(diameter: float, roughness: float, core: float, hollow: bool) -> Pattern:
    if roughness < min(0.04 + 0.025 * core, 0.15) and not hollow:  # smooth, and stained right through
        return "nuclear"
    if hollow:
        return "cytoplasm" if diameter >= 13 else "membrane"
    return "granular" if diameter > 8.2 else "membrane"  # ragged, and larger than a lymphocyte


def stain_density(pixels: np.ndarray, strength: float | None = None) -> np.ndarray:
    """Return the density of a well-stained cell, from marker pixels (n, 3) that are mostly of one stain."""
    unclipped = pixels[pixels.max(axis=1) < CLIPPED]
    strength = strength or np.percentile(pixels.sum(axis=1), WELL_STAINED)
    return _typical(unclipped if len(unclipped) > 10 else pixels, np.clip(strength, 1.5, DARKEST_PICK))


def _typical(pixels: np.ndarray, strength: float) -> np.ndarray:
    """Return the pixels' usual hue at this strength, from the half that counterstain has dulled least."""
    shades = hues(pixels)
    usual = np.median(shades, axis=0) - GREY
    if np.linalg.norm(usual) > 0.1:
        vividness = shades @ usual
        shades = shades[vividness >= np.median(vividness)]
    return hues(np.median(shades, axis=0).clip(0)) * strength
