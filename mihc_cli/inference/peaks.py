"""Cell centres and their classes, from the centre and class maps."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn import functional

LEAST_HEAT = 0.1


class Peaks(NamedTuple):
    """One row a cell, in raster order. `xy` is in output pixels."""

    xy: Tensor
    class_index: Tensor
    confidence: Tensor

    def where(self, keep: Tensor) -> "Peaks":
        return Peaks(*(column[keep] for column in self))


def disc(radius: float, device: torch.device) -> Tensor:
    """Return the x, y steps (n, 2) to every pixel within the radius."""
    steps = torch.arange(-int(radius), int(radius) + 1, device=device)
    square = torch.cartesian_prod(steps, steps)
    return square[square.square().sum(dim=1) <= radius**2]


def flat_index(xy: Tensor, shape: torch.Size) -> Tensor:
    height, width = shape[-2:]
    return xy[..., 1].clamp(0, height - 1) * width + xy[..., 0].clamp(0, width - 1)


def at_pixels(channels: Tensor, flat: Tensor) -> Tensor:
    """Gather (*flat.shape, channels) from maps (channels, height, width)."""
    return channels.permute(1, 2, 0).flatten(0, 1).index_select(0, flat.flatten()).view(*flat.shape, len(channels))


def at_centres(channels: Tensor, xy: Tensor) -> Tensor:
    """Gather (cells, pixels, channels) from the few pixels round each centre."""
    return at_pixels(channels, flat_index(xy[:, None] + disc(1.5, xy.device), channels.shape)).float()


def find_peaks(centre: Tensor, classes: Tensor, kin: Tensor, thresholds: Tensor, spacings: Tensor) -> Peaks:
    """Take logits (1 or classes, height, width), and per class the least confidence and the least spacing.

    `kin` (classes, classes) is 1 where two classes have one stain, or both have none.
    """
    heat = centre[0].contiguous().float().sigmoid()
    # Doubt about the stain leaves a valley between touching cells of two stains.
    warm = (heat.view(-1) > LEAST_HEAT).nonzero()[:, 0]
    heat.view(-1)[warm] *= (kin @ at_pixels(classes, warm).T.contiguous().float().softmax(dim=0)).amax(dim=0)
    heat = _smoothed(heat)
    padded = functional.pad(heat, (1, 1, 1, 1))
    beside = padded[:-2, 1:-1].maximum(padded[2:, 1:-1]).maximum(padded[1:-1, :-2]).maximum(padded[1:-1, 2:])
    xy = ((heat > LEAST_HEAT) & (heat >= beside)).nonzero().flip(1)  # leaves few candidates for the wide test
    around = flat_index(xy[:, None] + disc(2.3, xy.device), heat.shape)
    xy = xy[heat.take(flat_index(xy, heat.shape)) >= heat.take(around).amax(dim=1)]
    chances = at_centres(classes, xy).softmax(dim=-1).mean(dim=1)
    class_index = chances.argmax(dim=1)
    peaks = Peaks(xy, class_index, heat.take(flat_index(xy, heat.shape)))
    return _spaced(peaks.where(peaks.confidence >= thresholds[class_index]), kin, spacings)


def _smoothed(heat: Tensor) -> Tensor:
    padded = functional.pad(heat, (1, 1, 1, 1))
    rows = padded[:-2] + 2 * padded[1:-1] + padded[2:]
    return (rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:]) / 16


def _spaced(peaks: Peaks, kin: Tensor, spacings: Tensor) -> Peaks:
    """Drop the weaker of two peaks of one stain that are too close to be two cells."""
    xy, class_index, confidence = (column.cpu().numpy() for column in peaks)
    least = spacings.cpu().numpy()
    first, second = KDTree(xy).query_pairs(least.max(), output_type="ndarray").T
    distance = np.linalg.norm(xy[first] - xy[second], axis=1)
    clash = distance < np.where(
        kin.cpu().numpy()[class_index[first], class_index[second]], least[class_index[first]], 2
    )
    keep = np.ones(len(xy), bool)
    keep[np.where(confidence[first] < confidence[second], first, second)[clash]] = False
    return peaks.where(torch.from_numpy(keep).to(peaks.xy.device))
