"""The unmixing network of Abousamra et al., Table VI: the reference that speed is measured against."""

import torch
from torch import nn


class PaperAutoencoder(nn.Module):
    """Runs once per stain, on the image and a constant plane of that stain's colour."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Conv2d(6, 128, 1), nn.ReLU(),
            nn.Conv2d(128, 64, 3, padding=1), nn.MaxPool2d(2), nn.ReLU(),
            nn.Conv2d(64, 32, 3, padding=1), nn.MaxPool2d(2), nn.ReLU(),
            nn.Conv2d(32, 16, 3, padding=1), nn.ReLU(),
        )  # fmt: skip
        self.decoder = nn.Sequential(
            nn.ConvTranspose2d(16, 16, 3, stride=2, padding=1, output_padding=1),
            nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(),
            nn.ConvTranspose2d(32, 32, 3, stride=2, padding=1, output_padding=1),
            nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(),
            nn.Conv2d(64, 128, 3, padding=1), nn.ReLU(),
            nn.Conv2d(128, 1, 1),
        )  # fmt: skip

    def forward(self, images: torch.Tensor, stain_colours: torch.Tensor) -> torch.Tensor:
        """Map (n, 3, h, w) images and (stains, 3) colours to (n, stains, h, w) concentrations; h, w divide by 4."""
        conditioned = (torch.cat([images, colour[:, None, None].expand_as(images)], dim=1) for colour in stain_colours)
        return torch.cat([self.decoder(self.encoder(inputs)) for inputs in conditioned], dim=1).square()
