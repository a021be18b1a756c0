"""The default network in 8-bit integers, which an x86 processor runs twice as fast as float32."""

import math
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from mihc_cli.networks.cell_net import CellNet, contrast
from mihc_cli.stains.optics import hues

LARGEST_WEIGHT = 63  # with one bit more, the 16-bit sums of AVX2 overflow
CARD_SIDE = 192
DENSEST = 3.8


class Coding(NamedTuple):
    """A layer's value is `(code - zero) * step`, for codes from 0 to `top`."""

    step: float
    zero: int = 0
    top: int = 255


_LOWEST, _HIGHEST = contrast(torch.tensor([-math.inf, DENSEST])).tolist()
INPUT = Coding((_HIGHEST - _LOWEST) / 255, round(255 * _LOWEST / (_LOWEST - _HIGHEST)))


def runs_int8(device: torch.device) -> bool:
    return device.type == "cpu" and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


def input_codes(density: Tensor) -> Tensor:
    return (contrast(density) / INPUT.step + INPUT.zero).round().clamp(0, 255).to(torch.uint8)


class Int8Convolution(nn.Module):
    """Takes codes and gives codes, clamped to their range, which is also the ReLU. With no `made`, gives floats."""

    def __init__(self, convolution: nn.Conv2d, given: Coding, made: Coding | None) -> None:
        super().__init__()
        assert convolution.bias is not None
        step, zero = (made.step, made.zero) if made else (1.0, 0)
        weight, bias = convolution.weight * (given.step / step), convolution.bias / step + zero
        scales = weight.abs().amax(dim=(1, 2, 3)).clamp(min=1e-12) / LARGEST_WEIGHT
        codes = (weight / scales[:, None, None, None]).round().to(torch.int8).contiguous()
        geometry = convolution.stride, convolution.padding, convolution.dilation, convolution.groups
        packed = torch.ops.onednn.qconv_prepack(codes, scales, 1.0, given.zero, *geometry, None)
        weights = packed, scales, torch.zeros(len(scales), dtype=torch.long), bias
        output = (None, "hardtanh", [0.0, float(made.top)]) if made else (torch.float32, "none", [])
        self._arguments = 1.0, given.zero, *weights, *geometry, 1.0, 0, *output, ""

    def forward(self, codes: Tensor) -> Tensor:
        return torch.ops.onednn.qconv2d_pointwise(codes, *self._arguments)


def quantised(network: CellNet, dye_densities: np.ndarray) -> CellNet:
    """Return a copy whose `from_contrast` takes `input_codes`. It depends on the model alone, never on a slide."""
    network = network.folded().cpu()
    convolutions = {name: module for name, module in network.named_modules() if isinstance(module, nn.Conv2d)}
    peaks = _peaks(network, convolutions, _test_card(dye_densities))
    codings: dict[str, Coding] = {name: Coding(high / 255) for name, (_, high) in peaks.items() if name != "head"}
    for skipped, added in (("down_middle.1.0", "coarse_to_middle"), ("down_fine.1.0", "middle_to_fine")):
        # The two sides of a skip connection share a step and split the codes, so their plain sum cannot overflow.
        (_, skipped_high), (low, high) = peaks[skipped], peaks[added]
        step = (skipped_high + high - low) / 255
        top = round(skipped_high / step)
        codings[skipped], codings[added] = Coding(step, 0, top), Coding(step, round(-low / step), 255 - top)
    given = INPUT
    for name, convolution in convolutions.items():  # they are declared in the order that they run
        made = codings.get(name)
        parent, _, child = name.removesuffix(".0").rpartition(".")
        setattr(network.get_submodule(parent), child, Int8Convolution(convolution, given, made))
        given = made or given
    return network


def _peaks(network: CellNet, convolutions: dict[str, nn.Conv2d], density: Tensor) -> dict[str, tuple[float, float]]:
    """Return each output's range, widened to a coarse grid so that machines whose floats differ slightly agree."""
    extremes: dict[nn.Module, list[float]] = {}

    def record(module: nn.Module, _: object, output: Tensor) -> None:
        extremes[module] = [-float(output.min()), float(output.max())]

    for convolution in convolutions.values():
        convolution.register_forward_hook(record)
    network(density)
    sizes = {name: np.maximum(extremes[convolution], 1e-3) for name, convolution in convolutions.items()}
    return {name: tuple((2 ** (np.ceil(np.log2(size) * 8) / 8) * (-1, 1)).tolist()) for name, size in sizes.items()}


def _test_card(dye_densities: np.ndarray) -> Tensor:
    """Discs and rings of every dye, from faint to black, which drive each layer as hard as tissue can."""
    rng = np.random.default_rng(0)
    shades = hues(dye_densities)
    density = np.zeros((CARD_SIDE, CARD_SIDE, 3), np.float32)
    for _ in range(150):
        shape = np.zeros((CARD_SIDE, CARD_SIDE, 1), np.float32)
        ellipse = rng.uniform(0, CARD_SIDE, 2).tolist(), rng.uniform(3, 26, 2).tolist(), rng.uniform(0, 180)
        cv2.ellipse(shape, ellipse, (1,), int(rng.choice([cv2.FILLED, 2, 4])))
        density += shape * (shades[rng.integers(len(shades))] * rng.exponential(2))
    return torch.from_numpy(cv2.GaussianBlur(density.clip(0, DENSEST), (0, 0), 0.6)).permute(2, 0, 1)[None]
