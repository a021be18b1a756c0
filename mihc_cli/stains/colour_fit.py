"""How well a panel explains a slide's colours. Only hues count, so a weak or a strong slide fits as well as any."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import shapely

from mihc_cli.stains.optics import tints, transmitted
from mihc_cli.stains.panel import Panel

FIT_MPP = 1.65  # pixels this large average out noise, JPEG and lens fringes
PALEST_TISSUE = 0.15  # optical density summed over R, G and B
DARKEST_HUE = 2.3  # in one channel; beyond it, stray light and the camera decide the hue
MOST_VIVID = 2.0  # thin chromogen lies up to this many times as far from grey as its picked colour
MOST_VIVID_MIXED = 1.1
FOREIGN_TINT, MARKED_TINT = 0.1, 0.07  # how far on the plane of hues from the panel, and from the counterstain
NOISE = 0.03  # optical density that a slightly wrong white level leaves unexplained
LEAST_PIXELS = 200
MOST_UNEXPLAINED = 0.02  # this and the next are set with benchmarks/panels.py
LEAST_UNMARKED = 0.15


@dataclass(frozen=True)
class ColourFit:
    unexplained: float  # share of the tissue's density whose hue no mixture of the panel's dyes gives
    unmarked: float  # share of the tissue's area that shows counterstain alone, or nothing
    colour: tuple[int, int, int] | None = None  # the usual colour of what is unexplained

    @property
    def problem(self) -> str | None:
        """Why the slide is flagged, as a clause to follow its name, or None if the panel fits."""
        if self.unexplained > MOST_UNEXPLAINED:
            return f"{self.unexplained:.0%} of its stain has colours that the panel lacks, such as RGB {self.colour}"
        if self.unmarked < LEAST_UNMARKED:
            return f"only {self.unmarked:.0%} of its tissue shows counterstain alone; it may be H&E or another stain"
        return None


def colour_fit(panel: Panel, density: np.ndarray) -> ColourFit:
    """Judge a sample of a slide: densities (..., 3) over its own glass, at FIT_MPP. Glass alone fits any panel."""
    pixels = density[(density.sum(axis=-1) > PALEST_TISSUE) & (density.max(axis=-1) < DARKEST_HUE)]
    if len(pixels) < LEAST_PIXELS:
        return ColourFit(0.0, 1.0)
    totals, dyes = pixels.sum(axis=1), tints(panel.densities())
    points, slack = shapely.points(tints(pixels)), NOISE / totals
    counterstain = _mixtures(MOST_VIVID * dyes[-1:])
    single = [_mixtures([MOST_VIVID * stain, dyes[-1]]) for stain in dyes[:-1]]
    gamut = shapely.union_all([counterstain, *single, _mixtures(MOST_VIVID_MIXED * dyes)])
    foreign = shapely.distance(gamut, points) > FOREIGN_TINT + slack
    unmarked = shapely.distance(counterstain, points) <= MARKED_TINT + slack
    colour = tuple(transmitted(_most_usual(pixels[foreign]), panel.background).tolist()) if foreign.any() else None
    return ColourFit(float(totals[foreign].sum() / totals.sum()), float(unmarked.mean()), colour)


def _mixtures(dye_tints: Iterable[np.ndarray]) -> shapely.Geometry:
    """The tints of every mixture of these dyes and grey tissue."""
    return shapely.multipoints([(0, 0), *dye_tints]).convex_hull


def _most_usual(pixels: np.ndarray) -> np.ndarray:
    """Two foreign colours would average to a third, so take the commonest direction from grey."""
    x, y = tints(pixels).T
    sectors = (np.degrees(np.arctan2(y, x)) % 360 // 30).astype(int)
    return np.quantile(pixels[sectors == np.bincount(sectors, pixels.sum(axis=1)).argmax()], 0.75, axis=0)
