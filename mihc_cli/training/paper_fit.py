"""Training one of the paper's four networks."""

import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mihc_cli.errors import MihcError
from mihc_cli.methods import Method
from mihc_cli.networks.device import best_device
from mihc_cli.networks.model import ModelClass, PaperModel
from mihc_cli.progress import Progress
from mihc_cli.stains.unmixing import stain_colours
from mihc_cli.training.loop import Batch, Trainer, run_name
from mihc_cli.training.paper_crops import PaperCrops
from mihc_cli.training.paper_objective import PaperObjective, Variant
from mihc_cli.training.patches import TrainingImage, dotted_patches, unlabelled_patches
from mihc_cli.training.regions import Region, area_of

RATE = 3e-3
UNLABELLED_PATCHES = 240
TIMED_STEPS = 10
STOPS = 6


class Plan(NamedTuple):
    """Crops in a batch, and their side. In a given time, many small steps learn more than a few large ones."""

    labelled: int
    unlabelled: int
    side: int
    steps: int


PLANS = {
    Method.INVERSE_AE: Plan(0, 4, 24, 5600),
    Method.COLOR_AE: Plan(4, 0, 24, 5600),
    Method.SEMI_UNMIX_AE: Plan(2, 2, 24, 5600),
    Method.UNET: Plan(6, 0, 40, 4000),
}


@dataclass(frozen=True)
class PaperRecipe:
    """`steps` is for each network. `watch` is shown the model and the steps done, six times, for a learning curve."""

    steps: int | None = None
    seed: int = 0
    variant: Variant = Variant()  # noqa: RUF009
    watch: Callable[[PaperModel, int], None] = lambda model, step: None


def fit_network(
    model: PaperModel,
    name: Method,
    classes: Sequence[ModelClass],
    images: Sequence[TrainingImage],
    regions: Sequence[Region],
    recipe: PaperRecipe,
    scratch: Path,
    progress: Progress,
) -> None:
    """Train the model's network of this name in place. `classes` lists every class of dot."""
    plan, panel, device = PLANS[name], model.panel, best_device()
    steps, complete = recipe.steps or plan.steps, [region for region in regions if region.complete]
    names, stains = [entry.name for entry in classes], [*(stain.name for stain in panel.stains), None]
    labelled = images if plan.labelled else ()
    dotted = [p for i in labelled for p in dotted_patches(i, names, area_of(complete, i), area_of((), i))]
    # The paper keeps the inverse loss away from images that have labels.
    undotted = [image for image in labelled if not image.labels.dots] or images
    rng = np.random.default_rng([recipe.seed, 2])
    tissue = unlabelled_patches(undotted, UNLABELLED_PATCHES, rng) if plan.unlabelled else []
    if plan.unlabelled and not tissue:
        raise MihcError(f"The images show no tissue for {name} to learn from.")
    class_stains = np.array([stains.index(entry.stain) for entry in classes])
    crops = PaperCrops(panel, dotted, tissue, class_stains, recipe.variant.compactness)
    colours = stain_colours(panel)
    objective = PaperObjective(name, recipe.variant, colours, crops.class_weights(len(colours)), device)
    settings = f"{name} {model.fingerprint} {steps} {recipe.seed} {recipe.variant}"
    folder = scratch / run_name(settings, (array for patch in (*dotted, *tissue) for array in patch.arrays))
    trainer = Trainer(model.network[name], steps, RATE, folder / "checkpoint.safetensors", device)

    def batches(step: int) -> Batch:
        return crops.batch(plan.labelled, plan.unlabelled, plan.side, np.random.default_rng([recipe.seed, 1, step]))

    with progress.task(f"Training {name} on {device.type.upper()}", steps) as advance:
        advance(trainer.step)
        began = time.perf_counter()
        trainer.run(min(trainer.step + TIMED_STEPS, steps), batches, objective, advance)
        minutes = (time.perf_counter() - began) / TIMED_STEPS * (steps - trainer.step) / 60
        progress.note(f"{name}: about {minutes:.0f} min to go. After Ctrl-C, the same command resumes.")
        for stop in sorted({steps * number // STOPS for number in range(1, STOPS + 1)}):
            if stop >= trainer.step:
                trainer.run(stop, batches, objective, advance)
                recipe.watch(model, stop)
    shutil.rmtree(folder)
