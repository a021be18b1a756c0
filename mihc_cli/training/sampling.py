"""Training batches. Each depends only on the seed and its step, so a run can be repeated or resumed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np
import torch

from mihc_cli.networks.model import ModelInfo
from mihc_cli.stains.optics import optical_density
from mihc_cli.training.canvas import DOUBTFUL, Tissue
from mihc_cli.training.loop import Batch
from mihc_cli.training.new_panel import OWN_VARIATION, with_doubt
from mihc_cli.training.patches import Patch
from mihc_cli.training.pigment import Deposits
from mihc_cli.training.scanner import NOMINAL_WHITE, misbalanced, rescanned, scan
from mihc_cli.training.simulator import simulate_tissue
from mihc_cli.training.targets import CROP, Example, Targets

SCENE = 224
SCENES_IN_USE = 48


@dataclass(frozen=True)
class Mix:
    """Crops of each kind in a batch."""

    simulated: int
    dotted: int
    unlabelled: int


class SimulatedCrops:
    def __init__(
        self, info: ModelInfo, dye_densities: Sequence[np.ndarray], seed: int, pairs: np.ndarray | None = None
    ) -> None:
        """`dye_densities` holds each known version of the panel's colours, and `pairs` is given for a new panel."""
        self.targets, self.dye_densities, self.pairs = Targets(info), dye_densities, pairs
        self.panel, self.seed = info.panel, seed
        self.scene = lru_cache(2 * SCENES_IN_USE)(self._scene)

    def _scene(self, number: int) -> Tissue:
        rng = np.random.default_rng([self.seed, 0, number])
        return simulate_tissue(
            self.panel if self.pairs is None else with_doubt(self.panel, rng), SCENE, rng, self.pairs
        )

    def draw(self, first_scene: int, rng: np.random.Generator) -> Example:
        tissue = _turned_crop(self.scene(first_scene + int(rng.integers(SCENES_IN_USE))), rng)
        densities = self.dye_densities[int(rng.integers(len(self.dye_densities)))]
        strengths = np.asarray(rng.lognormal(0, 0.15, tissue.layers.shape[-1]), np.float32)
        tissue = replace(tissue, layers=tissue.layers * strengths)
        # A mixture shows only in a fine shade of hue, so most crops must be close to the lab's own colours.
        variation = 1.0 if self.pairs is None else max(rng.uniform(-0.4, 1), OWN_VARIATION)
        image = scan(tissue.layers, densities, NOMINAL_WHITE, rng, variation)
        return self.targets.simulated(misbalanced(image, rng), tissue)


def _turned_crop(tissue: Tissue, rng: np.random.Generator) -> Tissue:
    x, y = rng.integers(SCENE - CROP + 1, size=2)
    layers, cell_map = tissue.layers[y : y + CROP, x : x + CROP], tissue.cell_map[y : y + CROP, x : x + CROP]
    centres = tissue.centres - (x, y)
    stain_index = tissue.stain_index
    if rng.random() < 0.12:  # the edge of a field, beyond which a slide reads as glass
        edge = int(rng.integers(4, CROP // 4))
        layers, cell_map = layers.copy(), cell_map.copy()
        layers[:, :edge] = cell_map[:, :edge] = 0
        stain_index = np.where(centres[:, 0] < edge - 1, DOUBTFUL, stain_index)
        centres[:, 0] = np.maximum(centres[:, 0], edge + 2)
    for _ in range(rng.integers(4)):
        layers, cell_map, centres = np.rot90(layers), np.rot90(cell_map), centres[:, ::-1] * (1, -1) + (0, CROP)
    if rng.random() < 0.5:
        layers, cell_map, centres = layers.swapaxes(0, 1), cell_map.T, centres[:, ::-1]
    return Tissue(np.ascontiguousarray(layers), cell_map, centres, stain_index, tissue.second_stain)


class DottedCrops:
    def __init__(self, info: ModelInfo, patches: Sequence[Patch]) -> None:
        self.targets, self.patches, self.deposits = Targets(info), patches, Deposits(info, patches)
        self.anchors = [(patch, dot) for patch in patches for dot in patch.dots[patch.own_dots]]
        classes = np.concatenate([patch.classes[patch.own_dots] for patch in patches])
        counts = np.bincount(classes, minlength=len(info.classes))
        self.dotted = (counts > 0).astype(np.float32)
        weights = counts[classes] ** -0.5  # rare classes are seen more often, but not as often as common ones
        self.anchor_chances = weights / weights.sum()
        areas = np.array([np.count_nonzero(patch.complete) for patch in patches], float)
        self.patch_chances = areas / areas.sum() if areas.any() else None

    def draw(self, rng: np.random.Generator) -> Example:
        if self.patch_chances is not None and rng.random() < 0.45:
            patch = self.patches[rng.choice(len(self.patches), p=self.patch_chances)]
            row, column = divmod(rng.choice(np.flatnonzero(patch.complete)), patch.complete.shape[1])
            middle = np.array([column, row])
        else:
            patch, dot = self.anchors[rng.choice(len(self.anchors), p=self.anchor_chances)]
            middle = dot + rng.uniform(-0.3, 0.3, 2) * CROP
        view = _random_view(middle, rng)
        dots = (patch.dots - 0.5) @ view[:, :2].T + view[:, 2] + 0.5
        near = (np.abs(dots - CROP / 2) < CROP / 2 + 16).all(axis=1)
        complete = cv2.warpAffine(patch.complete, view, (CROP, CROP), flags=cv2.INTER_NEAREST)
        density, dots, classes = self.deposits.scattered(
            _viewed(patch, view, rng), dots[near], patch.classes[near], rng
        )
        return self.targets.dotted(density, dots, classes, complete, self.dotted)


def _random_view(middle: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    angle = rng.uniform(0, 2 * math.pi)
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    linear = turn * rng.lognormal(0, 0.1) * rng.lognormal(0, 0.08, 2)[:, None] * (rng.choice([-1, 1]), 1)
    return np.column_stack([linear, CROP / 2 - linear @ middle])


def _viewed(patch: Patch, view: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    image = cv2.warpAffine(patch.rgb, view, (CROP, CROP), flags=cv2.INTER_CUBIC, borderValue=patch.white)
    return rescanned(optical_density(image, patch.white), rng)


class Batches:
    def __init__(
        self, simulated: SimulatedCrops, dotted: DottedCrops | None, unlabelled: Sequence[Patch], mix: Mix, seed: int
    ) -> None:
        self.simulated, self.dotted, self.unlabelled, self.mix, self.seed = simulated, dotted, unlabelled, mix, seed

    def __call__(self, step: int) -> Batch:
        rng = np.random.default_rng([self.seed, 1, step])
        first_scene = step * self.mix.simulated // 24  # each scene gives about 24 crops
        examples = [self.simulated.draw(first_scene, rng) for _ in range(self.mix.simulated)]
        if self.dotted:
            examples += [self.dotted.draw(rng) for _ in range(self.mix.dotted)]
        for _ in range(self.mix.unlabelled):
            patch = self.unlabelled[int(rng.integers(len(self.unlabelled)))]
            x, y = rng.integers(len(patch.rgb) - CROP + 1, size=2)
            density = optical_density(patch.rgb[y : y + CROP, x : x + CROP], patch.white)
            examples.append(self.simulated.targets.unlabelled(density))
        return stacked(examples)


def stacked(examples: Sequence[Example]) -> Batch:
    """The image stays channels-last in memory, for the convolutions; the targets do not, for the loss."""
    arrays = (torch.from_numpy(np.stack(field, dtype=np.float32)) for field in zip(*examples, strict=True))
    fields = (field.permute(0, 3, 1, 2) if field.ndim == 4 else field for field in arrays)
    return {
        name: field if name == "density" else field.contiguous()
        for name, field in zip(Example._fields, fields, strict=True)
    }
