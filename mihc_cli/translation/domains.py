"""The two kinds of image as the networks see them, and the colour conversions that guide training.

Both are (..., 3) floats from 0 to 1, and 0 where there is no tissue. IHC is the share of the glass's light that is
absorbed. Fluorescence is an empty channel, the marker and the nuclei, which is also how it is drawn.
"""

import numpy as np
from numpy.typing import ArrayLike
from skimage.color import hdx_from_rgb, rgb_from_hdx

from mihc_cli.errors import MihcError
from mihc_cli.slides.signal_range import Range, signal_range
from mihc_cli.stains.optics import optical_density
from mihc_cli.stains.panel import Settings

MARKER, NUCLEAR = 1, 2
LEAK_SHARE = 0.9
FAINTEST_DAB = 0.1  # optical density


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


class StainScale(Settings):
    """The densities that correspond to no fluorescence and to full fluorescence."""

    hematoxylin: Range
    dab: Range

    @staticmethod
    def of(reference: np.ndarray) -> "StainScale":
        """Fit it to IHC pixels."""
        hematoxylin, dab = deconvolved(reference)
        is_blue = hematoxylin > dab
        # No lab's hematoxylin is quite the textbook's, so nuclei read as a little DAB.
        leak = float(np.quantile(dab[is_blue], LEAK_SHARE).clip(0)) if is_blue.any() else 0.0
        scale = StainScale(
            hematoxylin=signal_range(hematoxylin.clip(0)), dab=Range(leak, signal_range(dab.clip(leak)).high)
        )
        if scale.dab.span < FAINTEST_DAB:
            raise MihcError("The IHC images show next to no DAB. Include some with positive cells.")
        return scale

    def pseudo_if(self, ihc: np.ndarray) -> np.ndarray:
        """Stain isolation, the paper's F(x): DAB as the marker and hematoxylin as nuclei."""
        hematoxylin, dab = deconvolved(ihc)
        return np.stack([np.zeros_like(dab), self.dab.rescaled(dab), self.hematoxylin.rescaled(hematoxylin)], axis=-1)

    def pseudo_ihc(self, fluorescence: np.ndarray) -> np.ndarray:
        """Virtual IHC, the paper's F⁻¹(x): nuclei as hematoxylin and the marker as DAB."""
        amounts = fluorescence[..., [NUCLEAR, MARKER]] * (self.hematoxylin.high, self.dab.high)
        return (1 - np.exp(-amounts @ rgb_from_hdx[:2])).astype(np.float32)
