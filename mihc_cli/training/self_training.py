"""What a half-trained model can tell about unlabelled tissue: where its surest cells are, and their true colours."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mihc_cli.inference.detector import Detector
from mihc_cli.networks.model import Model, ModelInfo
from mihc_cli.objects.cells import CONFIDENCE, positive
from mihc_cli.stains.optics import optical_density
from mihc_cli.training.canvas import DOUBTFUL
from mihc_cli.training.classes import DOTS_LOOKED_AT, WINDOW_REACH, measured_densities
from mihc_cli.training.patches import Patch

SURE = 0.35
POSSIBLE = 0.15
LEAST_CELLS = 10  # of a stain, to measure its colour


def self_dotted(model: Model, patches: Sequence[Patch], singles_only: bool) -> list[Patch]:
    """Dot the patches with the model's stained cells, or return none if it is sure of no cell.

    The others are doubtful. That includes `Unstained` ones, or pale cells of a rare stain would be learned away.
    """
    classes = tuple(entry.model_copy(update={"threshold": POSSIBLE}) for entry in model.info.classes)
    detector = Detector(model.with_info(classes=classes))
    is_stained = np.array([entry.stain is not None for entry in classes])
    dotted = []
    for patch in patches:
        size = len(patch.rgb)
        cells = detector.cells(detector.maps(patch.rgb[None], patch.white)[0], (0, 0, size, size), model.mpp)
        sure = (cells.measurements[CONFIDENCE] >= SURE) & is_stained[cells.class_index]
        if singles_only:
            sure &= sum(cells.measurements[positive(stain.name)] for stain in model.panel.stains) == 1
        complete = np.pad(np.ones((size - 16, size - 16), np.uint8), 8)
        classes_found = np.where(sure, cells.class_index, DOUBTFUL)
        dotted.append(replace(patch, dots=cells.centroids(), classes=classes_found, own_dots=sure, complete=complete))
    return dotted if any(patch.own_dots.any() for patch in dotted) else []


def tissue_densities(info: ModelInfo, patches: Sequence[Patch]) -> np.ndarray:
    """Return the panel's densities as they appear round the patches' dots."""
    windows: dict[str, list[np.ndarray]] = {}
    for patch in patches:
        own = patch.own_dots & (np.abs(patch.dots - len(patch.rgb) / 2) < len(patch.rgb) / 2 - WINDOW_REACH).all(axis=1)
        for (x, y), index in zip(patch.dots[own].astype(int) - WINDOW_REACH, patch.classes[own], strict=True):
            found = windows.setdefault(info.classes[index].stain or "", [])
            if len(found) < DOTS_LOOKED_AT:
                side = 2 * WINDOW_REACH + 1
                found.append(optical_density(patch.rgb[y : y + side, x : x + side], patch.white))
    enough = {stain: np.stack(found) for stain, found in windows.items() if len(found) >= LEAST_CELLS}
    return measured_densities(info.panel, enough)
