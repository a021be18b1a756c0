"""Stains found in unlabelled tissue from their rough colours: their true colours, patterns and cell sizes.

On the plane of hues, a stain's pixels make a streak that runs outwards from grey, because tissue dulls them.
"""

import cv2
import numpy as np
from scipy.ndimage import maximum_filter, uniform_filter

from mihc_cli.stains.optics import hue_angle, hues, tints
from mihc_cli.stains.picking import LEAST_MARKER, REACH_UM, Look, is_marker, look_of, stain_density
from mihc_cli.stains.separability import ALIKE_DEGREES

LEAST_STRONG = 1.1  # optical density summed over R, G and B
DARKEST_CHANNEL = 2.0
MOST_PIXELS = 50_000
LEAST_PIXELS = 20
REACHES = (3, 3, 2, 2, 2, 2)  # in streak widths, for each round
BLACK = 0.12  # from grey, on the plane of hues
CELL_UM = 2.0
LEAST_CELLS, MOST_CELLS = 8, 100


def strong_pixels(patches: np.ndarray, counterstain: np.ndarray) -> np.ndarray:
    """Return a sample (n, 3) of the clearly stained pixels of density patches, averaged 2×2 against lens fringes."""
    pixels = uniform_filter(patches, (1, 2, 2, 1))[:, 1::2, 1::2]
    pixels = pixels[pixels.sum(axis=-1) > LEAST_STRONG]
    pixels = pixels[is_marker(pixels, counterstain)]
    return pixels[:: len(pixels) // MOST_PIXELS + 1]


def refined(pixels: np.ndarray, rough: np.ndarray) -> list[np.ndarray | None]:
    """Move each rough density (stains, 3) to its own streak among strong pixels. A stain with none gets None."""
    clear = pixels[pixels.max(axis=1) < DARKEST_CHANNEL]
    present = np.ones(len(rough), bool)
    found, lost = _streaks(clear, rough, present)
    while lost.any():  # an absent stain wanders off and takes others' pixels, so hold it still and start again
        present[np.where(lost, hue_angle(found, rough), -1).argmax()] = False
        found, lost = _streaks(clear, rough, present)
    owners = owners_of(pixels, found, REACHES[0])
    return [
        hues(density) * stain_density(pixels[owners == index]).sum()
        if present[index] and (owners == index).any()
        else None
        for index, density in enumerate(found)
    ]


def _streaks(pixels: np.ndarray, rough: np.ndarray, moving: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the densities after moving, and which of those that moved came to no streak of their own."""
    found = rough.copy()
    for reach in REACHES:
        owners = owners_of(pixels, found, reach)
        for index in np.flatnonzero(moving):
            if len(own := pixels[owners == index]) >= LEAST_PIXELS:
                found[index] = stain_density(own)
    moved = hue_angle(found, rough)
    merged = (hue_angle(found[:, None], found) < ALIKE_DEGREES) & (hue_angle(rough[:, None], rough) >= ALIKE_DEGREES)
    strayed = (merged & (moved[:, None] > moved)).any(axis=1)
    return found, moving & (strayed | ~np.array([_is_streak(pixels, density) for density in found]))


def _offsets(pixels: np.ndarray, densities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return how far each pixel lies along and across each stain's streak, in the streak's usual spread."""
    centres = tints(densities) @ (1, 1j)
    vividness = np.abs(centres)
    offsets = ((tints(pixels) @ (1, 1j))[:, None] - centres) * np.exp(-1j * np.angle(centres))
    return offsets.real / (0.04 + 0.3 * vividness), offsets.imag / (0.04 + 0.05 * vividness)


def owners_of(pixels: np.ndarray, densities: np.ndarray, reach: float = np.inf) -> np.ndarray:
    """Return the stain whose streak each pixel is nearest, or −1 if none is within reach."""
    distances = np.hypot(*_offsets(pixels, densities))
    return np.where(distances.min(axis=1) < reach, distances.argmin(axis=1), -1)


def _is_streak(pixels: np.ndarray, density: np.ndarray) -> bool:
    """The flank of another stain's streak has more pixels on one side than in its middle.

    Streaks crowd together near grey, so only the outer end counts. Black lies at grey, and has no outer end.
    """
    along, across = _offsets(pixels, density[None])
    counted = np.abs(along) < 0.7 if np.linalg.norm(tints(density)) < BLACK else (along > -0.2) & (along < 1.5)
    left, middle, right = np.histogram(across[counted], (-1.5, -0.5, 0.5, 1.5))[0]
    return middle >= max(LEAST_PIXELS / 2, 1.2 * left, 1.2 * right)


def looks_in(patches: np.ndarray, densities: np.ndarray, counterstain: np.ndarray, mpp: float) -> list[Look | None]:
    """Describe each stain by the spots where it gathers, or give None if they do not show its pattern."""
    marker = patches.sum(axis=-1) > LEAST_MARKER
    marker[marker] = is_marker(patches[marker], counterstain)
    owners = np.full(marker.shape, -1, np.int8)
    owners[marker] = owners_of(patches[marker], densities)
    return [_look(patches, owners, index, counterstain, mpp) for index in range(len(densities))]


def _look(patches: np.ndarray, owners: np.ndarray, index: int, counterstain: np.ndarray, mpp: float) -> Look | None:
    reach = round(REACH_UM / mpp)
    spots = []
    for number, (patch, own) in enumerate(zip(patches, owners == index, strict=True)):
        if own.any():
            amount = cv2.GaussianBlur(patch.sum(axis=-1) * own, (0, 0), CELL_UM / mpp)
            peaks = ((amount == maximum_filter(amount, reach // 2)) & (amount > 0.6))[reach:-reach, reach:-reach]
            spots += [(amount[y + reach, x + reach], number, y, x) for y, x in np.argwhere(peaks)]
    if len(spots) < LEAST_CELLS:
        return None
    whole_cells = sorted(spots, reverse=True)[
        : np.clip(len(spots) // 3, LEAST_CELLS, MOST_CELLS)
    ]  # the rest are pieces
    places = [np.s_[number, y : y + 2 * reach + 1, x : x + 2 * reach + 1] for _, number, y, x in whole_cells]
    windows = np.stack([patches[place] * np.isin(owners[place], (index, -1))[..., None] for place in places])
    look = look_of(windows, counterstain, mpp, dark_core=np.inf)  # the spots were chosen for being dark
    # With no dot to mark a cell's centre, solid cytoplasm looks like a nucleus.
    return None if look is None or look.pattern == "nuclear" else look
