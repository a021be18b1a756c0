"""Scoring a model against fully dotted regions, or a method by holding out images or cases in turn."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from mihc_cli.analysis.evaluation import Evaluation, RegionScore
from mihc_cli.errors import MihcError
from mihc_cli.inference.detectors import detector_for
from mihc_cli.methods import Method
from mihc_cli.networks.model import AnyModel
from mihc_cli.objects.labels import class_key
from mihc_cli.progress import SILENT, Progress
from mihc_cli.workflows.folds import folds
from mihc_cli.workflows.method_models import choose_method_model
from mihc_cli.workflows.region_scores import Dotted, region_scores
from mihc_cli.workflows.sources import Sources, open_sources
from mihc_cli.workflows.training_set import training_images

NO_REGIONS = (
    "There is no fully dotted region to score against. In QuPath, draw a small area of class Region* and dot every "
    "stained cell in it, or correct the drafts from mihc annotate --prefill."
)


@dataclass(frozen=True)
class EvaluateResult:
    """`model_path` is None when each fold had a model of its own. `pictures` holds one overlay a region."""

    scores: Evaluation
    model_path: Path | None
    pictures: Path


def evaluate(
    sources: Sequence[Path] = (),
    *,
    model: Path | None = None,
    panel: str | None = None,
    method: Method | None = None,
    mpp: float | None = None,
    images: Sequence[str] = (),
    hold_out: str | None = None,
    steps: int | None = None,
    seed: int = 0,
    out: Path | None = None,
    progress: Progress = SILENT,
) -> EvaluateResult:
    """With `hold_out`, which is `image` or a metadata key, train afresh without each group and score that group.

    Nothing is written but the overlays, into `out` or else `mihc/evaluation`.
    """
    if hold_out and model:
        raise MihcError("--hold-out trains a model for each group, so it takes no --model.")
    found = open_sources(sources, mpp, images)
    dotted = [(source, image) for source, image in training_images(found, True, progress) if image.labels.regions]
    names = list({class_key(name): name for _, image in dotted[::-1] for name in image.labels.dots}.values())
    if not names:
        raise MihcError(NO_REGIONS)
    path, pictures = None, out or found.folder / "evaluation"
    if hold_out:
        rounds = _held_out(found, dotted, hold_out, method or Method.DEFAULT, panel, steps, seed, progress)
    else:
        chosen, path = choose_method_model(found.folder, model, panel, method)
        rounds = iter([(chosen, dotted)])
    scores: list[RegionScore] = []
    for made, held in rounds:
        scores += region_scores(detector_for(made), held, sorted(names), pictures, progress)
    if not any(tally.dots for region in scores for tally in region.cells.values()):
        raise MihcError(NO_REGIONS)
    return EvaluateResult(Evaluation(scores), path, pictures)


def _held_out(
    found: Sources,
    dotted: Dotted,
    key: str,
    method: Method,
    panel: str | None,
    steps: int | None,
    seed: int,
    progress: Progress,
) -> Iterator[tuple[AnyModel, Dotted]]:
    from mihc_cli.workflows.train_method import train_any

    groups = folds(found.images, [source for source, _ in dotted], key)
    for number, (label, held) in enumerate(groups.items(), 1):
        progress.note(f"Round {number} of {len(groups)}: training without {label}.")
        rest = replace(found, images=[image for image in found.images if image not in held])
        with TemporaryDirectory() as scratch:
            options = {"panel": panel, "out": Path(scratch) / "model.safetensors", "progress": progress}
            trained = train_any(method, rest, steps, seed, **options)
        yield trained.model, [pair for pair in dotted if pair[0] in held]
