"""The unmixing network of Abousamra et al.: Table VI, and its wider and deeper forms in Table IX."""

from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn

Configuration = Literal["A", "B", "C", "D", "E"]
# Channels after each convolution of the encoder, then of the decoder.
WIDTHS: dict[Configuration, tuple[tuple[int, ...], tuple[int, ...]]] = {
    "A": ((128, 64, 32, 16), (32, 64, 128)),
    "B": ((256, 128, 64, 32), (64, 128, 256)),
    "C": ((512, 128, 128, 64), (128, 256, 512)),
    "D": ((128, 64, 32, 16, 8), (16, 32, 64, 128)),
    "E": ((256, 128, 64, 32, 16), (32, 64, 128, 256)),
}


def centred(rgb: Tensor) -> Tensor:
    return (rgb - 128) / 48


class PaperAutoencoder(nn.Module):
    """Runs once per stain, on the image and a constant plane of that stain's colour.

    With a number of `unconditioned` stains it sees only the image, and gives them all at once.
    """

    def __init__(self, configuration: Configuration = "A", unconditioned: int = 0) -> None:
        super().__init__()
        self.unconditioned = unconditioned
        down, up = WIDTHS[configuration]
        layers: list[nn.Module] = [nn.Conv2d(3 if unconditioned else 6, down[0], 1), nn.ReLU(True)]
        for inputs, outputs in pairwise(down[:-1]):
            layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.MaxPool2d(2), nn.ReLU(True)]
        layers += [nn.Conv2d(down[-2], down[-1], 3, padding=1), nn.ReLU(True)]
        for inputs, outputs in pairwise((down[-1], *up[:-1])):
            layers += [nn.ConvTranspose2d(inputs, inputs, 3, stride=2, padding=1, output_padding=1)]
            layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(True)]
        layers += [nn.Conv2d(up[-2], up[-1], 3, padding=1), nn.ReLU(True)]
        last = nn.Conv2d(up[-1], unconditioned or 1, 1)
        self.layers = nn.Sequential(*layers, last)
        # With torch's default, the image fades away over these ten layers, and training starts far more slowly.
        for layer in layers:
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
                nn.init.kaiming_normal_(layer.weight)
        with torch.no_grad():
            last.weight *= 0.1
        nn.init.constant_(last.get_parameter("bias"), 0.35)  # the square has no slope at zero

    def forward(self, rgb: Tensor, stains: Tensor) -> Tensor:
        """Map images (n, 3, h, w) and their stains' colours (n, stains, 3), both 0–255, to (n, stains, h, w).

        The sides are multiples of 8.
        """
        image = centred(rgb)
        if self.unconditioned:
            return self.layers(image).square()
        planes = centred(stains)[..., None, None].expand(-1, -1, -1, *image.shape[2:])
        pairs = torch.cat([image[:, None].expand_as(planes), planes], dim=2).flatten(0, 1)
        # Training keeps every activation anyway. Otherwise, one stain at a time takes far less memory.
        parts = pairs.split(len(pairs) if self.training else 1)
        found = torch.cat([self.layers(part.contiguous(memory_format=torch.channels_last)) for part in parts])
        return found.reshape(len(image), -1, *image.shape[2:]).square()
