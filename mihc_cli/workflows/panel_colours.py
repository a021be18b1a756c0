"""A panel's colours from control slides, from QuPath's stain vectors, or from rough colours and the tissue."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from mihc_cli.errors import MihcError
from mihc_cli.objects.labels import class_key
from mihc_cli.qupath.stain_vectors import StainVector, parse_stain_vectors, read_stain_vectors
from mihc_cli.stains.chromogens import is_counterstain
from mihc_cli.stains.optics import hues
from mihc_cli.stains.picking import USUAL_STRENGTH, stain_density
from mihc_cli.stains.refining import LEAST_PIXELS, refined, strong_pixels
from mihc_cli.stains.typed_text import read_typed
from mihc_cli.workflows.panel_draft import Draft
from mihc_cli.workflows.sources import SourceImage

FROM_PROJECT = "project"


def gather_vectors(given: Sequence[str | Path], images: Sequence[SourceImage]) -> list[StainVector]:
    """Each item is pasted text, a file of it, or FROM_PROJECT."""
    vectors = []
    for item in given:
        if item == FROM_PROJECT:
            saved = [each for image in images if image.entry for each in read_stain_vectors(image.entry.data_path)]
            if not saved:
                raise MihcError("No image of a project has stain vectors. Set them in QuPath's Image tab, and save.")
            vectors += [each for each in saved if not each.is_default] or saved
            continue
        try:  # Path.is_file raises on a line that is too long for a file's name
            vectors += parse_stain_vectors(read_typed(Path(item)) if os.path.isfile(item) else str(item))  # noqa: PTH113
        except ValueError as error:
            raise MihcError(
                f"--vectors cannot be read: {error}. Give QuPath's setColorDeconvolutionStains line, a file that "
                f"holds it, or the word {FROM_PROJECT}."
            ) from error
    return vectors


def add_vectors(draft: Draft, vectors: Sequence[StainVector], tissue: np.ndarray) -> None:
    """A vector has a hue and no strength, so that comes from the tissue. Vectors of one name give their median."""
    for key in dict.fromkeys(class_key(each.name) for each in vectors):
        same = [each for each in vectors if class_key(each.name) == key]
        name, hue = same[0].name, hues(np.median([hues(each.direction) for each in same], axis=0))
        if is_counterstain(name):
            draft.counterstain_name, draft.counterstain = name, hue * draft.counterstain.sum()
        else:
            origin = "QuPath's default vector, not measured" if same[0].is_default else "its stain vector"
            draft.colour(name, hue * USUAL_STRENGTH, origin)
    named = {class_key(each.name) for each in vectors}
    for key, rough, found in _on_tissue(draft, tissue):
        if key in named and found is not None:
            draft.colour(draft.stains[key].name, hues(rough) * found.sum(), draft.origins[key])


def add_control(draft: Draft, name: str, slide_name: str, patches: np.ndarray) -> None:
    pixels = strong_pixels(patches, draft.counterstain)
    if len(pixels) < LEAST_PIXELS:
        raise MihcError(
            f"{slide_name}, the control for {name}, shows too little besides counterstain. Draw strokes on its "
            "stained cells instead."
        )
    draft.colour(name, stain_density(pixels), f"the control {slide_name}")
    draft.guess_patterns(patches, unsure=set(draft.stains) - {class_key(name)})


def refine(draft: Draft, keys: Collection[str], tissue: np.ndarray) -> None:
    """Move these stains to the tissue's own colours, then guess the patterns of all that it shows."""
    absent = set()
    for key, rough, found in _on_tissue(draft, tissue):
        if found is None:
            absent.add(key)
        if key in keys:
            outcome = "too rare or faint to refine" if found is None else "refined on the tissue"
            draft.colour(draft.stains[key].name, rough if found is None else found, f"{draft.origins[key]}, {outcome}")
    draft.guess_patterns(tissue, unsure=absent)


def _on_tissue(draft: Draft, tissue: np.ndarray) -> list[tuple[str, np.ndarray, np.ndarray | None]]:
    if not len(tissue) or not draft.stains:
        return []
    rough = draft.densities()
    return list(zip(draft.stains, rough, refined(strong_pixels(tissue, draft.counterstain), rough), strict=True))
