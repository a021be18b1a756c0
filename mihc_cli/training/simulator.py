"""Tissue simulated from a panel: stroma, epithelium, glass, scattered and clustered cells, and debris."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from mihc_cli.networks.cell_net import MPP
from mihc_cli.stains.panel import Panel
from mihc_cli.stains.picking import USUAL_STRENGTH
from mihc_cli.training.canvas import COUNTERSTAIN, NEUTRAL, Canvas, Ellipse, Tissue, soft_step
from mihc_cli.training.cell_kinds import (
    draw_budding,
    draw_debris,
    draw_granular,
    draw_membranous,
    draw_nuclear,
    draw_unstained,
)
from mihc_cli.training.double_positives import draw_second_stains
from mihc_cli.training.epithelium import Marker, draw_epithelium

SCATTERED = {"granular": 3, "membrane": 1.3, "nuclear": 1.3, "cytoplasm": 0.45}  # how common, among lone cells
SHEET_RADIUS = 5.5  # µm; stained cells larger than this grow in sheets


def simulate_tissue(panel: Panel, size: int, rng: np.random.Generator, pairs: np.ndarray | None = None) -> Tissue:
    """Return a square of `size` pixels at the network's pixel size, with the truth about every cell.

    `pairs` (stains, stains) is true for the stains that some cells carry together.
    """
    canvas = Canvas(len(panel.stains), size, rng)
    markers = list(_markers(panel, canvas))
    counterstain = canvas.spread(0.62, 0.42)
    relief = canvas.noise(rng.uniform(7, 22))
    epithelium, lumen = _layout(canvas, relief)
    angles = _draw_stroma(canvas, counterstain)
    canvas.layers *= soft_step(-lumen + 0.6 * canvas.patches, rng.uniform(1, 4))

    in_sheets = [m for m in markers if m.pattern in ("cytoplasm", "nuclear") or m.radius > SHEET_RADIUS]
    in_sheets = [m for m in in_sheets if m.pattern != "granular"]
    sheet_marker = in_sheets[rng.integers(len(in_sheets))] if in_sheets and rng.random() < 0.72 else None
    draw_epithelium(canvas, epithelium, sheet_marker, counterstain)

    in_stroma = (lumen < 0) & ((epithelium < 0) | (rng.random(relief.shape) < 0.15))
    _scatter_stained(canvas, markers, in_stroma, angles, counterstain)
    for x, y, angle in _places(canvas, in_stroma, angles, canvas.spread(3200, 0.55), clustering=0.5):
        spindle = rng.random() < 0.55
        aspect = rng.uniform(1.8, 6) if spindle else rng.uniform(1, 1.7)
        shape = Ellipse(x, y, canvas.spread(2.3 if spindle else 2.6, 0.22), aspect, angle)
        if canvas.claim(shape, 1.05):
            draw_unstained(canvas, shape, canvas.spread(counterstain, 0.3))
    for x, y, angle in _places(canvas, lumen < 0, angles, canvas.spread(900, 0.8), clustering=0):
        wisp = Ellipse(x, y, canvas.spread(1.2, 0.35), 1 + rng.exponential(3), angle)
        draw_debris(canvas, wisp, rng.choice([COUNTERSTAIN, NEUTRAL]), counterstain * rng.uniform(0.15, 0.6))
    for marker in markers:
        _draw_background_stain(canvas, marker, lumen < 0, epithelium, angles)
    if pairs is not None:
        draw_second_stains(canvas, markers, pairs)
    return canvas.finished()


def _markers(panel: Panel, canvas: Canvas) -> Iterator[Marker]:
    for index, (stain, density) in enumerate(zip(panel.stains, panel.densities().sum(axis=1), strict=False)):
        pattern, radius = str(stain.pattern), stain.cell_diameter_um / 2
        if pattern == "any":
            pattern = canvas.rng.choice(["nuclear", "membrane", "cytoplasm", "granular"], p=[0.5, 0.22, 0.18, 0.1])
            radius *= {"nuclear": 0.9, "membrane": canvas.rng.choice([0.85, 1.6]), "cytoplasm": 1.6}.get(pattern, 1)
        if pattern == "nuclear":  # tumour nuclei differ greatly in size between cases
            radius = canvas.spread(radius, 0.2)
        # A picked colour says little about how dark the usual cell is.
        yield Marker(index, pattern, radius, canvas.spread(math.sqrt(density * USUAL_STRENGTH), 0.18))


def _layout(canvas: Canvas, relief: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return how far, in µm, each pixel is inside epithelium and inside empty space."""
    rng = canvas.rng
    shore = rng.uniform(-0.8, 1.7) if rng.random() < 0.8 else np.inf
    land = _depth(relief + rng.uniform(0, 0.35) * canvas.noise(4) > shore)
    thickness = canvas.spread(13, 0.8)
    holes = _depth(canvas.noise(rng.uniform(4, 14)) > rng.uniform(1.1, 3.5))
    lumen = np.maximum(land - thickness, holes) if rng.random() < 0.75 else holes
    return np.minimum(land, -lumen), lumen


def _depth(mask: np.ndarray) -> np.ndarray:
    inside, outside = (cv2.distanceTransform(side.astype(np.uint8), cv2.DIST_L2, 5) for side in (mask, ~mask))
    return (inside.clip(max=500) - outside.clip(max=500)) * MPP


def _draw_stroma(canvas: Canvas, counterstain: float) -> np.ndarray:
    """Draw wavy fibres, and return the direction that cells lie in at each pixel."""
    rng = canvas.rng
    angle = rng.uniform(0, math.pi)
    y, x = np.indices((canvas.size, canvas.size), np.float32)
    along, across = x * math.cos(angle) + y * math.sin(angle), y * math.cos(angle) - x * math.sin(angle)
    straight = canvas.noise(rng.uniform(1.5, 8), rng.uniform(0.5, 1.3))
    fibres = cv2.remap(straight, along, across + 4 * canvas.noise(14), cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
    texture = 1 + rng.uniform(0.08, 0.4) * fibres + rng.uniform(0.05, 0.35) * canvas.noise(rng.uniform(1.2, 7))
    clefts = soft_step(canvas.noise(rng.uniform(1.2, 3)) + 0.5 * fibres + rng.uniform(0.7, 3), 1)
    stroma = rng.uniform(0.12, 0.5) * counterstain * texture.clip(0) * clefts
    blue = rng.uniform(0, 0.6)
    canvas.layers[COUNTERSTAIN] += stroma * blue
    canvas.layers[NEUTRAL] += stroma * (1 - blue)
    return angle + rng.uniform(0.2, 1.2) * canvas.noise(5)


def _places(
    canvas: Canvas, allowed: np.ndarray, angles: np.ndarray, per_mm2: float, clustering: float
) -> Iterator[tuple[float, float, float]]:
    rng = canvas.rng
    count = rng.poisson(per_mm2 * np.count_nonzero(allowed) * (MPP / 1000) ** 2)
    weights = np.cumsum(allowed * np.exp(clustering * canvas.noise(9)) if clustering else allowed, dtype=float)
    for index in np.searchsorted(weights, rng.random(count) * weights[-1]):
        row, column = divmod(int(index), canvas.size)
        yield column + rng.random(), row + rng.random(), float(angles[row, column])


def _scatter_stained(
    canvas: Canvas, markers: list[Marker], allowed: np.ndarray, angles: np.ndarray, counterstain: float
) -> None:
    rng = canvas.rng
    shares = rng.dirichlet([SCATTERED[marker.pattern] for marker in markers])
    membranous = [marker.stain for marker in markers if marker.pattern == "membrane"]
    for x, y, angle in _places(canvas, allowed, angles, canvas.spread(3300, 0.85), rng.uniform(0.3, 1.4)):
        stain, pattern, radius, strength = markers[rng.choice(len(markers), p=shares)]
        # A section cuts most cells off centre, so profiles are smaller than the cell.
        radius = canvas.spread(radius * 0.86, 0.27 if pattern == "granular" else 0.2) * (
            rng.uniform(0.4, 0.9) if rng.random() < 0.22 else 1
        )
        radius *= rng.uniform(0.35, 1) if pattern == "cytoplasm" else 1
        aspect = 1 + rng.exponential(1.2 if pattern == "granular" else 0.6)
        shape = Ellipse(x, y, radius, min(aspect, 5), angle)
        if not canvas.claim(shape, 0.92 if pattern == "granular" else 0.78):
            continue
        nucleus = canvas.spread(counterstain * 1.1, 0.3)
        if pattern in ("granular", "membrane") and rng.random() < 0.2:  # so that colour decides, and not texture
            pattern = "membrane" if pattern == "granular" else "granular"
        if pattern == "nuclear":
            draw_nuclear(canvas, shape, stain, strength, nucleus)
        elif pattern == "cytoplasm":
            draw_budding(canvas, shape, stain, strength, nucleus)
        elif pattern == "granular":
            draw_granular(canvas, shape, stain, strength, nucleus)
        else:
            second = [int(rng.choice(membranous))] if stain in membranous and rng.random() < 0.3 else []
            draw_membranous(canvas, shape, [stain, *second], strength, nucleus)


def _draw_background_stain(
    canvas: Canvas, marker: Marker, tissue: np.ndarray, epithelium: np.ndarray, angles: np.ndarray
) -> None:
    rng = canvas.rng
    per_mm2 = canvas.spread(1300 if marker.pattern == "granular" else 220, 0.8)
    for x, y, angle in _places(canvas, tissue, angles, per_mm2, clustering=0):
        radius = canvas.spread(0.85, 0.5)
        strength = marker.strength * rng.uniform(0.3, 1.2) * min(1, 1.2 / radius) ** 3
        draw_debris(canvas, Ellipse(x, y, radius, 1 + rng.exponential(1.5), angle), marker.stain, strength)
    if rng.random() < 1.2 / (canvas.unstained + 1):
        where = tissue * soft_step(epithelium if rng.random() < 0.5 else canvas.noise(12) * 4, 5)
        blush = np.exp(0.45 * (canvas.grain + canvas.patches + 0.6 * canvas.mottle))
        canvas.layers[marker.stain] += rng.uniform(0.01, 0.3 if marker.pattern == "nuclear" else 0.09) * where * blush
