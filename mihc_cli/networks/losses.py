"""The three losses of Abousamra et al., on concentrations (n, dyes, height, width) and optical densities."""

import torch
from torch import Tensor

from mihc_cli.stains.optics import DARKEST


def absorbance(rgb: Tensor) -> Tensor:
    """Eq. 1, for colours on a 0–255 scale."""
    return -(rgb.clamp(min=DARKEST) / 255).log()


def _mixed(concentrations: Tensor, dyes: Tensor) -> Tensor:
    return torch.einsum("ndhw,ndc->nchw" if dyes.ndim == 3 else "ndhw,dc->nchw", concentrations, dyes)


def reconstruction_error(concentrations: Tensor, density: Tensor, dyes: Tensor) -> Tensor:
    """Per pixel, how far the dyes ([n,] dyes, 3) at these concentrations are from giving the image: Eq. 2."""
    return (_mixed(concentrations, dyes) - density).square().mean(dim=1)


def inverse_error(concentrations: Tensor, density: Tensor, dyes: Tensor, white: Tensor) -> Tensor:
    """Per pixel, the same error with every colour replaced by its complement: Eq. 6, for densities over the glass.

    The paper counts the background as a stain. Here it is whatever the dyes leave of concentration 1.
    """

    def inverted(over_glass: Tensor, glass: Tensor) -> Tensor:
        return absorbance(255 - glass * torch.exp(-over_glass))

    background = (1 - concentrations.sum(dim=1, keepdim=True)).clamp(min=0)
    stains = inverted(torch.cat([dyes, torch.zeros_like(dyes[:1])]), white)
    image = inverted(density, white[:, None, None])
    return reconstruction_error(torch.cat([concentrations, background], dim=1), image, stains)


def label_error(concentrations: Tensor, density: Tensor, dyes: Tensor, labelled: Tensor) -> Tensor:
    """Per pixel, the reconstruction error when only the dyes marked 1 in `labelled` may be used: Eq. 8."""
    return reconstruction_error(concentrations * labelled, density, dyes)
