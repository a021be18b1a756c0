"""Simulated sheets and glands: packed cells whose cytoplasm runs together, with vacuoles and uneven staining."""

from typing import NamedTuple

import cv2
import numpy as np

from mihc_cli.networks.cell_net import MPP
from mihc_cli.training.canvas import COUNTERSTAIN, DOUBTFUL, NEUTRAL, Canvas, Ellipse, soft_step
from mihc_cli.training.cell_kinds import draw_nuclear, draw_nucleus, draw_unstained

FAINT, CLEAR = 0.3, 0.55  # density round a nucleus between which observers disagree that its cell is stained


class Marker(NamedTuple):
    """One stain as it appears in one piece of tissue."""

    stain: int
    pattern: str
    radius: float
    strength: float


def draw_epithelium(canvas: Canvas, depth: np.ndarray, marker: Marker | None, counterstain: float) -> None:
    """Fill the pixels where `depth`, in µm, is positive."""
    rng = canvas.rng
    sheet = soft_step(depth + 0.5 * canvas.patches, 2.5)
    cytoplasm = (
        counterstain * rng.uniform(0.05, 0.5) * sheet * (1 + rng.uniform(0.1, 0.3) * (canvas.patches + canvas.mottle))
    )
    canvas.layers[COUNTERSTAIN] += cytoplasm * 0.4
    canvas.layers[NEUTRAL] += cytoplasm * 0.6
    if marker is not None and marker.pattern != "nuclear":
        _draw_stained_sheet(canvas, depth, marker, counterstain)
        return
    radius = canvas.spread(marker.radius if marker else 3.4, 0.18)
    positive = rng.uniform(0.1, 0.8)
    packing, aspect = rng.uniform(0.85, 1.45), canvas.spread(1.45, 0.2)
    if marker is None and rng.random() < 0.45:  # columnar: long nuclei that lie over one another in a section
        packing, aspect, counterstain = rng.uniform(0.62, 0.9), canvas.spread(1.9, 0.2), counterstain * 0.7
        canvas.layers[NEUTRAL] += cytoplasm * rng.uniform(0, 1.2)
    for shape in _pack(canvas, depth, radius, packing, aspect, upright=rng.random() < 0.6, variety=0.24):
        if marker and rng.random() < positive:
            draw_nuclear(canvas, shape, marker.stain, marker.strength, counterstain)
        else:
            draw_unstained(canvas, shape, canvas.spread(counterstain * 0.85, 0.25))


def _pack(
    canvas: Canvas, depth: np.ndarray, radius: float, packing: float, aspect: float, upright: bool, variety: float
) -> list[Ellipse]:
    """Place nuclei in the sheet, standing on its edge if `upright` and else lying along it."""
    rng = canvas.rng
    rows, columns = np.nonzero(depth > 1)
    slope_y, slope_x = np.gradient(depth)
    turn = 0 if upright else np.pi / 2
    shapes = []
    for pick in rng.permutation(len(rows))[: int(len(rows) * (MPP / (radius * packing)) ** 2)]:
        row, column = rows[pick], columns[pick]
        angle = float(np.arctan2(slope_y[row, column], slope_x[row, column]) + turn + rng.normal(0, 0.35))
        size, stretch = canvas.spread(radius, variety), max(1, canvas.spread(aspect, 0.22))
        shape = Ellipse(float(column + rng.random()), float(row + rng.random()), size, stretch, angle)
        if canvas.claim(shape, packing):
            shapes.append(shape)
    return shapes


def _draw_stained_sheet(canvas: Canvas, depth: np.ndarray, marker: Marker, counterstain: float) -> None:
    rng = canvas.rng
    packing = rng.uniform(1.15, 1.8)
    radius = canvas.spread(marker.radius * 0.56, 0.2)
    shapes = _pack(canvas, depth, radius, packing, canvas.spread(1.4, 0.2), upright=rng.random() < 0.3, variety=0.3)
    if not shapes:
        return
    nearest = np.full(depth.shape, -9, np.float32)  # how far inside the nearest nucleus
    second = nearest.copy()
    owner = np.zeros(depth.shape, int)
    # A cell is cut through its nucleus, beside it, or is not a cell but a vacuole.
    kinds = rng.choice(["nucleus", "solid", "vacuole"], len(shapes), p=rng.dirichlet([13, 2.5, 2.5]))
    for number, (shape, kind) in enumerate(zip(shapes, kinds, strict=True)):
        if kind == "vacuole":
            shape = shape._replace(radius=shape.radius * rng.uniform(0.6, 1.7))
        window = canvas.window(shape, margin=12)
        strength = canvas.spread(counterstain * 0.7, 0.3) if kind == "nucleus" else 0
        inward = draw_nucleus(canvas, shape, window, strength)
        second[window] = np.maximum(second[window], np.minimum(inward, nearest[window]))
        owner[window][inward > nearest[window]] = number
        nearest[window] = np.maximum(nearest[window], inward)

    # Stain reaches a little past each nucleus, and fills the sheet between them.
    body = np.maximum(nearest + rng.uniform(0.9, 2.6), np.minimum(depth + 0.5, nearest + 11)) + 0.7 * canvas.patches
    in_nucleus = soft_step(nearest + 0.15 * canvas.mottle, rng.uniform(0.7, 1.8))
    hollowness = np.select([kinds == "solid", kinds == "vacuole"], [0, 1], 1 - rng.beta(0.6, 3.5, len(shapes)))
    vacuole = in_nucleus * (kinds == "vacuole")[owner]
    canvas.layers[COUNTERSTAIN:] *= 1 - vacuole * rng.uniform(0.7, 1)
    level = np.exp(rng.normal(0, rng.uniform(0.15, 0.55), len(shapes)) + 0.35 * (kinds != "nucleus"))[owner]
    level = cv2.GaussianBlur(level.astype(np.float32), (0, 0), 1.5)
    level *= soft_step(canvas.noise(14) + rng.uniform(0.3, 2.5), 2.2)
    borders = np.exp(-np.minimum(nearest - second, 2 * np.abs(body - 0.7)) / rng.uniform(1, 2.5))
    border_share = rng.uniform(0.8, 1) if marker.pattern == "membrane" else rng.uniform(0, 0.65)
    density = marker.strength * canvas.spread(1.1, 0.32) * level * (1 - border_share + 1.6 * border_share * borders)
    # Weak stain is grainy, and strong stain smooth.
    graininess = rng.uniform(0.15, 0.5) / (0.6 + density * 0.5)
    density *= np.exp(graininess * (0.8 * canvas.grain + 0.7 * canvas.mottle) + rng.uniform(0.1, 0.45) * canvas.patches)
    density *= soft_step(body, rng.uniform(0.8, 2)) * (1 - hollowness[owner] * in_nucleus)
    # Where a sheet tears or thins, only strands of it are left.
    density *= soft_step(canvas.noise(rng.uniform(1.5, 4)) + rng.uniform(0.5, 3) + (nearest > -1), 1)
    canvas.layers[marker.stain] += density

    around = (nearest < 0) & (nearest > -2) & (body > 0)
    visible = np.bincount(owner[around], density[around], len(shapes)) / np.maximum(
        np.bincount(owner[around], minlength=len(shapes)), 1
    )
    for number, (shape, kind) in enumerate(zip(shapes, kinds, strict=True)):
        window = canvas.window(shape, margin=5)
        own = np.where(owner[window] == number, nearest[window], -9)
        cell = np.minimum(own + 4, body[window])
        if kind == "nucleus" and visible[number] < FAINT:
            canvas.add_cell(shape, canvas.unstained, window, own)
        elif kind != "vacuole" and visible[number] >= FAINT:
            clear = visible[number] >= (CLEAR if kind == "nucleus" else 2.5 * CLEAR)
            canvas.add_cell(shape, marker.stain if clear else DOUBTFUL, window, cell)
