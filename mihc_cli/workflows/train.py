"""A model of the default method from a panel, unlabelled tissue and whatever dots there are."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic

from mihc_cli.analysis.scores import Tally
from mihc_cli.networks.model import Model, ModelInfo, load_model, save_model
from mihc_cli.progress import SILENT, Progress
from mihc_cli.training.classes import model_classes
from mihc_cli.training.fit import Recipe, fit
from mihc_cli.training.warm_start import nearest_model
from mihc_cli.workflows.corrections import Correction, corrections
from mihc_cli.workflows.models import make_current, model_path, shipped_models
from mihc_cli.workflows.panel_store import choose_panel, keep_panel
from mihc_cli.workflows.provenance import Made, with_provenance
from mihc_cli.workflows.sources import Sources
from mihc_cli.workflows.training_set import check_out, open_training_set


@dataclass(frozen=True)
class TrainResult(Generic[Made]):
    """`validation` scores regions that the model had not yet seen; `panel_path` is set if a panel was derived."""

    model: Made
    path: Path
    dots: dict[str, int]
    validation: dict[str, Tally]
    corrections: dict[str, Correction]
    panel_path: Path | None


def train(
    sources: Sequence[Path] | Sources = (),
    *,
    panel: str | Path | None = None,
    labels: bool = True,
    mpp: float | None = None,
    start: Path | None = None,
    out: Path | None = None,
    recipe: Recipe = Recipe(),  # noqa: B008
    progress: Progress = SILENT,
) -> TrainResult[Model]:
    """Train the default model and make it the sources' current one, or write it to `out` and change nothing else."""
    earlier = load_model(model_path(start)) if start else None
    data = open_training_set(sources, panel, labels, mpp, earlier, out, progress)
    if earlier is None and recipe.simulated:
        earlier = nearest_model(data.info.panel, map(load_model, shipped_models().values()))
    fitted = fit(data.info, earlier, data.images, data.regions, recipe, data.scratch, progress)
    validation = {name: round(tally.f1, 3) for name, tally in fitted.validation.items() if tally.dots}
    held_out = {"held_out_regions": len(fitted.held_out), "held_out_f1": validation}
    model = with_provenance(fitted.model, earlier, vars(fitted.recipe) | data.facts | held_out)
    if out:
        save_model(model, out)
    else:
        keep_panel(data.folder, model.panel)
    path = out or make_current(data.folder, model)
    changes = corrections(model, data.pairs, data.regions)
    return TrainResult(model, path, data.dots, fitted.validation, changes, data.panel_path)


def train_on_simulation(
    panel: str | Path,
    out: Path,
    *,
    start: Path | None = None,
    recipe: Recipe = Recipe(),  # noqa: B008
    progress: Progress = SILENT,
) -> TrainResult[Model]:
    """Train from the panel alone, as the shipped models are: from random weights, unless `start` is given."""
    check_out(out)
    chosen = choose_panel(out.parent, panel)
    assert chosen
    earlier = load_model(model_path(start)) if start else None
    info = ModelInfo(panel=chosen, classes=model_classes(chosen, (), ()))
    fitted = fit(info, earlier, (), (), recipe, out.parent, progress)
    model = with_provenance(fitted.model, earlier, vars(fitted.recipe) | {"images": 0, "dots": {}})
    save_model(model, out)
    return TrainResult(model, out, {}, {}, {}, None)
