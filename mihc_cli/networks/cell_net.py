"""The default network: one pass gives cell centres, extents, classes and each dye's share of the colour."""

import copy
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

MPP = 0.55
GRID = 2  # image pixels per output pixel
STRIDE = 8
WIDTHS = (24, 48, 80)
SHAPE_CHANNELS = (1, 2, GRID * GRID)
OFFSET_UNIT = 4.0  # output pixels per unit of the offset head


class Heads(NamedTuple):
    """Raw outputs, (n, channels, height / GRID, width / GRID)."""

    centre: Tensor  # logit of being a cell's centre
    offset: Tensor  # x, y towards the centre of this pixel's cell, in OFFSET_UNIT
    inside: Tensor  # logit of being in a cell, for each image pixel under this one
    classes: Tensor  # logits
    shares: Tensor  # logits of each dye's share of the optical density
    positive: Tensor  # logit of this pixel's cell carrying each stain; no channels unless double positives were taught


def contrast(density: Tensor) -> Tensor:
    """Pale nuclei and black granules differ thirtyfold in density; a logarithm shows both."""
    return torch.log(density.clamp(min=-0.1) + 0.3) + 1.2


def layer(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class CellNet(nn.Module):
    """A three-level U-Net that starts at half resolution: cells are large enough, and it costs a quarter."""

    def __init__(self, classes: int, dyes: int, called_stains: int = 0) -> None:
        super().__init__()
        fine, middle, coarse = WIDTHS
        self.head_sizes = [*SHAPE_CHANNELS, classes, dyes, called_stains]
        self.down_fine = nn.Sequential(layer(3, fine, 4, GRID), layer(fine, fine, 1))
        self.down_middle = nn.Sequential(layer(fine, middle, 3, 2), layer(middle, middle))
        self.down_coarse = nn.Sequential(layer(middle, coarse, 3, 2), layer(coarse, coarse), layer(coarse, coarse))
        self.coarse_to_middle = nn.Conv2d(coarse, middle, 1)
        self.up_middle = layer(middle, middle)
        self.middle_to_fine = nn.Conv2d(middle, fine, 1)
        self.up_fine = layer(fine, fine)
        self.head = nn.Conv2d(fine, sum(self.head_sizes), 1)
        # Brightness varies far more than hue, so some first filters start out blind to it.
        with torch.no_grad():
            filters = self.get_parameter("down_fine.0.0.weight")[: fine // 3]
            filters += torch.randn(len(filters), 3, 1, 1) * 0.15
            filters -= filters.mean(dim=1, keepdim=True)

    def forward(self, density: Tensor) -> Heads:
        """Take optical densities over the glass, (n, 3, height, width), with sides a multiple of STRIDE."""
        return self.from_contrast(contrast(density))

    def from_contrast(self, image: Tensor) -> Heads:
        fine = self.down_fine(image)
        middle = self.down_middle(fine)
        coarse = self.down_coarse(middle)
        middle = self.up_middle(middle + functional.interpolate(self.coarse_to_middle(coarse), scale_factor=2))
        fine = self.up_fine(fine + functional.interpolate(self.middle_to_fine(middle), scale_factor=2))
        return Heads(*self.head(fine).split(self.head_sizes, dim=1))

    def folded(self) -> "CellNet":
        """Return a copy for inference, with each normalisation folded into its convolution."""
        network = copy.deepcopy(self).eval().requires_grad_(False)
        for part in list(network.modules()):
            if isinstance(part, nn.Sequential) and isinstance(part[0], nn.Conv2d):
                part[0], part[1] = fuse_conv_bn_eval(part[0], part[1]), nn.Identity()  # type: ignore[arg-type]
        return network


def concentrations(shares: Tensor, density: Tensor, dye_densities: Tensor) -> Tensor:
    """Split each pixel's measured density among the dyes, giving (n, dyes, height, width).

    `shares` sum to one over the dyes, at any resolution; `dye_densities` is (dyes, 3). The amount comes from the
    image and only the split from the network, so a weak stain always measures weak.
    """
    amount = density.sum(dim=1, keepdim=True).clamp(min=0)
    if shares.shape[-2:] != density.shape[-2:]:
        shares = functional.interpolate(shares, density.shape[-2:], mode="bilinear")
    return shares * amount / dye_densities.sum(dim=1)[:, None, None]
