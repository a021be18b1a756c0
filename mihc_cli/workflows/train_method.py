"""A model of one of the paper's methods. It never becomes the current model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from mihc_cli.errors import MihcError
from mihc_cli.inference.paper_detector import PaperDetector
from mihc_cli.methods import Method
from mihc_cli.networks.model import Model, PaperModel, load_any_model, save_model
from mihc_cli.networks.paper_models import untrained
from mihc_cli.progress import SILENT, Progress
from mihc_cli.training.calibration import calibrated
from mihc_cli.training.fit import Recipe
from mihc_cli.training.paper_fit import PaperRecipe, fit_network
from mihc_cli.workflows.method_models import method_folder
from mihc_cli.workflows.models import check_panel, make_current
from mihc_cli.workflows.provenance import with_provenance
from mihc_cli.workflows.sources import Sources
from mihc_cli.workflows.train import TrainResult, train
from mihc_cli.workflows.training_set import HOW_TO_START, open_training_set


def train_method(
    method: Method,
    sources: Sequence[Path] | Sources = (),
    *,
    panel: str | Path | None = None,
    labels: bool = True,
    mpp: float | None = None,
    start: Path | None = None,
    out: Path | None = None,
    recipe: PaperRecipe = PaperRecipe(),  # noqa: B008
    progress: Progress = SILENT,
) -> TrainResult[PaperModel]:
    """Train the method's networks, if it has any, and fit its thresholds to any fully dotted regions."""
    earlier = load_any_model(start) if start else None
    if earlier and not (isinstance(earlier, PaperModel) and earlier.info.method == method):
        raise MihcError(f"--from needs a {method} model, and {start} is of the method {earlier.info.method}.")
    data = open_training_set(sources, panel, labels, mpp, earlier, out, progress)
    if method.needs_dots and not data.dots:
        raise MihcError(f"{method} learns from dots, and there are none. {HOW_TO_START}")
    torch.manual_seed(recipe.seed)
    variant = recipe.variant
    model = untrained(
        method, data.info.panel, data.info.classes, configuration=variant.configuration, conditioned=variant.conditioned
    )
    if earlier and start:
        check_panel(earlier, start, data.info.panel)
        model.network.load_state_dict(earlier.network.state_dict())
    for name in method.networks:
        fit_network(model, name, data.info.classes, data.images, data.regions, recipe, data.scratch, progress)
    model = calibrated(PaperDetector(PaperModel(model.info, model.network.cpu())), data.regions, progress)
    model = with_provenance(model, earlier, {"steps": recipe.steps, "seed": recipe.seed, **vars(variant), **data.facts})
    if out:
        save_model(model, out)
    path = out or make_current(method_folder(data.folder, method), model)
    return TrainResult(model, path, data.dots, {}, {}, data.panel_path)


def train_any(
    method: Method, sources: Sequence[Path] | Sources, steps: int | None, seed: int, **options: Any
) -> TrainResult[Model] | TrainResult[PaperModel]:
    """Call `train` or `train_method`, with the options that they share."""
    if method == Method.DEFAULT:
        return train(sources, recipe=Recipe(steps, seed), **options)
    return train_method(method, sources, recipe=PaperRecipe(steps, seed), **options)
