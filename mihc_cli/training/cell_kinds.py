"""How each kind of single cell looks. Strengths are optical densities summed over R, G and B."""

import math

import numpy as np

from mihc_cli.networks.cell_net import MPP
from mihc_cli.training.canvas import COUNTERSTAIN, DOUBTFUL, NEUTRAL, Canvas, Ellipse, Window, soft_step

# The mean density over a profile, and its radius in µm, between which observers disagree that it is a stained cell.
FAINT, CLEAR = 0.13, 0.24
TINY, WHOLE = 1.35, 1.75


def draw_nucleus(canvas: Canvas, shape: Ellipse, window: Window, strength: float) -> np.ndarray:
    """Draw a counterstained nucleus, open and rimmed if it is large, and return how far inside it each pixel is."""
    rng = canvas.rng
    inward = canvas.inward(shape, window, rng.uniform(0.1, 0.4))
    openness = rng.uniform(0, min(0.75, 0.2 * shape.radius))
    chromatin = 1 - openness * soft_step(inward - 0.9, 0.9)
    chromatin += rng.uniform(0.05, 0.22) * (canvas.mottle[window] + 0.7 * canvas.grain[window] + canvas.patches[window])
    if shape.radius > 3 and rng.random() < 0.4:
        x, y = rng.normal((shape.x, shape.y), shape.radius * 0.5)
        chromatin += rng.uniform(0.3, 0.9) * soft_step(canvas.inward(Ellipse(x, y, rng.uniform(0.5, 1)), window), 0.7)
    density = strength * chromatin.clip(0.1) * soft_step(inward, rng.uniform(0.5, 1.1))
    grey = rng.uniform(0, 0.5)
    canvas.layers[COUNTERSTAIN][window] += density * (1 - grey)
    canvas.layers[NEUTRAL][window] += density * grey
    return inward


def draw_unstained(canvas: Canvas, shape: Ellipse, strength: float) -> None:
    window = canvas.window(shape)
    canvas.add_cell(shape, canvas.unstained, window, draw_nucleus(canvas, shape, window, strength))


def draw_nuclear(canvas: Canvas, shape: Ellipse, stain: int, strength: float, counterstain: float) -> None:
    rng, window = canvas.rng, canvas.window(shape)
    draw_nucleus(canvas, shape, window, counterstain * rng.uniform(0.2, 1))
    inward = canvas.inward(shape, window, rng.uniform(0.1, 0.5))
    strength = canvas.spread(strength * 1.5, 0.85)
    texture = np.exp(rng.uniform(0.1, 0.5) * canvas.mottle[window] + rng.uniform(0.1, 0.4) * canvas.patches[window])
    halo = rng.uniform(0, 0.08) * soft_step(inward + 1, 2.5)
    canvas.layers[stain][window] += strength * (texture * soft_step(inward - 0.15, rng.uniform(0.6, 1.4)) + halo)
    canvas.add_cell(shape, stain, window, inward)


def draw_membranous(canvas: Canvas, shape: Ellipse, stains: list[int], strength: float, counterstain: float) -> None:
    """Draw a lymphocyte: a broken ring over a tinted nucleus. A second stain is co-expressed, more weakly."""
    rng, window = canvas.rng, canvas.window(shape)
    if shape.radius > 2.2:
        draw_nucleus(canvas, shape._replace(radius=shape.radius * rng.uniform(0.55, 0.8)), window, counterstain)
    inward = canvas.inward(shape, window, rng.uniform(0.2, 0.75))
    ring = 1 - rng.uniform(0.05, 0.9) * soft_step(inward - rng.uniform(0.9, 1.7), 1)
    ring *= soft_step(inward, rng.uniform(0.6, 1.4))
    unevenness = rng.uniform(0.25, 1.3)
    texture = np.exp(unevenness * (0.3 * canvas.grain[window] + 0.45 * canvas.mottle[window] - 0.15))
    texture *= soft_step(canvas.patches[window] + 0.6 * canvas.mottle[window] + rng.uniform(-0.3, 3), 1.6)
    density = canvas.spread(strength * 0.78, 0.48) * ring * texture.clip(max=2)
    canvas.layers[stains[0]][window] += density
    if len(stains) > 1:
        canvas.layers[stains[1]][window] += density * rng.uniform(0, 0.45) * soft_step(-canvas.patches[window], 2)
    _record(canvas, shape, stains[0], window, inward, density)


def draw_granular(canvas: Canvas, shape: Ellipse, stain: int, strength: float, counterstain: float) -> None:
    """Draw a macrophage: ragged and speckled, often round a nucleus or vacuole, with thin processes."""
    rng, window = canvas.rng, canvas.window(shape, margin=4)
    inward = canvas.inward(shape, window, rng.uniform(0.25, 1.1))
    speckle = 0.55 * canvas.grain[window] + 0.65 * canvas.mottle[window] + 0.5 * canvas.patches[window]
    speckle *= rng.uniform(0.3, 1.2)
    density = soft_step(inward + 0.45 * speckle, rng.uniform(1, 2.2)) * np.exp(
        rng.uniform(0.25, 0.6) * speckle.clip(max=1.3)
    )
    if shape.radius > 2.6 and rng.random() < 0.5:
        x, y = rng.normal((shape.x, shape.y), shape.radius * 0.3)
        hollow = shape._replace(x=x, y=y, radius=shape.radius * rng.uniform(0.45, 0.8))
        within = draw_nucleus(canvas, hollow, window, counterstain * (rng.random() < 0.75))
        density *= 1 - rng.uniform(0.45, 0.97) * soft_step(within, 1)
    strength = canvas.spread(strength * 0.8, 0.35)
    canvas.layers[stain][window] += strength * density
    # Shed granules are common, so a profile has to be larger to count.
    _record(canvas, shape._replace(radius=shape.radius * 0.92), stain, window, inward + 0.2, strength * density * 0.25)
    for _ in range(rng.poisson(1.4)):
        angle = shape.angle + rng.normal(0, 0.7) + math.pi * rng.integers(2)
        reach = (shape.radius * math.sqrt(shape.aspect) + rng.uniform(0, 3)) / MPP
        x, y = shape.x + reach * math.cos(angle), shape.y + reach * math.sin(angle)
        draw_debris(canvas, Ellipse(x, y, rng.uniform(0.5, 1.4), rng.uniform(2, 12), angle), stain, strength)


def draw_budding(canvas: Canvas, shape: Ellipse, stain: int, strength: float, counterstain: float) -> None:
    """Draw a lone epithelial cell, or a piece of one: dense smooth cytoplasm that may hide its nucleus."""
    rng, window = canvas.rng, canvas.window(shape)
    inward = canvas.inward(shape, window, rng.uniform(0.2, 0.6))
    texture = np.exp(rng.uniform(0.05, 0.22) * canvas.mottle[window] + rng.uniform(0.1, 0.35) * canvas.patches[window])
    density = canvas.spread(strength * 1.25, 0.35) * texture * soft_step(inward, rng.uniform(0.8, 2))
    if shape.radius > 3.3 and rng.random() < 0.65:
        x, y = rng.normal((shape.x, shape.y), shape.radius * 0.2)
        nucleus = shape._replace(x=x, y=y, radius=shape.radius * rng.uniform(0.35, 0.7))
        density *= 1 - rng.uniform(0.3, 1) * soft_step(draw_nucleus(canvas, nucleus, window, counterstain), 1.5)
    canvas.layers[stain][window] += density
    _record(canvas, shape._replace(radius=shape.radius * 0.52), stain, window, inward, density)


def draw_debris(canvas: Canvas, shape: Ellipse, stain: int, strength: float) -> None:
    """Draw stain that is no cell: a speck, a cut process or a wisp."""
    window = canvas.window(shape, margin=2)
    inward = canvas.inward(shape, window, 0.5)
    speckle = 0.6 * canvas.grain[window] + 0.7 * canvas.mottle[window]
    canvas.layers[stain][window] += strength * soft_step(inward, 1) * soft_step(speckle + 0.4, 2.2)


def _record(
    canvas: Canvas, shape: Ellipse, stain: int, window: Window, inward: np.ndarray, density: np.ndarray
) -> None:
    visible = density.sum() / max(np.count_nonzero(inward > 0), 1)
    if visible >= CLEAR and shape.radius >= WHOLE:
        canvas.add_cell(shape, stain, window, inward)
    elif shape.radius >= TINY and (visible >= FAINT or shape.radius > 2.2):
        canvas.add_cell(shape, DOUBTFUL, window, inward)
