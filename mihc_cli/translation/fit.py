"""Training the CycleGAN, with a picture of its progress now and then."""

import math
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from mihc_cli.files import replacing
from mihc_cli.networks.device import best_device
from mihc_cli.progress import Progress
from mihc_cli.training.loop import Batch, Trainer, run_name, up_then_down
from mihc_cli.training.optimizer import muon_and_adamw
from mihc_cli.translation.domains import brightfield, glowing
from mihc_cli.translation.model import TranslationInfo
from mihc_cli.translation.networks import CycleGan, Generators
from mihc_cli.translation.objective import losses
from mihc_cli.translation.recipe import PRESETS, Recipe
from mihc_cli.translation.sampling import Batches

GRIDS, GRID_COLUMNS = 10, 8


def fit(info: TranslationInfo, batches: Batches, samples: Path, progress: Progress) -> Generators:
    """An interrupted run leaves a checkpoint beside its grids in `samples`, which the same call finds again."""
    recipe, steps = batches.recipe, batches.recipe.total_steps
    name = run_name(f"{info.model_dump_json()} {recipe} {PRESETS[recipe.preset]}", [batches.ihc, batches.fluorescence])
    checkpoint = samples / f"unfinished-{name}.safetensors"
    torch.manual_seed(recipe.seed)
    gan = CycleGan(recipe.preset)
    trainer = trainer_for(gan, recipe, checkpoint)
    if trainer.step:
        progress.note(f"Resuming from step {trainer.step} of {steps}.")

    def total_loss(gan: CycleGan, batch: Batch) -> Tensor:
        return torch.stack(list(losses(gan, batch, recipe).values())).sum()

    with progress.task(f"Training on {trainer.device.type.upper()}", steps) as advance:
        advance(trainer.step)
        for until in sorted({math.ceil(steps * (n + 1) / GRIDS) for n in range(GRIDS)}):
            if until >= trainer.step:
                trainer.run(until, batches, total_loss, advance)
                with replacing(samples / f"step-{until:06}.png") as temporary:
                    Image.fromarray(sample_grid(gan.generators, batches, info, trainer.device)).save(temporary)
    checkpoint.unlink()
    return gan.generators.cpu()


def trainer_for(gan: CycleGan, recipe: Recipe, checkpoint: Path) -> Trainer:
    preset, is_paper = PRESETS[recipe.preset], recipe.preset == "paper"

    def optimizers(gan: CycleGan) -> list[torch.optim.Optimizer]:
        return [*([_adam(gan.generators)] if is_paper else muon_and_adamw(gan.generators)), _adam(gan.critics)]

    rates = [preset.generator_rate] * (1 if is_paper else 2) + [preset.critic_rate]
    schedule = (lambda share: 1.0) if is_paper else up_then_down
    return Trainer(gan, recipe.total_steps, rates, checkpoint, best_device(), optimizers, schedule, math.inf)


def _adam(network: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.Adam(network.parameters(), 0.0, (0.5, 0.999))


@torch.no_grad()
def sample_grid(generators: Generators, batches: Batches, info: TranslationInfo, device: torch.device) -> np.ndarray:
    """Rows are real IHC, its translation and the way back, and then the same for real fluorescence."""
    rows = []
    for patches, there, back in (
        (batches.ihc, generators.to_if, generators.to_ihc),
        (batches.fluorescence, generators.to_ihc, generators.to_if),
    ):
        shown = patches[np.linspace(0, len(patches) - 1, GRID_COLUMNS).astype(int)]
        real = torch.from_numpy(shown).to(device).permute(0, 3, 1, 2) / 255
        made = there(real)[0]
        rows += [np.hstack(list(row.permute(0, 2, 3, 1).cpu().numpy())) for row in (real, made, back(made)[0])]
    return np.vstack([glowing(row) if number % 2 else brightfield(row, info.white) for number, row in enumerate(rows)])
