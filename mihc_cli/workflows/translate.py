"""Synthetic fluorescence from IHC slides, and synthetic IHC from fluorescence, with their annotations."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import shapely

from mihc_cli.inference.checkpoint import Checkpoint, recipe_key
from mihc_cli.inference.pools import Pool, open_pool
from mihc_cli.inference.stain_maps import write_maps
from mihc_cli.inference.tile_run import run_tiles
from mihc_cli.objects.geojson import write_objects
from mihc_cli.objects.path_object import PathObject
from mihc_cli.progress import SILENT, Progress
from mihc_cli.qupath.carried import scaled_annotations, store_carried
from mihc_cli.qupath.new_entry import add_image
from mihc_cli.qupath.results import Delivery, sync_entry
from mihc_cli.slides.formats import image_stem
from mihc_cli.slides.ome_pyramid import SIDE
from mihc_cli.slides.reader import NotBrightfieldError
from mihc_cli.slides.tiles import Area
from mihc_cli.translation.model import TranslationModel, load_translation
from mihc_cli.translation.recipe import Direction
from mihc_cli.translation.tiles import Translator
from mihc_cli.workflows.cohort import CohortResult, each_image, pixel_recipe
from mihc_cli.workflows.output_names import claim_stem
from mihc_cli.workflows.sources import SYNTHETIC_IF, SYNTHETIC_IHC, SourceImage, open_sources
from mihc_cli.workflows.translate_sources import FluorescenceImage, open_ihc

FORMAT_VERSION = 1


@dataclass(frozen=True)
class TranslatedSlide:
    """`annotations` counts those carried over. `delivery` says how they reached the project, if they were sent."""

    name: str
    path: Path
    annotations: int
    delivery: Delivery | None
    reused: bool


def translate(
    sources: Sequence[Path] = (),
    *,
    model: Path,
    to: Direction | None = None,
    nuclear: str | None = None,
    marker: str | None = None,
    mpp: float | None = None,
    images: Sequence[str] = (),
    out: Path | None = None,
    add_to_project: bool = False,
    progress: Progress = SILENT,
) -> CohortResult[TranslatedSlide]:
    """Write each slide as the other kind, at the model's pixel size, into `out` or else `mihc/translated`.

    `to` keeps to one direction. `nuclear` and `marker` name channels that are not called as they were in training.
    """
    found, loaded = open_sources(sources, mpp, images), load_translation(model)
    if add_to_project:
        found.require_projects("--add-to-project")
    channels = nuclear or loaded.info.nuclear, marker or loaded.info.marker
    folder = out or found.folder / "translated"

    def finish(source: SourceImage, label: str) -> TranslatedSlide:
        image, translator = _opened(source, loaded, channels, to)
        path = folder / (claim_stem(folder, source) + (SYNTHETIC_IHC if translator.makes_ihc else SYNTHETIC_IF))
        carried = scaled_annotations(image.annotations(), translator.downsample)
        reused = _write(image, translator, channels, path, pool, progress, label)
        _write_beside(path, carried, progress)
        delivery = None
        if add_to_project and image.project and image.entry:
            with image.project.exclusive():
                entry = add_image(image.project, path, image.entry.metadata)
                store_carried(entry, carried)
                delivery = sync_entry(image.project, entry)
        return TranslatedSlide(image.name, path, len(carried), delivery, reused)

    with open_pool(None, progress) as pool:
        return each_image(found.images, model, finish)


def _opened(
    image: SourceImage, model: TranslationModel, channels: tuple[str, str], to: Direction | None
) -> tuple[SourceImage, Translator]:
    try:
        slide = open_ihc(image, channels[0])
    except NotBrightfieldError:
        if to == "if":
            raise
        image = FluorescenceImage.of(image, *channels, model.info.marker_ratio)
        slide = image.open()
    else:
        if to == "ihc":
            raise NotBrightfieldError(f"{image.name} is brightfield already.")
    image.require_cell_detail()
    return image, Translator(model, slide, slide.snapped(model.info.mpp / image.mpp))


def _write(
    image: SourceImage,
    translator: Translator,
    channels: tuple[str, str],
    path: Path,
    pool: Pool,
    progress: Progress,
    label: str,
) -> bool:
    """Return whether the file was there already."""
    slide, downsample, fingerprint = translator.slide, translator.downsample, translator.model.fingerprint
    key = recipe_key(version("mihc"), fingerprint, channels, pixel_recipe(image, slide))
    checkpoint = Checkpoint(_records(path) / "pixels", key)
    if checkpoint.finished([path]) is not None:
        return True
    area = Area(slide.overview.tissue, shapely.box(0, 0, slide.width, slide.height))
    tiles = area.tiles(slide.extent(downsample), downsample, SIDE)
    deque(run_tiles(translator, tiles, pool, checkpoint, progress, label), maxlen=0)  # the checkpoint keeps them
    description = f"Synthetic image, not a measurement: mihc translation, format {FORMAT_VERSION}, model {fingerprint}"
    write_maps((translator.layout(image.mpp * downsample, description),), [path], tiles, checkpoint, progress)
    checkpoint.finish({}, [path])
    return False


def _write_beside(image: Path, annotations: list[PathObject], progress: Progress) -> None:
    """Put the annotations where `train` looks for an image's dots, unless the user has saved their own there."""
    path, record = image.with_name(f"{image_stem(image.name)}.geojson"), Checkpoint(_records(image) / "annotations", "")
    if path.exists() and not record.wrote(path):
        progress.note(f"Kept {path}, which mihc did not write or you have changed. Delete it to carry them over anew.")
    elif annotations or path.exists():
        write_objects(path, annotations)
        record.finish({}, [path])


def _records(image: Path) -> Path:
    return image.parent / ".mihc" / image_stem(image.name)
