"""Picking a panel, in any of the ways, and saving it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mihc_cli.errors import MihcError
from mihc_cli.objects.labels import class_key
from mihc_cli.progress import SILENT, Progress
from mihc_cli.qupath.stain_vectors import StainVector
from mihc_cli.slides.slide import Slide
from mihc_cli.stains.chromogens import CHROMOGENS, rough_density
from mihc_cli.stains.optics import transmitted
from mihc_cli.stains.panel import Panel, read_panel
from mihc_cli.stains.picking import pick_counterstain
from mihc_cli.workflows.panel import PREVIEW_FILE, write_preview
from mihc_cli.workflows.panel_colours import add_control, add_vectors, gather_vectors, refine
from mihc_cli.workflows.panel_draft import Draft
from mihc_cli.workflows.panel_marks import add_marks
from mihc_cli.workflows.panel_samples import pooled_tissue, some_slides, sources_if_any
from mihc_cli.workflows.panel_store import PANEL_FILE, choose_panel, replace_panel
from mihc_cli.workflows.sources import SourceImage, Sources, open_sources

Slides = list[tuple[Slide, float]]


@dataclass(frozen=True)
class PickedPanel:
    """`origins` says where each stain's colour came from. `earlier` is where a replaced panel was kept."""

    panel: Panel
    origins: dict[str, str]
    path: Path
    earlier: Path | None
    picture: Path | None


def pick_panel(
    sources: Sequence[Path] = (),
    *,
    panel: str | Path | None = None,
    stains: Mapping[str, str] | None = None,
    vectors: Sequence[str | Path] = (),
    controls: Mapping[str, str | Path] | None = None,
    counterstain: str | None = None,
    mpp: float | None = None,
    images: Sequence[str] = (),
    out: Path | None = None,
    progress: Progress = SILENT,
) -> PickedPanel:
    """Pick a panel and make it the sources' own, or write it to `out` and change nothing else.

    The colours come from `panel`, `stains`, `vectors` and `controls`, where the later wins, or with none of them
    from the strokes and dots.
    """
    if out and (out.suffix.lower() != ".toml" or out.is_dir()):
        raise MihcError(f"--out {out} must be a file that ends in .toml.")
    found = sources_if_any(sources, mpp, images)
    path = out or found.folder / PANEL_FILE
    base = choose_panel(found.folder, panel) if panel else None
    draft = Draft()
    if base:
        draft = Draft(base.background, base.counterstain.name, base.densities()[-1])
    if counterstain:
        draft.use_counterstain(counterstain)
    if base or stains or vectors or controls:
        rough = {name: (rough_density(colour, CHROMOGENS), colour) for name, colour in (stains or {}).items()}
        opened = {name: _control(image, found, mpp) for name, image in (controls or {}).items()}
        slides = _add_given(draft, found, base, rough, gather_vectors(vectors, found.images), opened, progress)
    else:
        slides = add_marks(draft, found, progress)
    if not draft.stains:
        raise MihcError("That gives a counterstain and no stain.")
    name = out.stem if out else "picked"
    with suppress(MihcError, FileNotFoundError):  # a broken panel has nothing to give, and is kept as it is
        name = _keep_settings(draft, read_panel(path), base, progress)
    picked = draft.panel(name)
    earlier = replace_panel(path, picked)
    picture = None if out else found.folder / PREVIEW_FILE
    if picture:
        write_preview(picture, picked, slides)
    origins = {stain.name: draft.origins[key] for key, stain in draft.stains.items()}
    return PickedPanel(picked, origins, path, earlier, picture)


def _control(image: str | Path, found: Sources, mpp: float | None) -> SourceImage:
    named = [each for each in found.images if str(image) in (each.name, each.stem)]
    [first, *others] = named or open_sources([Path(image)], mpp).images
    if others:
        raise MihcError(f"{image} names {len(others) + 1} images, and a control is one. Give its file.")
    return first


def _add_given(
    draft: Draft,
    found: Sources,
    base: Panel | None,
    rough: Mapping[str, tuple[np.ndarray, str]],
    vectors: Sequence[StainVector],
    controls: Mapping[str, SourceImage],
    progress: Progress,
) -> Slides:
    control_slides = [(image.open(), image.mpp) for image in controls.values()]
    slides = list(some_slides([image for image in found.images if image not in controls.values()], progress))
    tissue = pooled_tissue(slides)
    samples = [pooled_tissue([slide]) for slide in control_slides]
    if slides or control_slides:
        draft.use_glass_of(slides or control_slides)
        # The median, because a control's own chromogen may pass for counterstain.
        picks = [pick_counterstain(each[:, ::2, ::2], draft.counterstain) for each in samples or [tissue]]
        draft.counterstain = np.median(picks, axis=0)
    if base:
        for stain, density in zip(base.stains, base.densities(), strict=False):
            draft.add(stain.model_copy(update={"rgb": tuple(transmitted(density, draft.white).tolist())}), base.name)
    for name, (density, colour) in rough.items():
        draft.colour(name, density, colour)
    unmeasured = set(draft.stains) - {class_key(name) for name in (*controls, *(each.name for each in vectors))}
    add_vectors(draft, vectors, tissue)
    for (name, image), patches in zip(controls.items(), samples, strict=True):
        add_control(draft, name, image.name, patches)
    refine(draft, unmeasured, tissue)
    return slides or control_slides


def _keep_settings(draft: Draft, earlier: Panel, base: Panel | None, progress: Progress) -> str:
    """Patterns, sizes and classes may have been corrected by hand, so they outlive new colours. Return the name."""
    kept = []
    for stain in earlier.stains:
        key = class_key(stain.name)
        if key in draft.stains and all(class_key(each.name) != key for each in (base.stains if base else ())):
            new = draft.stains[key]
            own = [name for name in (*stain.classes, *new.classes) if class_key(name) not in draft.stains]
            settings = new if stain.pattern == "any" else stain
            draft.stains[key] = settings.model_copy(update={"rgb": new.rgb, "classes": tuple(dict.fromkeys(own))})
            kept.append(stain.name)
    if kept:
        progress.note(f"Kept the earlier panel's patterns, sizes and classes for {', '.join(kept)}.")
    return earlier.name
