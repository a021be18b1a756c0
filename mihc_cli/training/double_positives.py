"""A second stain on some of the simulated cells."""

import math
from collections.abc import Sequence

import numpy as np

from mihc_cli.networks.cell_net import MPP
from mihc_cli.training.canvas import DOUBTFUL, Canvas, soft_step
from mihc_cli.training.epithelium import Marker

LEAST_DENSITY = 0.5  # mean over the cell, summed over R, G and B; a fainter second stain is not clearly there
LEAST_AREA_UM2 = 20  # nor is one on the tip of a cell


def draw_second_stains(canvas: Canvas, markers: Sequence[Marker], pairs: np.ndarray) -> None:
    """Give some stained cells a partner of their stain: in the nucleus if it is nuclear, else where the first lies."""
    rng = canvas.rng
    is_nuclear = np.array([marker.pattern == "nuclear" for marker in markers])
    # A cell with a stained nucleus and a stained body is drawn body first.
    partners = pairs & (is_nuclear | ~is_nuclear[:, None])
    share = rng.uniform(0.05, 0.45)
    for row, (shape, first) in enumerate(canvas.cells):
        if first in (DOUBTFUL, canvas.unstained) or not partners[first].any() or rng.random() > share:
            continue
        second = int(rng.choice(np.flatnonzero(partners[first])))
        window = canvas.window(shape, margin=6)
        own = canvas.cell_map[window] == row + 1
        if own.sum() * MPP**2 < LEAST_AREA_UM2:
            continue
        # The noise is turned round so that the two stains do not share their texture.
        mottle, patches = canvas.mottle[::-1, ::-1][window], canvas.patches[::-1, ::-1][window]
        texture = np.exp(rng.uniform(0.1, 0.45) * mottle + rng.uniform(0.1, 0.35) * patches)
        if is_nuclear[second] and not is_nuclear[first]:
            radius = min(shape.radius, rng.uniform(0.6, 0.8) * MPP * math.sqrt(own.sum() / math.pi))
            nucleus = soft_step(canvas.inward(shape._replace(radius=radius), window, 0.25), rng.uniform(0.6, 1.2))
            room, density = 1.0, canvas.spread(markers[second].strength, 0.35) * texture * nucleus
        else:
            room = rng.uniform(0.6, 1)  # two chromogens in one place leave less of each
            density = canvas.layers[first][window] * own * texture * room * rng.uniform(0.5, 1)
        if density[own].mean() >= LEAST_DENSITY:
            canvas.layers[first][window][own] *= room
            canvas.layers[second][window] += density
            canvas.second_stains[row] = second
