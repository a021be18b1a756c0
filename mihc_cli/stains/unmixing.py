"""Unmixing each colour on its own, with no training.

As in Abousamra et al., densities are taken against pure white, and the background is one more stain: the last.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import nnls

from mihc_cli.methods import Method
from mihc_cli.stains.optics import optical_density
from mihc_cli.stains.panel import Panel

LASSO_WEIGHT = 1e-3
TABLE_STEP = 4  # colours this close in every channel share a row of the table
LEVELS = 256 // TABLE_STEP


def stain_colours(panel: Panel) -> np.ndarray:
    """Return (stains, 3): the panel's dyes, then its background."""
    return np.array([*(dye.rgb for dye in panel.dyes), panel.background], np.float32)


def on_background(rgb: np.ndarray, white: Sequence[float], panel: Panel) -> np.ndarray:
    """Return uint8 pixels as they would be if the glass, now `white`, had the panel's background colour."""
    return (rgb * np.divide(panel.background, white, dtype=np.float32)).round().clip(0, 255).astype(np.uint8)


def absorbance(rgb: ArrayLike) -> np.ndarray:
    """Eq. 1."""
    return optical_density(rgb, 255)


def inverse_absorbance(rgb: ArrayLike) -> np.ndarray:
    """Eq. 3: the absorbance of the complementary colour."""
    return absorbance(255 - np.asarray(rgb, np.float32))


def pseudo_inverse(colours: np.ndarray, stains: np.ndarray) -> np.ndarray:
    """Return the shortest exact solution of Eq. 2. Like the rest, map colours (n, 3) to (n, stains)."""
    return absorbance(colours) @ np.linalg.pinv(absorbance(stains))


def nearest(colours: np.ndarray, stains: np.ndarray) -> np.ndarray:
    return np.eye(len(stains))[np.linalg.norm(colours[:, None] - stains, axis=-1).argmin(axis=1)]


def lasso(colours: np.ndarray, stains: np.ndarray) -> np.ndarray:
    """Minimise ½‖y − Sc‖² + λ Σc over c ≥ 0."""
    # For a tiny ε, the further equation ε Σc = −λ/ε adds λ Σc to the least-squares cost.
    tiny = 1e-4
    return _non_negative(
        np.column_stack([absorbance(colours), np.full(len(colours), -LASSO_WEIGHT / tiny)]),
        np.column_stack([absorbance(stains), np.full(len(stains), tiny)]),
    )


def inverse_table(colours: np.ndarray, stains: np.ndarray) -> np.ndarray:
    """Return the exact minimum of Eq. 7: the concentrations that best give both the colour and its complement."""
    return _non_negative(*(np.hstack([absorbance(rgb), inverse_absorbance(rgb)]) for rgb in (colours, stains)))


def _non_negative(targets: np.ndarray, stains: np.ndarray) -> np.ndarray:
    matrix = np.ascontiguousarray(stains.T, float)
    return np.reshape([nnls(matrix, target, maxiter=200)[0] for target in targets], (len(targets), len(stains)))


SOLVERS: dict[Method, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    Method.PSEUDO_INVERSE: pseudo_inverse,
    Method.NEAREST: nearest,
    Method.LASSO: lasso,
    Method.INVERSE_TABLE: inverse_table,
}


class ColourTable:
    """Solves each colour the first time it is met. Tissue has a small part of all colours."""

    def __init__(self, panel: Panel, method: Method = Method.INVERSE_TABLE) -> None:
        self.stains, self.solve = stain_colours(panel), SOLVERS[method]
        self.rows = np.zeros((LEVELS**3, len(self.stains)), np.float32)
        self.solved = np.zeros(LEVELS**3, bool)

    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        """Map uint8 pixels (..., 3), already `on_background`, to concentrations (..., stains)."""
        index = np.ravel_multi_index(tuple(np.moveaxis(rgb // TABLE_STEP, -1, 0)), (LEVELS,) * 3)
        new = np.unique(index[~self.solved[index]])
        levels = np.column_stack(np.unravel_index(new, (LEVELS,) * 3))
        self.rows[new] = self.solve(levels * TABLE_STEP + (TABLE_STEP - 1) / 2, self.stains)
        self.solved[new] = True
        return self.rows[index]
