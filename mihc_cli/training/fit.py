"""Training the default model: first without the held-out regions, to validate, and then on every dot."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from mihc_cli.analysis.scores import Tally, score
from mihc_cli.inference.co_expression import clear_pairs
from mihc_cli.inference.detector import Detector
from mihc_cli.inference.spot import cells_near
from mihc_cli.networks.device import best_device
from mihc_cli.networks.model import Model, ModelInfo, load_model, save_model
from mihc_cli.objects.labels import class_key, dot_counts
from mihc_cli.progress import Progress
from mihc_cli.training.loop import Trainer, run_name
from mihc_cli.training.new_panel import PURE_SHARE, is_new_panel, pure_dyes
from mihc_cli.training.objective import Objective
from mihc_cli.training.patches import Patch, TrainingImage, dotted_patches, unlabelled_patches
from mihc_cli.training.regions import Region, area_of, hold_out
from mihc_cli.training.sampling import Batches, DottedCrops, Mix, SimulatedCrops
from mihc_cli.training.self_training import self_dotted, tissue_densities
from mihc_cli.training.warm_start import adapted_network

USUAL_STEPS, NEW_PANEL_STEPS = 600, 2400
BATCH, SELF_DOTTED_SHARE = 12, 5  # crops
VALIDATION_POINT = 0.4
UNLABELLED_PATCHES = 120
RATE_FROM_NOTHING, RATE_TO_NEW_PANEL, RATE_FROM_MODEL = 5e-3, 3e-3, 2e-3


@dataclass(frozen=True)
class Recipe:
    """Without `steps`, the panel decides. Each switch turns off a source of learning, to measure what it is worth."""

    steps: int | None = None
    seed: int = 0
    simulated: bool = True
    paper_losses: bool = True
    self_training: bool = True


@dataclass(frozen=True)
class Fitted:
    model: Model
    recipe: Recipe  # with its steps
    held_out: list[Region]
    validation: dict[str, Tally]


def fit(
    info: ModelInfo,
    start: Model | None,
    images: Sequence[TrainingImage],
    regions: Sequence[Region],
    recipe: Recipe,
    scratch: Path,
    progress: Progress,
) -> Fitted:
    """An interrupted run leaves a checkpoint under `scratch`, which the same call finds again."""
    if is_new := is_new_panel(info.panel):
        info = info.model_copy(update={"version": 2})
    is_known = not is_new or (start is not None and start.panel == info.panel)
    steps = recipe.steps or (USUAL_STEPS if is_known else NEW_PANEL_STEPS)
    recipe = replace(recipe, steps=steps)
    rng = np.random.default_rng([recipe.seed, 2])
    totals = dot_counts(image.labels for image in images)
    complete = [region for region in regions if region.complete]
    held_out = hold_out([region for region in complete if not region.image.synthetic], totals, rng)
    names = [entry.name for entry in info.classes]

    def patches_without(held: Sequence[Region]) -> list[Patch]:
        dotted = images if totals else []
        return [p for i in dotted for p in dotted_patches(i, names, area_of(complete, i), area_of(held, i))]

    every_dot = patches_without([])
    tissue = unlabelled_patches(images, UNLABELLED_PATCHES, rng)
    settings = f"{info.model_dump_json()} {start and start.fingerprint} {recipe}"
    folder = scratch / run_name(settings, (array for patch in (*every_dot, *tissue) for array in patch.arrays))
    torch.manual_seed(recipe.seed)
    network = adapted_network(start, info) if start else info.new_network()
    device = best_device()
    rate = RATE_FROM_NOTHING if not start else RATE_TO_NEW_PANEL if is_new else RATE_FROM_MODEL
    trainer = Trainer(network, steps, rate, folder / "checkpoint.safetensors", device)
    if trainer.step:
        progress.note(f"Resuming from step {trainer.step} of {steps}.")
    objective = Objective(info, device, recipe.paper_losses, is_new)
    pairs = clear_pairs(info.panel) if is_new else None

    def batches(dotted: list[Patch], share: int) -> Batches:
        colours = [info.panel.densities(), *([tissue_densities(info, dotted)] if dotted else [])]
        if is_new:
            colours = [colours[0], *[pure_dyes(info, colours[-1], recipe.seed)] * PURE_SHARE]
        share, unlabelled = share * bool(dotted), int(bool(tissue))
        simulated = (BATCH - share - unlabelled) * recipe.simulated
        mix = Mix(simulated, BATCH - simulated - unlabelled, unlabelled)
        crops = DottedCrops(info, dotted) if dotted else None
        return Batches(SimulatedCrops(info, colours, recipe.seed, pairs), crops, tissue, mix, recipe.seed)

    # Lone examples show no place without a cell, and a few regions are soon learned by heart.
    dotted_share = min(BATCH // 2, 2 + sum(region.counts.total() for region in complete) // 35)
    with progress.task(f"Training on {device.type.upper()}", steps) as advance:
        advance(trainer.step)
        midway_path = folder / "midway.safetensors"
        if not midway_path.is_file():
            first = batches(patches_without(held_out) if held_out else every_dot, dotted_share)
            trainer.run(round(steps * VALIDATION_POINT), first, objective, advance)
            save_model(Model(info, network), midway_path)
        midway = load_model(midway_path)
        validation = validate(midway, held_out, set(totals))
        # Beside real dots, the model's own would only strengthen its mistakes.
        if every_dot or not recipe.self_training:
            second = batches(every_dot, dotted_share)
        else:
            # Those of a new panel only measure its colours: the double positives that it misses would become singles.
            second = batches(self_dotted(midway, tissue, singles_only=is_new), 0 if is_new else SELF_DOTTED_SHARE)
        trainer.run(steps, second, objective, advance)
    shutil.rmtree(folder)
    return Fitted(Model(info, network.cpu()), recipe, held_out, validation)


def validate(model: Model, regions: Sequence[Region], class_keys: set[str]) -> dict[str, Tally]:
    """Score the model's classes that have these keys against fully dotted regions."""
    if not regions:
        return {}
    detector = Detector(model)
    totals: dict[str, Tally] = {}
    for region in regions:
        image = region.image
        cells = cells_near(detector, image.slide, image.mpp, region.area.buffer(8 / image.mpp).bounds)
        found = {name: xy for name, xy in cells.centroids_by_class().items() if class_key(name) in class_keys}
        for name, tally in score(found, image.labels, region.area, image.mpp).items():
            totals[name] = totals.get(name, Tally()) + tally
    return totals
