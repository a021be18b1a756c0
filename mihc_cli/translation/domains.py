"""The two kinds of image as the networks see them, and the colour conversions that guide training.

Both are (..., 3) floats from 0 to 1, and 0 where there is no tissue. IHC is the share of the glass's light that is
absorbed. Fluorescence is an empty channel, the marker and the nuclei, which is also how it is drawn.
"""

from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike
from skimage.color import hdx_from_rgb, rgb_from_hdx
from torch import Tensor

from mihc_cli.errors import MihcError
from mihc_cli.slides.signal_range import Range, signal_range
from mihc_cli.stains.optics import optical_density
from mihc_cli.stains.panel import Settings

MARKER, NUCLEAR = 1, 2
LEAK_SHARE = 0.9
TRACE = 0.05  # of full DAB
FAINTEST_STAIN = 0.05  # optical density
OPAQUE = 0.65  # rescaled DAB from which the hematoxylin under it cannot be read
Pixels = TypeVar("Pixels", np.ndarray, Tensor)


def absorbed(rgb: np.ndarray, white: ArrayLike) -> np.ndarray:
    return (1 - rgb / np.asarray(white, np.float32)).clip(0, 1)


def brightfield(ihc: np.ndarray, white: ArrayLike) -> np.ndarray:
    """Return the uint8 colours that `absorbed` would turn into `ihc`."""
    return ((1 - ihc.clip(0, 1)) * np.asarray(white, np.float32)).round().astype(np.uint8)


def glowing(fluorescence: np.ndarray) -> np.ndarray:
    return (fluorescence.clip(0, 1) * np.array([0, 255, 255], np.float32)).round().astype(np.uint8)


def deconvolved(ihc: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the optical densities of hematoxylin and DAB, by Ruifrok and Johnston's stain vectors."""
    amounts = optical_density(255 * (1 - ihc), 255) @ hdx_from_rgb[:, :2].astype(np.float32)
    return amounts[..., 0], amounts[..., 1]


def opacity(marker: Pixels) -> Pixels:
    return (marker / OPAQUE).clip(0, 1)


class StainScale(Settings):
    """The densities that correspond to no fluorescence and to full fluorescence.

    `hidden_nuclei` is the usual nuclear signal under a strong marker: high for Ki-67, and near 0 for a membrane.
    """

    hematoxylin: Range
    dab: Range
    hidden_nuclei: float

    @staticmethod
    def of(ihc: np.ndarray, fluorescence: np.ndarray) -> "StainScale":
        """Fit it to reference pixels of each kind."""
        hematoxylin, dab = deconvolved(ihc)
        is_blue = hematoxylin > dab
        # No lab's hematoxylin is quite the textbook's, so nuclei read as a little DAB.
        leak = float(np.quantile(dab[is_blue], LEAK_SHARE).clip(0)) if is_blue.any() else 0.0
        browns = Range(leak, signal_range(dab.clip(leak)).high)
        # Dark DAB is nearly grey, and reads as more hematoxylin than any nucleus has.
        blues = signal_range(np.where(dab <= leak + TRACE * browns.span, hematoxylin.clip(0), 0))
        if min(blues.span, browns.span) < FAINTEST_STAIN:
            lacking = "DAB" if browns.span < FAINTEST_STAIN else "hematoxylin"
            raise MihcError(f"The IHC images show next to no {lacking}. Include H-DAB images with positive cells.")
        marker = fluorescence[..., MARKER]
        hidden = np.median(fluorescence[..., NUCLEAR][marker >= OPAQUE * marker.max()])
        return StainScale(hematoxylin=blues, dab=browns, hidden_nuclei=float(hidden))

    def pseudo_if(self, ihc: np.ndarray) -> np.ndarray:
        """Stain isolation, the paper's F(x): DAB as the marker, and hematoxylin as nuclei where DAB lets it show."""
        hematoxylin, dab = deconvolved(ihc)
        marker, nuclei = self.dab.rescaled(dab), self.hematoxylin.rescaled(hematoxylin)
        return np.stack([0 * marker, marker, nuclei + opacity(marker) * (self.hidden_nuclei - nuclei)], axis=-1)

    def pseudo_ihc(self, fluorescence: np.ndarray) -> np.ndarray:
        """Virtual IHC, the paper's F⁻¹(x): nuclei as hematoxylin and the marker as DAB."""
        amounts = fluorescence[..., [NUCLEAR, MARKER]] * (self.hematoxylin.high, self.dab.high)
        return (1 - np.exp(-amounts @ rgb_from_hdx[:2])).astype(np.float32)
