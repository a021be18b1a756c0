"""How well a panel explains a slide's colours. Only hues count, so a weak or a strong slide fits as well as any."""

from dataclasses import dataclass

import numpy as np
import shapely

from mihc_cli.stains.optics import tints, transmitted
from mihc_cli.stains.panel import Panel

FIT_MPP = 1.65  # pixels this large average out noise, JPEG and lens fringes
PALEST_TISSUE = 0.15  # optical density summed over R, G and B
DARKEST_HUE = 2.3  # in one channel; beyond it, stray light and the camera decide the hue
MOST_VIVID = 2.0  # thin chromogen lies up to this many times as far from grey as its picked colour
TINT_TOLERANCE = 0.1
NOISE = 0.03  # optical density that a slightly wrong white level leaves unexplained
LEAST_PIXELS = 200
MOST_UNEXPLAINED = 0.01  # this and the next are set with benchmarks/panels.py
LEAST_UNMARKED = 0.2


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
    totals, densities = pixels.sum(axis=1), panel.densities()
    points, tolerance = shapely.points(tints(pixels)), TINT_TOLERANCE + NOISE / totals
    foreign = shapely.distance(_gamut(densities), points) > tolerance
    unmarked = shapely.distance(_gamut(densities[-1:]), points) <= tolerance
    colour = tuple(transmitted(_most_usual(pixels[foreign]), panel.background).tolist()) if foreign.any() else None
    return ColourFit(float(totals[foreign].sum() / totals.sum()), float(unmarked.mean()), colour)


def _gamut(densities: np.ndarray) -> shapely.Geometry:
    """The tints of every mixture of these dyes and grey tissue."""
    return shapely.multipoints([(0, 0), *(MOST_VIVID * tints(densities))]).convex_hull


def _most_usual(pixels: np.ndarray) -> np.ndarray:
    """Two foreign colours would average to a third, so take the commonest direction from grey."""
    x, y = tints(pixels).T
    sectors = (np.degrees(np.arctan2(y, x)) % 360 // 30).astype(int)
    return np.quantile(pixels[sectors == np.bincount(sectors, pixels.sum(axis=1)).argmax()], 0.75, axis=0)
