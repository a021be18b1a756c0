"""Muon for convolutions, AdamW for the rest.

Muon (Jordan et al., 2024) steps along the orthogonalised momentum, so faint directions such as hue are learned as
quickly as strong ones. Torch's own takes only matrices, and works in bfloat16, which most CPUs emulate.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

MOMENTUM = 0.9
WEIGHT_DECAY = 0.02


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Bring every singular value near one, by Newton–Schulz iteration."""
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix


class Muon(torch.optim.Optimizer):
    def __init__(self, filters: Iterable[nn.Parameter]) -> None:
        super().__init__(filters, {"lr": 0.0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 1 - MOMENTUM)
                update = _orthogonalised(weight.grad.lerp(momentum, MOMENTUM).flatten(1))
                size = 0.3 * max(update.shape) ** 0.5  # about that of an AdamW step, so one rate serves both
                weight.mul_(1 - group["lr"] * WEIGHT_DECAY).sub_(update.view(weight.shape), alpha=group["lr"] * size)


def muon_and_adamw(network: nn.Module) -> list[torch.optim.Optimizer]:
    """Return optimizers that share out the network's parameters. The caller sets their rates."""
    filters = [weight for weight in network.parameters() if weight.ndim == 4 and weight.shape[-1] > 1]
    rest = [weight for weight in network.parameters() if weight.ndim < 4 or weight.shape[-1] == 1]
    return [Muon(filters), torch.optim.AdamW(rest, 0.0, (0.9, 0.98), weight_decay=WEIGHT_DECAY)]
