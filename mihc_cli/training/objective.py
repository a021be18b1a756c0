"""The default model's loss over a batch of examples."""

import torch
from torch import Tensor
from torch.nn import functional

from mihc_cli.networks.cell_net import GRID, CellNet, Heads, concentrations
from mihc_cli.networks.losses import inverse_error, label_error, reconstruction_error
from mihc_cli.networks.model import ModelInfo
from mihc_cli.training.loop import Batch

WEIGHTS = {"heat": 10.0, "classes": 3.0, "inside": 1.0, "offset": 2.0, "shares": 0.5, "positive": 6.0}
PAPER_WEIGHTS = {"reconstruction": 2.0, "inverse": 0.05, "label": 2.0}
NEW_SHARES = 4  # times the weight, for a new panel: a second stain shows only in a fine shade of hue


class Objective:
    def __init__(self, info: ModelInfo, device: torch.device, paper_losses: bool = True, is_new: bool = False) -> None:
        self.weights = WEIGHTS | {name: weight * paper_losses for name, weight in PAPER_WEIGHTS.items()}
        self.weights["shares"] *= NEW_SHARES if is_new else 1
        self.dyes = torch.from_numpy(info.panel.densities()).to(device)
        self.white = torch.tensor(info.panel.background, dtype=torch.float32, device=device)
        self.stainless = torch.tensor([entry.stain is None for entry in info.classes], device=device)

    def __call__(self, network: CellNet, batch: Batch) -> Tensor:
        heads = Heads(*(head.contiguous() for head in network(batch["density"])))
        chances = heads.classes.softmax(dim=1)
        centre = self._dotted_centre(heads.centre.sigmoid(), chances, batch)
        inside = functional.binary_cross_entropy_with_logits(heads.inside, batch["inside"], reduction="none")
        positive = functional.binary_cross_entropy_with_logits(heads.positive, batch["positive"], reduction="none")
        log_shares = heads.shares.log_softmax(dim=1)
        amounts = batch["dye_amounts"]
        density = functional.avg_pool2d(batch["density"], GRID).contiguous()
        found = concentrations(log_shares.exp(), density, self.dyes)
        unlabelled = batch["unlabelled"][:, None, None]
        dotted = batch["dotted_dyes"][:, -1]
        heat = batch["heat"]
        losses = {
            "heat": -(heat * _log(centre) + (1 - heat) * _log(1 - centre)) * batch["heat_weight"],
            "classes": -_log((chances * batch["classes"]).sum(dim=1)) * batch["class_weight"],
            "inside": inside.mean(dim=1) * batch["inside_weight"],
            "offset": (heads.offset - batch["offset"]).abs().mean(dim=1) * batch["offset_weight"],
            "shares": -(amounts * log_shares).sum(dim=1) / (0.5 + 0.5 * amounts.sum(dim=1)),
            "positive": positive.sum(dim=1) * batch["positive_weight"],
            "reconstruction": reconstruction_error(found, density, self.dyes) * torch.maximum(unlabelled, dotted),
            "inverse": inverse_error(found, density, self.dyes, self.white) * unlabelled,
            "label": label_error(found, density, self.dyes, batch["dotted_dyes"]) * dotted,
        }
        return torch.stack([self.weights[name] * loss.mean() for name, loss in losses.items()]).sum()

    def _dotted_centre(self, centre: Tensor, chances: Tensor, batch: Batch) -> Tensor:
        """Return the chance that a cell of one of the dotted classes is centred at each pixel."""
        dotted = batch["heat_classes"]
        # A nucleus with no dot of a class like `Negative` is still a nucleus: it must become `Unstained`, the last
        # class, and not vanish. So there the error reaches only the class map.
        spared = (self.stainless & (dotted[:, -1:] == 0))[..., None, None] & (batch["heat"][:, None] < 0.05)
        return (torch.where(spared, centre.detach(), centre) * chances * dotted[..., None, None]).sum(dim=1)


def _log(chance: Tensor) -> Tensor:
    return (chance + 1e-6).log()
