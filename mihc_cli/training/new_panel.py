"""What training does for a panel whose colours no shipped model has. Its colours and patterns were picked, so both
are a little off, whereas the simulator was fitted to real slides of the shipped panels."""

import numpy as np

from mihc_cli.networks.model import ModelInfo
from mihc_cli.shipped import shipped_folder
from mihc_cli.stains.optics import hue_angle, hues
from mihc_cli.stains.panel import Panel, read_panel
from mihc_cli.training.canvas import DOUBTFUL
from mihc_cli.training.patches import Patch
from mihc_cli.training.scanner import NOMINAL_WHITE, scan
from mihc_cli.training.self_training import tissue_densities
from mihc_cli.training.simulator import simulate_tissue

SAME_COLOUR_DEGREES = 15
OWN_VARIATION = 0.4  # of hue between one lab's slides, as a share of that between labs
PURE_SHARE = 3  # crops in the colours of `pure_dyes`, for each in the panel's own
PATTERN_DOUBT = 0.25
TRIAL_SCENES, TRIAL_SIZE = 40, 192


def is_new_panel(panel: Panel) -> bool:
    for path in shipped_folder("models").glob("*.toml"):
        angles = hue_angle(panel.densities()[:-1, None], read_panel(path).densities()[:-1])
        farthest = max(angles.min(axis=0).max(), angles.min(axis=1).max())
        if angles.shape[0] == angles.shape[1] and farthest < SAME_COLOUR_DEGREES:
            return False
    return True


def with_doubt(panel: Panel, rng: np.random.Generator) -> Panel:
    """Forget the pattern and size of some stains, so that their cells are found even if those are wrong."""
    unknown = {"pattern": "any", "cell_diameter_um": 9}
    stains = (stain.model_copy(update=unknown) if rng.random() < PATTERN_DOUBT else stain for stain in panel.stains)
    return panel.model_copy(update={"stains": tuple(stains)})


def pure_dyes(info: ModelInfo, seen: np.ndarray, seed: int) -> np.ndarray:
    """Return the dyes (dyes, 3) whose simulated cells have the colours `seen`.

    Counterstain, stray light and blur dull a cell, so picking from a trial simulation shows how far picks are off.
    """
    rng = np.random.default_rng([seed, 4])
    class_of = {entry.stain: row for row, entry in enumerate(info.classes)}
    classes_of = np.array([*(class_of[stain.name] for stain in info.panel.stains), DOUBTFUL])
    patches = []
    for _ in range(TRIAL_SCENES):
        tissue = simulate_tissue(info.panel, TRIAL_SIZE, rng)
        classes, rgb = classes_of[tissue.stain_index], scan(tissue.layers, seen, NOMINAL_WHITE, rng, variation=0)
        patches.append(Patch(rgb, NOMINAL_WHITE, tissue.centres, classes, classes != DOUBTFUL, np.empty(0)))
    pure = hues((2 * hues(seen) - hues(tissue_densities(info, patches))).clip(0.01)) * seen.sum(axis=1, keepdims=True)
    return np.vstack([pure[:-1], seen[-1]]).astype(np.float32)
