"""The supervised baseline of Abousamra et al.: a three-level U-Net that gives each pixel's stain."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from mihc_cli.networks.cell_net import layer
from mihc_cli.networks.paper_autoencoder import centred

WIDTHS = (64, 128, 256)


def _block(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(layer(inputs, outputs), layer(outputs, outputs))


class PaperUNet(nn.Module):
    def __init__(self, stains: int) -> None:
        super().__init__()
        self.down = nn.ModuleList(map(_block, (3, *WIDTHS), WIDTHS))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(width, width // 2, 2, stride=2) for width in WIDTHS[:0:-1])
        self.up = nn.ModuleList(_block(width, width // 2) for width in WIDTHS[:0:-1])
        self.head = nn.Conv2d(WIDTHS[0], stains, 1)

    def forward(self, rgb: Tensor) -> Tensor:
        """Map images (n, 3, h, w), 0–255, to logits (n, stains, h, w)."""
        skipped = [self.down[0](centred(rgb))]
        for block in self.down[1:]:
            skipped.append(block(functional.max_pool2d(skipped[-1], 2)))
        features = skipped.pop()
        for enlarge, block in zip(self.enlarge, self.up, strict=True):
            features = block(torch.cat([skipped.pop(), enlarge(features)], dim=1))
        return self.head(features)
