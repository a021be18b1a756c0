"""The one training loop, and the checkpoint that lets it resume."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from mihc_cli.files import replacing
from mihc_cli.training.objective import Batch

CHECKPOINT_EVERY = 50
WARM_UP = 0.04


class Trainer:
    """Takes `steps` steps in all, over as many calls as the caller likes."""

    def __init__(self, network: nn.Module, steps: int, rate: float, checkpoint: Path, device: torch.device) -> None:
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimizer = torch.optim.AdamW(network.parameters(), rate, (0.9, 0.98), weight_decay=0.02, fused=True)
        self.steps, self.rate, self.checkpoint, self.device = steps, rate, checkpoint, device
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
                share = (self.step + 0.5) / self.steps
                for group in self.optimizer.param_groups:
                    group["lr"] = self.rate * min(share / WARM_UP, 1) * (1 + math.cos(math.pi * share)) / 2
                self.optimizer.zero_grad()
                loss(self.network, batch).backward()
                nn.utils.clip_grad_norm_(self.network.parameters(), 2)
                self.optimizer.step()
                self.step += 1
                if self.step % CHECKPOINT_EVERY == 0 or self.step == until:
                    self._save()
                advance(1)
        self.network.eval()

    def _save(self) -> None:
        tensors = {f"network {name}": value for name, value in self.network.state_dict().items()}
        for number, state in self.optimizer.state_dict()["state"].items():
            tensors |= {f"{number} {name}": value for name, value in state.items()}
        header = {"step": str(self.step)}
        with replacing(self.checkpoint) as temporary:
            temporary.write_bytes(safetensors.torch.save({n: t.cpu().contiguous() for n, t in tensors.items()}, header))

    def _restore(self) -> None:
        with safetensors.safe_open(self.checkpoint, "pt") as file:
            self.step = int(file.metadata()["step"])
        owners: dict[str, dict[str, Tensor]] = {}
        for key, value in safetensors.torch.load_file(self.checkpoint).items():
            owner, name = key.split(" ")
            owners.setdefault(owner, {})[name] = value
        self.network.load_state_dict(owners.pop("network"))
        for number, parameter in enumerate(self.network.parameters()):
            # The fused optimizer needs its averages laid out in memory as the parameter is.
            self.optimizer.state[parameter] = {
                name: torch.empty_like(parameter).copy_(value) if value.ndim else value.to(self.device)
                for name, value in owners[str(number)].items()
            }
