"""A translation model from unpaired IHC and fluorescence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import shapely

from mihc_cli.errors import MihcError
from mihc_cli.objects.labels import Labels
from mihc_cli.progress import SILENT, Progress
from mihc_cli.slides.patches import tissue_patches
from mihc_cli.slides.reader import Box
from mihc_cli.translation.domains import StainScale
from mihc_cli.translation.fit import fit
from mihc_cli.translation.model import TranslationInfo, TranslationModel, load_translation
from mihc_cli.translation.recipe import MPP, PRESETS, Recipe
from mihc_cli.translation.sampling import Batches
from mihc_cli.translation.tiles import networks_view
from mihc_cli.workflows.provenance import with_provenance
from mihc_cli.workflows.sources import SourceImage, open_sources
from mihc_cli.workflows.translate_sources import FluorescenceImage, open_ihc

POSITIVE_SLIDES = 0.25  # the marker's scale comes from this share of the slides, as the rest may be negative
REFERENCE_PIXELS = 1_000_000
Found = TypeVar("Found")


@dataclass(frozen=True)
class TrainedTranslation:
    """`samples` is the folder of sample grids."""

    model: TranslationModel
    path: Path
    samples: Path


def train_translation(
    ihc: Sequence[Path],
    fluorescence: Sequence[Path],
    *,
    nuclear: str,
    marker: str,
    out: Path,
    mpp: float | None = None,
    recipe: Recipe = Recipe(),  # noqa: B008
    progress: Progress = SILENT,
) -> TrainedTranslation:
    """`nuclear` and `marker` name channels. One project may be given as both sources."""
    _check_out(out)
    brightfield, others = open_sources(ihc, mpp).images, open_sources(fluorescence, mpp).images
    ratios = _usable(others, "--if", progress, lambda image: _marker_ratio(image, nuclear, marker))
    whites = _usable(brightfield, "--ihc", progress, lambda image: open_ihc(image, nuclear).white)
    if not (positive := [ratio for _, ratio in ratios if ratio]):
        raise MihcError(f"The channel {marker} holds only noise. Include images with positive cells.")
    ratio = float(np.quantile(positive, 1 - POSITIVE_SLIDES))
    rng = np.random.default_rng([recipe.seed, 5])
    stained, glowing = _with_own_sizes(
        [image for image, _ in whites], [FluorescenceImage.of(image, nuclear, marker, ratio) for image, _ in ratios]
    )
    ihc_patches = _patches(stained, "IHC", recipe, rng, progress)
    if_patches = _patches(glowing, "fluorescence", recipe, rng, progress)
    references = (rng.choice(each.reshape(-1, 3), REFERENCE_PIXELS) for each in (ihc_patches, if_patches))
    info = TranslationInfo(
        preset=recipe.preset,
        nuclear=nuclear,
        marker=marker,
        marker_ratio=ratio,
        white=np.median([white for _, white in whites], axis=0).round().astype(int).tolist(),
        scale=StainScale.of(*(pixels / np.float32(255) for pixels in references)),
    )
    samples = out.with_name(f"{out.stem}-samples")
    progress.note(f"Learning from {len(whites)} IHC and {len(ratios)} fluorescence images. Watch it in {samples}")
    generators = fit(info, Batches(ihc_patches, if_patches, info.scale, recipe), samples, progress)
    facts = {**vars(recipe), "steps": recipe.total_steps, "ihc_images": len(whites), "if_images": len(ratios)}
    model = with_provenance(TranslationModel(info, generators), None, facts)
    model.save(out)
    return TrainedTranslation(model, out, samples)


def _check_out(out: Path) -> None:
    if out.exists():
        try:
            load_translation(out)
        except MihcError as error:
            raise MihcError(f"--out {out} exists and is not a translation model. Give another name.") from error


def _marker_ratio(image: SourceImage, nuclear: str, marker: str) -> float:
    nuclei, marked = FluorescenceImage.of(image, nuclear, marker).open().reader.ranges
    return marked.span / nuclei.span


def _usable(
    images: list[SourceImage], option: str, progress: Progress, study: Callable[[SourceImage], Found]
) -> list[tuple[SourceImage, Found]]:
    """Pass over the images that are of another kind or unreadable, unless that leaves none."""
    usable, problems = [], []
    for image in images:
        try:
            usable.append((image, study(image)))
        except MihcError as error:
            problems.append(error)
    for problem in problems if usable else problems[:-1]:
        progress.note(f"Skipped for {option}: {problem}")
    if not usable:
        raise MihcError(f"{option}: {problems[-1]}")
    return usable


def _with_own_sizes(*kinds: Sequence[SourceImage]) -> list[Sequence[SourceImage]]:
    """The two kinds come from two scanners, so an `--mpp` that only one of them needs says nothing of the other."""
    sized = [all((image.entry and image.entry.mpp) or image.open().mpp for image in images) for images in kinds]
    return [
        [replace(image, given_mpp=None) for image in images] if is_sized and not all(sized) else images
        for images, is_sized in zip(kinds, sized, strict=True)
    ]


def _patches(
    images: Sequence[SourceImage], kind: str, recipe: Recipe, rng: np.random.Generator, progress: Progress
) -> np.ndarray:
    """Sample each image's tissue equally, away from `Ignore*` areas."""
    preset, patches = PRESETS[recipe.preset], []
    with progress.task(f"Sampling {kind}", len(images)) as advance:
        for image in images:
            image.require_cell_detail()
            slide = image.open()
            downsample = slide.snapped(MPP / image.mpp)
            ignored = shapely.union_all(Labels.of(image.annotations()).ignored_areas)
            for x, y in tissue_patches(
                slide, downsample, preset.patch, -(-preset.patches // len(images)), rng
            ).tolist():
                window = Box(x, y, x + preset.patch, y + preset.patch)
                if not ignored.intersects(shapely.box(*np.multiply(window, downsample))):
                    patches.append(np.rint(networks_view(slide, window, downsample) * 255).astype(np.uint8))
            advance(1)
    if not patches:
        raise MihcError(f"The {kind} images show no tissue outside Ignore* areas.")
    return np.stack(patches)
