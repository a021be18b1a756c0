"""What a panel's colours cannot tell apart. A camera has three channels, so hues have only two dimensions."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from mihc_cli.stains.optics import hue_angle, hues
from mihc_cli.stains.panel import Panel

ALIKE_DEGREES = 10.0
SAME_HUE_DEGREES = ALIKE_DEGREES / 2  # how far one cell's hue strays from its stain's
MIXING_SHARES = np.linspace(1 / 3, 2 / 3, 9)[:, None]  # of the second stain in a double-positive cell
COUNTERSTAIN_SHARES = np.linspace(0, 0.2, 9)[:, None]  # in a well-stained cell, beyond that in its picked colour
Colours = dict[tuple[str, ...], np.ndarray]  # the densities that cells with these stains may have


class AlikePair(NamedTuple):
    first: str
    second: str
    degrees: float

    def __str__(self) -> str:
        return f"{self.first} and {self.second} are too alike to separate: their hues are {int(self.degrees)}° apart."


class UnclearMixture(NamedTuple):
    """`looks_like` names one stain, or two that are mixed."""

    first: str
    second: str
    looks_like: tuple[str, ...]

    def __str__(self) -> str:
        rival = " with ".join(self.looks_like) + (" alone" if len(self.looks_like) == 1 else "")
        return f"{self.first} with {self.second} looks like {rival}."


def alike_pairs(panel: Panel) -> list[AlikePair]:
    """Return the pairs of dyes, counterstain included, that colour cannot separate, the most alike first."""
    pairs = (
        AlikePair(first.name, second.name, float(hue_angle(one, other)))
        for (first, one), (second, other) in combinations(zip(panel.dyes, panel.densities(), strict=True), 2)
    )
    return sorted((pair for pair in pairs if pair.degrees < ALIKE_DEGREES), key=lambda pair: pair.degrees)


def unclear_mixtures(panel: Panel) -> list[UnclearMixture]:
    """Return the pairs of stains, in the panel's order, whose co-expression colour cannot support.

    Of such a pair's mixtures from 1:2 to 2:1, a third are too like one dye, or half have the hue of a pair that is
    not. A nuclear stain does not mix with one that fills the cytoplasm of a large cell, so those two need only differ.
    """
    dyes = dict(zip((dye.name for dye in panel.dyes), hues(panel.densities()), strict=True))
    counterstain = dyes[panel.counterstain.name]
    alone: Colours = {(name,): _mixed(dye, counterstain, COUNTERSTAIN_SHARES) for name, dye in dyes.items()}
    together: Colours = {
        (first.name, second.name): _mixed(dyes[first.name], dyes[second.name], MIXING_SHARES)
        for first, second in combinations(panel.stains, 2)
        if {first.pattern, second.pattern} != {"nuclear", "cytoplasm"}
        or hue_angle(dyes[first.name], dyes[second.name]) < 2 * ALIKE_DEGREES
    }
    like_a_dye = {pair: _nearest_rival(mixtures, alone, 1 / 3, ALIKE_DEGREES) for pair, mixtures in together.items()}
    unclear = []
    for pair, mixtures in together.items():
        others = {other: colours for other, colours in together.items() if other != pair and not like_a_dye[other]}
        if rival := like_a_dye[pair] or _nearest_rival(mixtures, others, 1 / 2, SAME_HUE_DEGREES):
            unclear.append(UnclearMixture(pair[0], pair[1], rival))
    return unclear


def _mixed(first: np.ndarray, second: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return (1 - shares) * first + shares * second


def _nearest_rival(mixtures: np.ndarray, rivals: Colours, share: float, degrees: float) -> tuple[str, ...] | None:
    apart = {names: np.quantile(hue_angle(mixtures[:, None], rivals[names]).min(axis=1), share) for names in rivals}
    return min((names for names in apart if apart[names] < degrees), key=apart.__getitem__, default=None)
