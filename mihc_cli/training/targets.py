"""What the network should output for a crop, from simulated truth or from dots."""

from typing import NamedTuple

import cv2
import numpy as np

from mihc_cli.networks.cell_net import GRID, OFFSET_UNIT
from mihc_cli.networks.model import ModelInfo
from mihc_cli.objects.labels import is_pigment
from mihc_cli.training.canvas import DOUBTFUL, Tissue

CROP = 96
SIDE = CROP // GRID
DOUBT_UM = 4.5  # round a doubtful point, nothing is taught
CORE_UM = 2.4  # round a dot, the pixels are surely its cell's
PIGMENT_WEIGHT = 2  # a dot teaches only its core, whereas a simulated dark cell teaches all its pixels
DOUBLE_WEIGHT = 3  # double positives are the rarer kind
PIXELS = np.stack(np.meshgrid(np.arange(SIDE), np.arange(SIDE)), axis=-1).astype(np.float32) + 0.5


class Example(NamedTuple):
    """A crop and its targets, channels last and on the output grid. Where a weight is zero, nothing is known."""

    density: np.ndarray  # (CROP, CROP, 3)
    heat: np.ndarray
    heat_weight: np.ndarray
    heat_classes: np.ndarray  # (classes,) 1 for each class whose centres `heat` shows
    classes: np.ndarray  # 1 for each class that the pixel may have
    class_weight: np.ndarray
    inside: np.ndarray
    inside_weight: np.ndarray
    offset: np.ndarray
    offset_weight: np.ndarray
    dye_amounts: np.ndarray  # the true density of each dye, where simulated
    dotted_dyes: np.ndarray  # 1 for the dyes that a dot's cell may contain
    positive: np.ndarray  # 1 for each stain that the pixel's cell carries
    positive_weight: np.ndarray
    unlabelled: np.ndarray  # () 1 if the paper's self-supervised losses apply


class Targets:
    def __init__(self, info: ModelInfo) -> None:
        stains = [stain.name for stain in info.panel.stains]
        self.pixel_um = info.mpp * GRID
        self.class_count, self.dye_count = len(info.classes), len(stains) + 1
        self.called_stains = info.called_stains
        self.class_dye = np.array([stains.index(c.stain) if c.stain else len(stains) for c in info.classes])
        # Simulation cannot tell apart the user's classes of one stain, or of none, so it allows any of them.
        self.dye_classes = (self.class_dye == np.arange(self.dye_count)[:, None]).astype(np.float32)
        self.is_pigment = np.array([is_pigment(entry.name) for entry in info.classes])
        self.dye_classes[-1, self.is_pigment] = 0  # no nucleus is pigment
        diameters = np.array([stain.cell_diameter_um for stain in info.panel.stains] + [0])
        self.dye_sigma = np.maximum(1.65, 0.17 * diameters + 0.35) / self.pixel_um

    def unlabelled(self, density: np.ndarray) -> Example:
        def zeros(*channels: int) -> np.ndarray:
            return np.zeros((SIDE, SIDE, *channels), np.float32)

        return Example(
            density=density,
            heat=zeros(),
            heat_weight=zeros(),
            heat_classes=np.ones(self.class_count, np.float32),
            classes=zeros(self.class_count) + 1,
            class_weight=zeros(),
            inside=zeros(GRID * GRID),
            inside_weight=zeros(),
            offset=zeros(2),
            offset_weight=zeros(),
            dye_amounts=zeros(self.dye_count),
            dotted_dyes=zeros(self.dye_count),
            positive=zeros(self.called_stains),
            positive_weight=zeros(),
            unlabelled=np.ones((), np.float32),
        )

    def simulated(self, density: np.ndarray, tissue: Tissue) -> Example:
        """`tissue` is already cropped; its centres may lie outside the crop."""
        centres = np.vstack([(-CROP, -CROP), tissue.centres / GRID]).astype(np.float32)
        dyes = np.append(DOUBTFUL, tissue.stain_index)
        seconds, called = np.append(DOUBTFUL, tissue.second_stain), np.arange(self.called_stains)
        blocks = tissue.cell_map.reshape(SIDE, GRID, SIDE, GRID).transpose(0, 2, 1, 3).reshape(SIDE, SIDE, -1)
        cell = blocks.max(axis=-1)
        sure = dyes[cell] != DOUBTFUL
        known = (sure | (cell == 0)).astype(np.float32)
        heat = _heat(centres[dyes != DOUBTFUL], self.dye_sigma[dyes[dyes != DOUBTFUL]])
        amounts = np.asarray(cv2.resize(tissue.layers, (SIDE, SIDE)), np.float32)  # at half size, each block's mean
        amounts[..., -2] += amounts[..., -1]
        return self.unlabelled(density)._replace(
            heat=heat,
            heat_weight=np.maximum(known, heat > 0.3),
            classes=self.dye_classes[dyes[cell]],
            class_weight=sure * (0.2 + heat),
            inside=(blocks > 0).astype(np.float32),
            inside_weight=known,
            offset=(centres[cell] - PIXELS) / OFFSET_UNIT,
            offset_weight=sure.astype(np.float32),
            dye_amounts=amounts[..., :-1],
            positive=((dyes[:, None] == called) | (seconds[:, None] == called))[cell],
            positive_weight=sure * (0.2 + heat) * np.where(seconds != dyes, DOUBLE_WEIGHT, 1)[cell],
            unlabelled=np.zeros((), np.float32),
        )

    def dotted(
        self, density: np.ndarray, dots: np.ndarray, classes: np.ndarray, complete: np.ndarray, dotted: np.ndarray
    ) -> Example:
        """`classes` is each dot's class or DOUBTFUL; within `complete`, every cell of a `dotted` class has a dot."""
        example = self.unlabelled(density)._replace(heat_classes=dotted, unlabelled=np.zeros((), np.float32))
        dots, doubts, classes = dots[classes >= 0] / GRID, dots[classes < 0] / GRID, classes[classes >= 0]
        heat = _heat(dots, self.dye_sigma[self.class_dye[classes]])
        weight = cv2.resize(complete, (SIDE, SIDE), interpolation=cv2.INTER_NEAREST).astype(np.float32)
        weight[_nearest(doubts)[1] * self.pixel_um < DOUBT_UM] = 0
        example = example._replace(heat=heat, heat_weight=np.maximum(weight, heat > 0.15))
        if not len(dots):
            return example
        nearest, distance = _nearest(dots)
        core = (distance * self.pixel_um < CORE_UM).astype(np.float32)
        dyes = np.eye(self.dye_count, dtype=np.float32)[self.class_dye[classes[nearest]]]
        dyes[..., -1] = 1
        return example._replace(
            classes=np.eye(self.class_count, dtype=np.float32)[classes[nearest]],
            class_weight=core * (0.2 + heat) * np.where(self.is_pigment[classes[nearest]], PIGMENT_WEIGHT, 1),
            inside=example.inside + 1,
            inside_weight=core * heat,
            offset=(dots[nearest] - PIXELS).astype(np.float32) / OFFSET_UNIT,
            offset_weight=core,
            dotted_dyes=dyes * core[..., None],
        )


def _heat(centres: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    near = (np.abs(centres - SIDE / 2) < SIDE / 2 + 8).all(axis=1)
    along = np.exp(-0.5 * ((PIXELS[0, :, 0] - centres[near, :, None]) / sigmas[near, None, None]) ** 2)
    along = along.astype(np.float32)
    return (along[:, 1, :, None] * along[:, 0, None, :]).max(axis=0, initial=0)


def _nearest(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if not len(points):
        return np.zeros((SIDE, SIDE), int), np.full((SIDE, SIDE), np.inf)
    gaps = (PIXELS[0, :, 0] - points[:, :, None].astype(np.float32)) ** 2
    squares = gaps[:, 1, :, None] + gaps[:, 0, None, :]
    return squares.argmin(axis=0), np.sqrt(squares.min(axis=0))
