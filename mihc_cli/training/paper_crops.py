"""What the paper's networks train on: small crops centred on stain, with dots spread over their superpixels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from skimage.segmentation import slic

from mihc_cli.stains.optics import optical_density
from mihc_cli.stains.panel import Panel
from mihc_cli.stains.picking import is_marker
from mihc_cli.stains.unmixing import on_background
from mihc_cli.training.canvas import DOUBTFUL
from mihc_cli.training.loop import Batch
from mihc_cli.training.patches import Patch

UNKNOWN = -1
SUPERPIXEL_AREA, SLIC_SIGMA = 200, 5
ON_DOTS, ON_STAIN = 0.6, 0.85  # shares of the labelled and of the unlabelled crops; the rest fall anywhere


def pseudo_labels(patch: Patch, class_stains: np.ndarray, background: int, compactness: float) -> np.ndarray:
    """Give each superpixel the stain of its dot. The rest is background where fully dotted, and else UNKNOWN."""
    superpixels = slic(patch.rgb, patch.complete.size // SUPERPIXEL_AREA, compactness, sigma=SLIC_SIGMA, start_label=0)
    labels = np.where(patch.complete, background, UNKNOWN)
    for row in np.argsort(patch.classes != DOUBTFUL, kind="stable"):  # a sure dot overrules a doubtful one
        x, y = patch.dots[row].astype(int)
        kind = patch.classes[row]
        labels[superpixels == superpixels[y, x]] = UNKNOWN if kind == DOUBTFUL else class_stains[kind]
    return labels


@dataclass(frozen=True)
class Source:
    """`places` lists the x, y on which a crop is best centred, and `anywhere` those on which it may be."""

    rgb: np.ndarray
    labels: np.ndarray
    places: np.ndarray
    anywhere: np.ndarray


def _pixels(mask: np.ndarray) -> np.ndarray:
    return np.argwhere(mask[::4, ::4])[:, ::-1] * 4


class PaperCrops:
    def __init__(
        self,
        panel: Panel,
        dotted: Sequence[Patch],
        tissue: Sequence[Patch],
        class_stains: np.ndarray,
        compactness: float,
    ) -> None:
        """`class_stains` gives, for each class of dot, its row among the stains."""
        self.labelled, self.unlabelled = [], []
        for patch in dotted:
            labels = pseudo_labels(patch, class_stains, len(panel.dyes), compactness)
            rgb = on_background(patch.rgb, patch.white, panel)
            self.labelled.append(Source(rgb, labels, patch.dots[patch.own_dots], _pixels(labels != UNKNOWN)))
        for patch in tissue:
            stained = is_marker(optical_density(patch.rgb, patch.white), panel.densities()[-1])
            rgb, labels = on_background(patch.rgb, patch.white, panel), np.full(stained.shape, UNKNOWN)
            self.unlabelled.append(Source(rgb, labels, _pixels(stained), _pixels(labels == UNKNOWN)))
        stains = np.concatenate([np.empty(0, int), *(class_stains[p.classes[p.own_dots]] for p in dotted)])
        self.dot_weights = np.bincount(stains)[stains] ** -0.5  # rare stains are seen more often

    def class_weights(self, count: int) -> np.ndarray:
        """Return a weight for each stain that rises as its share of the labelled pixels falls."""
        areas = sum(np.bincount(s.labels[s.labels != UNKNOWN], minlength=count) for s in self.labelled)
        return (np.max(areas) / np.maximum(areas, SUPERPIXEL_AREA)) ** 0.25

    def batch(self, labelled: int, unlabelled: int, side: int, rng: np.random.Generator) -> Batch:
        crops = [_crop(self.labelled, ON_DOTS, self.dot_weights, side, rng) for _ in range(labelled)]
        crops += [_crop(self.unlabelled, ON_STAIN, None, side, rng) for _ in range(unlabelled)]
        rgb, labels = (torch.from_numpy(np.stack(field)) for field in zip(*crops, strict=True))
        is_labelled = torch.arange(len(crops)) < labelled
        return {"rgb": rgb.permute(0, 3, 1, 2).float(), "labels": labels.long(), "labelled": is_labelled}


def _crop(
    sources: Sequence[Source], share: float, weights: np.ndarray | None, side: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    choices = [source.places for source in sources]
    if rng.random() >= share or not any(map(len, choices)):
        choices, weights = [source.anywhere for source in sources], None
    ends = np.cumsum([len(places) for places in choices])
    chosen = rng.choice(ends[-1], p=None if weights is None else weights / weights.sum())
    number = int(np.searchsorted(ends, chosen, "right"))
    source, middle = sources[number], choices[number][chosen - ends[number]]
    x, y = np.clip(middle + rng.uniform(-0.8, -0.2, 2) * side, 0, len(source.rgb) - side).astype(int)
    turns, flip = int(rng.integers(4)), rng.choice([-1, 1])
    rgb, labels = (np.rot90(plane[y : y + side, x : x + side], turns)[::flip] for plane in (source.rgb, source.labels))
    return rgb, labels
