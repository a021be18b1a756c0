"""The one training loop, and the checkpoint that lets it resume."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from mihc_cli.files import replacing
from mihc_cli.training.optimizer import muon_and_adamw

CHECKPOINT_EVERY = 50
WARM_UP = 0.04
Batch = dict[str, Tensor]


def up_then_down(share: float) -> float:
    return min(share / WARM_UP, 1 - share)


def run_name(settings: str, data: Iterable[np.ndarray]) -> str:
    """Name a run by all that it depends on, so that only the same run resumes from its checkpoint."""
    digest = hashlib.sha256(settings.encode())
    for array in data:
        digest.update(array.tobytes())
    return digest.hexdigest()[:16]


class Trainer:
    """Takes `steps` steps in all, over as many calls as the caller likes.

    `rate` is the learning rate of every optimizer, or one for each. `schedule` scales it by the share of steps done.
    """

    def __init__(
        self,
        network: nn.Module,
        steps: int,
        rate: float | Sequence[float],
        checkpoint: Path,
        device: torch.device,
        optimizers: Callable[[Any], list[torch.optim.Optimizer]] = muon_and_adamw,
        schedule: Callable[[float], float] = up_then_down,
        longest_gradient: float = 2,
    ) -> None:
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimizers = optimizers(network)
        self.rates = rate if isinstance(rate, Sequence) else [rate] * len(self.optimizers)
        self.steps, self.checkpoint, self.device = steps, checkpoint, device
        self.schedule, self.longest_gradient = schedule, longest_gradient
        self.step = 0
        if checkpoint.is_file():
            self._restore()

    def run(
        self,
        until: int,
        batches: Callable[[int], Batch],
        loss: Callable[[Any, Batch], Tensor],
        advance: Callable[[float], None],
    ) -> None:
        self.network.train()
        with ThreadPoolExecutor(1) as ahead, torch.backends.cudnn.flags(enabled=True, deterministic=True):
            coming = ahead.submit(batches, self.step)
            while self.step < until:
                batch = {name: field.to(self.device) for name, field in coming.result().items()}
                coming = ahead.submit(batches, self.step + 1)
                self.network.zero_grad()
                loss(self.network, batch).backward()
                nn.utils.clip_grad_norm_(self.network.parameters(), self.longest_gradient)
                share = (self.step + 0.5) / self.steps
                for optimizer, rate in zip(self.optimizers, self.rates, strict=True):
                    optimizer.param_groups[0]["lr"] = rate * self.schedule(share)
                    optimizer.step()
                self.step += 1
                if self.step % CHECKPOINT_EVERY == 0 or self.step == until:
                    self._save()
                advance(1)
        self.network.eval()

    def _save(self) -> None:
        tensors = {f"network {name}": value for name, value in self.network.state_dict().items()}
        for number, optimizer in enumerate(self.optimizers):
            for index, state in optimizer.state_dict()["state"].items():
                tensors |= {f"{number} {index} {name}": value for name, value in state.items()}
        tensors = {key: value.cpu().contiguous() for key, value in tensors.items()}
        with replacing(self.checkpoint) as temporary:
            temporary.write_bytes(safetensors.torch.save(tensors | {"step": torch.tensor(self.step)}))

    def _restore(self) -> None:
        tensors = safetensors.torch.load(self.checkpoint.read_bytes())
        self.step = int(tensors.pop("step"))
        self.network.load_state_dict({name: tensors.pop(f"network {name}") for name in self.network.state_dict()})
        states: list[dict[int, dict[str, Tensor]]] = [{} for _ in self.optimizers]
        for key, value in tensors.items():
            number, index, name = key.split()
            states[int(number)].setdefault(int(index), {})[name] = value
        for optimizer, state in zip(self.optimizers, states, strict=True):
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
