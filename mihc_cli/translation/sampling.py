"""Unpaired batches, cut from patches of each kind of image."""

from dataclasses import dataclass

import numpy as np
import torch

from mihc_cli.training.loop import Batch
from mihc_cli.translation.domains import StainScale
from mihc_cli.translation.recipe import PRESETS, Recipe

STRENGTH_SPREAD = 0.15  # between slides, as a logarithm


@dataclass(frozen=True)
class Batches:
    """The patches are uint8 (n, side, side, 3): as in `domains`, times 255. A batch depends only on its step."""

    ihc: np.ndarray
    fluorescence: np.ndarray
    scale: StainScale
    recipe: Recipe

    def __call__(self, step: int) -> Batch:
        rng = np.random.default_rng([self.recipe.seed, step])
        strengths = rng.lognormal(0, STRENGTH_SPREAD, (2, PRESETS[self.recipe.preset].batch, 1, 1, 1)).astype(
            np.float32
        )
        ihc = 1 - (1 - self._crops(self.ihc, rng)) ** strengths[0]
        fluorescence = (self._crops(self.fluorescence, rng) * strengths[1]).clip(max=1)
        images = {
            "ihc": ihc,
            "if": fluorescence,
            "pseudo_if": self.scale.pseudo_if(ihc),
            "pseudo_ihc": self.scale.pseudo_ihc(fluorescence),
        }
        batch = {name: torch.from_numpy(image).permute(0, 3, 1, 2) for name, image in images.items()}
        return batch | {"done": torch.tensor(step / self.recipe.total_steps)}

    def _crops(self, patches: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        preset, crops = PRESETS[self.recipe.preset], []
        for index in rng.integers(len(patches), size=preset.batch):
            x, y = rng.integers(patches.shape[1] - preset.crop + 1, size=2)
            crop = patches[index, y : y + preset.crop, x : x + preset.crop]
            crops.append(np.rot90(crop[:: rng.choice([1, -1])], int(rng.integers(4))))
        return np.stack(crops) / np.float32(255)
