"""What a model records of how it was made, and so which regions it has seen."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import TypeVar

import numpy as np

from mihc_cli.networks.device import best_device
from mihc_cli.networks.model import AnyModel, Model, PaperModel
from mihc_cli.objects.labels import Labels
from mihc_cli.translation.model import TranslationModel

SEEN = "seen"
Made = TypeVar("Made", Model, PaperModel, TranslationModel)


def with_provenance(model: Made, start: AnyModel | None, facts: dict[str, object]) -> Made:
    provenance = {
        "mihc": version("mihc"),
        "torch": version("torch"),
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "device": best_device().type,
        "started_from": start and start.fingerprint,
        **facts,
    }
    return model.with_info(provenance=provenance)


def dot_marks(dots: np.ndarray) -> set[str]:
    """Return a short hash of each dot's place. It tells nothing of the slide, and outlives a renamed file."""
    return {hashlib.sha256(dot.tobytes()).hexdigest()[:8] for dot in dots.round().astype("<i8")}


def seen_dots(labels: Sequence[Labels], start: AnyModel | None) -> str:
    """Return the marks of the dots learned from, now or by the starting model."""
    earlier = start.info.provenance.get(SEEN, "").split() if start else []
    return " ".join(sorted(set(earlier).union(*(dot_marks(each.all_dots()) for each in labels))))


def was_seen(model: AnyModel, dots: np.ndarray) -> bool | None:
    """Whether the model learned from these dots, or None if it learned from some and does not record which."""
    provenance = model.info.provenance
    if SEEN not in provenance:
        return None if provenance.get("dots") else False
    # Chance alone repeats the odd place on another slide.
    return len(dot_marks(dots) & set(provenance[SEEN].split())) > len(dots) / 3
