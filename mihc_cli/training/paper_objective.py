"""What the paper's four networks minimise, and the changes that its ablations make."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mihc_cli.methods import Method
from mihc_cli.networks.losses import absorbance, label_error, reconstruction_error
from mihc_cli.networks.paper_autoencoder import Configuration
from mihc_cli.training.loop import Batch
from mihc_cli.training.paper_crops import UNKNOWN


@dataclass(frozen=True)
class Variant:
    """The defaults are the paper's method. Each other value is a row of one of its ablation tables."""

    inverse_weight: float = 1.0  # Table II
    sparsity: float = 0.0  # Table II
    inverted_copies: bool = False  # Table II
    conditioned: bool = True  # Table II
    labelled_inverse_weight: float = 0.0  # Table V
    compactness: float = 10.0  # Table VII
    configuration: Configuration = "A"  # Table IX


def autoencoder_loss(found: Tensor, batch: Batch, stains: Tensor, method: Method, variant: Variant) -> Tensor:
    """Return Eq. 9 over the batch size. With no labelled crop that is Eq. 7, and with no other it is ColorAE's loss.

    `found` is (n, stains, h, w) and `stains` their colours, (n, stains, 3).
    """
    rgb, labels = batch["rgb"], batch["labels"]
    density, dyes = absorbance(rgb), absorbance(stains)
    on_labelled = variant.labelled_inverse_weight * (method == Method.SEMI_UNMIX_AE)
    inverse_weights = torch.where(batch["labelled"], on_labelled, variant.inverse_weight)[:, None, None]
    one_hot = labels[:, None] == torch.arange(found.shape[1], device=found.device)[:, None, None]
    per_pixel = (
        reconstruction_error(found, density, dyes)
        + reconstruction_error(found, absorbance(255 - rgb), absorbance(255 - stains)) * inverse_weights
        + label_error(found, density, dyes, one_hot) * (labels != UNKNOWN)
        + variant.sparsity * found.mean(dim=1)
    )
    return per_pixel.mean()


def unet_loss(logits: Tensor, labels: Tensor, class_weights: Tensor) -> Tensor:
    return functional.cross_entropy(logits, labels, class_weights, ignore_index=UNKNOWN)


class PaperObjective:
    def __init__(
        self, method: Method, variant: Variant, stains: np.ndarray, class_weights: np.ndarray, device: torch.device
    ) -> None:
        self.method, self.variant = method, variant
        self.stains = torch.from_numpy(stains).to(device)
        self.class_weights = torch.tensor(class_weights, dtype=torch.float32, device=device)

    def __call__(self, network: nn.Module, batch: Batch) -> Tensor:
        if self.method == Method.UNET:
            return unet_loss(network(batch["rgb"]), batch["labels"], self.class_weights)
        rgb, stains = batch["rgb"], self.stains.repeat(len(batch["rgb"]), 1, 1)
        if self.variant.inverted_copies:
            rgb = rgb.clone()
            rgb[::2], stains[::2] = 255 - rgb[::2], 255 - stains[::2]
        return autoencoder_loss(network(rgb, stains), batch | {"rgb": rgb}, stains, self.method, self.variant)
