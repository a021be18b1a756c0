"""Generators and critics. Nothing is normalised over an image, so a pixel's result is the same in any tile."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from mihc_cli.translation.recipe import PresetName

STRIDE = 4
SLOPE = 0.2


class Generator(nn.Module):
    """Takes (n, 3, height, width), with sides a multiple of STRIDE. Returns the translation and the bottleneck."""

    halo: int  # no pixel further away than this changes a result


def _layer(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2)
    nn.init.kaiming_normal_(convolution.weight, SLOPE)
    return nn.Sequential(convolution, nn.LeakyReLU(SLOPE, inplace=True))


class Vivid(nn.Module):
    """Hue tells stains apart but varies far less than brightness, so it is added as channels of its own."""

    def forward(self, image: Tensor) -> Tensor:
        return torch.cat([2 * image, 6 * (image - image.mean(dim=1, keepdim=True))], dim=1)


class CompactGenerator(Generator):
    """A narrow path at full resolution for colour, steered by a view of the whole cell at a quarter of it."""

    halo = 16

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(Vivid(), _layer(6, 16))
        self.context = nn.Sequential(nn.AvgPool2d(STRIDE), _layer(16, 32), _layer(32, 32), nn.Conv2d(32, 16, 1))
        self.mix = nn.Sequential(_layer(16, 16, 1), nn.Conv2d(16, 3, 1))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.fine(image)
        context = self.context(fine)
        return self.mix(fine + functional.interpolate(context, scale_factor=STRIDE, mode="bilinear")), context


class PixelNorm(nn.Module):
    """Stands in for instance normalisation, whose statistics differ from tile to tile and leave seams."""

    def forward(self, features: Tensor) -> Tensor:
        return features * torch.rsqrt(features.square().mean(dim=1, keepdim=True) + 1e-5)


def _normed(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2), PixelNorm(), nn.ReLU())


class ResnetGenerator(Generator):
    """CycleGAN's generator of nine residual blocks."""

    halo = 96

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.Sequential(_normed(3, 64, 7), _normed(64, 128, stride=2), _normed(128, 256, stride=2))
        self.blocks = nn.ModuleList(nn.Sequential(_normed(256, 256), _normed(256, 256)[:-1]) for _ in range(9))
        self.up = nn.Sequential(
            *(nn.Sequential(nn.ConvTranspose2d(n, n // 2, 3, 2, 1, 1), PixelNorm(), nn.ReLU()) for n in (256, 128)),
            nn.Conv2d(64, 3, 7, padding=3),
        )

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        features = self.down(image)
        for block in self.blocks:
            features = features + block(features)
        return self.up(features), features


class Generators(nn.Module):
    """The part of a CycleGAN that is kept."""

    def __init__(self, preset: PresetName) -> None:
        super().__init__()
        kind = CompactGenerator if preset == "compact" else ResnetGenerator
        self.to_if: Generator = kind()
        self.to_ihc: Generator = kind()


def _critic(preset: PresetName) -> nn.Module:
    """A PatchGAN, which scores each patch: of 70 pixels for the paper, and of 18 for the compact preset."""
    if preset == "compact":
        return nn.Sequential(Vivid(), _layer(6, 32, 4, 2), _layer(32, 48, 4, 2), _layer(48, 48), nn.Conv2d(48, 1, 1))
    halvings = (_layer(inputs, outputs, 4, 2) for inputs, outputs in pairwise((3, 64, 128, 256)))
    return nn.Sequential(*halvings, _layer(256, 512, 4), nn.Conv2d(512, 1, 4, padding=1))


class CycleGan(nn.Module):
    def __init__(self, preset: PresetName) -> None:
        super().__init__()
        self.generators = Generators(preset)
        self.critics = nn.ModuleDict({"ihc": _critic(preset), "if": _critic(preset)})
