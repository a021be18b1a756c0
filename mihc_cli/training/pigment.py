"""Dotted pigment, copied onto other crops. A few dots would be lost among the dark cells that it resembles."""

from collections.abc import Sequence

import numpy as np

from mihc_cli.networks.model import ModelInfo
from mihc_cli.objects.labels import is_pigment
from mihc_cli.stains.optics import optical_density
from mihc_cli.training.canvas import soft_step
from mihc_cli.training.patches import Patch

REACH = 12  # pixels from a dot that are copied
COPIES = 2


class Deposits:
    def __init__(self, info: ModelInfo, patches: Sequence[Patch]) -> None:
        pigments = [row for row, entry in enumerate(info.classes) if is_pigment(entry.name)]
        disc = soft_step(REACH - 1 - np.hypot(*np.mgrid[-REACH : REACH + 1, -REACH : REACH + 1]), 3)[..., None]
        self.stamps = []
        for patch in patches:
            own = patch.own_dots & np.isin(patch.classes, pigments)
            for dot, index in zip(patch.dots[own].astype(int), patch.classes[own], strict=True):
                density = optical_density(patch.rgb[_around(dot)], patch.white)
                self.stamps.append(((density - np.quantile(density, 0.25, axis=(0, 1))).clip(0) * disc, index))

    def scattered(
        self, density: np.ndarray, dots: np.ndarray, classes: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Add deposits to a crop, away from its dots, and a dot for each."""
        for _ in range(COPIES if self.stamps else 0):
            stamp, index = self.stamps[rng.integers(len(self.stamps))]
            place = rng.integers(REACH, len(density) - REACH, 2)
            if (np.linalg.norm(dots - place, axis=1) > REACH).all():
                turned = np.rot90(stamp[:: rng.choice([-1, 1])], int(rng.integers(4)))
                density[_around(place)] += turned * rng.uniform(0.7, 1.2)
                dots, classes = np.vstack([dots, place + 0.5]), np.append(classes, index)
        return density, dots, classes


def _around(xy: np.ndarray) -> tuple[slice, slice]:
    return slice(xy[1] - REACH, xy[1] + REACH + 1), slice(xy[0] - REACH, xy[0] + REACH + 1)
