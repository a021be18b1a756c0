"""What a pathologist changed in reviewed drafts, and how much of it the new model has learned."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from mihc_cli.analysis.scores import Tally, score
from mihc_cli.networks.model import Model
from mihc_cli.objects.labels import class_key
from mihc_cli.qupath.store import stored_drafts
from mihc_cli.training.fit import validate
from mihc_cli.training.patches import TrainingImage
from mihc_cli.training.regions import Region
from mihc_cli.workflows.sources import SourceImage


@dataclass(frozen=True)
class Correction:
    """Both are scored against the reviewed dots: the draft's `missed` were added by hand and its `extra` removed."""

    draft: Tally
    model: Tally


def corrections(
    model: Model, images: Sequence[tuple[SourceImage, TrainingImage]], regions: Sequence[Region]
) -> dict[str, Correction]:
    names = {class_key(entry.name): entry.name for entry in model.info.classes}
    dotted = {class_key(name) for _, image in images for name in image.labels.dots}
    before: dict[str, Tally] = {}
    reviewed = []
    for source, image in images:
        own = [region for region in regions if region.image is image and region.area in image.labels.reviewed]
        if not (own and source.entry):
            continue
        drafted = {names[key]: np.empty((0, 2)) for key in sorted(dotted)}
        for dots in stored_drafts(source.entry):
            if not dots.geometry.area and (name := names.get(class_key(dots.class_name or ""))) in drafted:
                drafted[name] = np.concatenate([drafted[name], shapely.get_coordinates(dots.geometry)])
        for region in own:
            for name, tally in score(drafted, image.labels, region.area, image.mpp).items():
                before[name] = before.get(name, Tally()) + tally
        reviewed += own
    after = validate(model, reviewed, dotted)
    return {name: Correction(tally, after[name]) for name, tally in before.items()}
