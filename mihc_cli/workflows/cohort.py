"""What `annotate` and `unmix` share: planning each slide, and going on when one fails."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Generic, TypeVar

import shapely
from shapely.geometry.base import BaseGeometry

from mihc_cli.errors import MihcError
from mihc_cli.inference.checkpoint import Checkpoint, file_stamp, recipe_key
from mihc_cli.inference.pools import ClusterLostError, Pool, open_pool
from mihc_cli.inference.tile_run import run_tiles
from mihc_cli.inference.tile_worker import Arrays, Product, TileWorker
from mihc_cli.networks.model import AnyModel
from mihc_cli.objects.labels import Labels, class_key
from mihc_cli.objects.path_object import PathObject
from mihc_cli.progress import Progress
from mihc_cli.slides.reader import Box, NotBrightfieldError
from mihc_cli.slides.slide import Slide
from mihc_cli.slides.tiles import Area
from mihc_cli.workflows.sources import SourceImage, Sources

ALL_CORES = "TMA"
Done = TypeVar("Done")


class NothingWithinError(MihcError):
    """The image has none of the areas that the run is restricted to."""


@dataclass(frozen=True)
class CohortResult(Generic[Done]):
    """`skipped` and `failed` hold one line for each image that does not apply, or could not be finished."""

    model_path: Path
    done: list[Done] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class SlideJob:
    """`chosen` is the union of the areas asked for, or None for all; `outline` is that less the ignored areas."""

    image: SourceImage
    slide: Slide
    model: AnyModel
    chosen: BaseGeometry | None
    outline: BaseGeometry
    pool: Pool
    progress: Progress
    label: str

    @cached_property
    def downsample(self) -> float:
        return self.slide.snapped(self.model.mpp / self.image.mpp)

    @property
    def working_mpp(self) -> float:
        return self.image.mpp * self.downsample

    @cached_property
    def area(self) -> Area:
        return Area(self.slide.overview.tissue, self.outline)

    def checkpoint(self, folder: Path, kind: str) -> Checkpoint:
        pixels = pixel_recipe(self.image, self.slide)
        return Checkpoint(folder, recipe_key(version("mihc"), self.model.fingerprint, kind, *pixels, self.outline.wkb))

    def tiles(self, side: int) -> list[Box]:
        return self.area.tiles(self.slide.extent(self.downsample), self.downsample, side)

    def run(self, product: Product, tiles: list[Box], checkpoint: Checkpoint) -> Iterator[tuple[Box, Arrays]]:
        worker = TileWorker(self.image.open, self.slide.overview, self.model, self.downsample, product)
        worker.slide = self.slide  # saves decoding a PNG twice; it is not sent to other processes
        return run_tiles(worker, tiles, self.pool, checkpoint, self.progress, self.label)


def run_cohort(
    sources: Sources,
    model: tuple[AnyModel, Path],
    within: Sequence[str],
    scheduler: str | None,
    progress: Progress,
    finish: Callable[[SlideJob], Done],
) -> CohortResult[Done]:
    def planned(image: SourceImage, label: str) -> Done:
        slide = image.open()
        return finish(SlideJob(image, slide, model[0], *_areas(image, slide, within), pool, progress, label))

    with open_pool(scheduler, progress) as pool:
        return each_image(sources.images, model[1], planned)


def each_image(
    images: Sequence[SourceImage], model_path: Path, finish: Callable[[SourceImage, str], Done]
) -> CohortResult[Done]:
    """`finish` gets each image with the label for its progress bar."""
    result: CohortResult[Done] = CohortResult(model_path)
    for number, image in enumerate(images, 1):
        label = f"{image.name} ({number}/{len(images)})" if len(images) > 1 else image.name
        try:
            result.done.append(finish(image, label))
        except (NotBrightfieldError, NothingWithinError) as error:
            result.skipped.append(str(error))
        except ClusterLostError:
            raise
        except (MihcError, OSError) as error:
            result.failed.append(image.problem(error))
    return result


def pixel_recipe(image: SourceImage, slide: Slide) -> tuple[object, object]:
    """Return all that decides which pixels are read, for `recipe_key`."""
    options = image.entry.reader_args if image.entry else ()
    return (image.path.name, file_stamp(image.path), slide.frame, image.mpp), options


def _areas(image: SourceImage, slide: Slide, within: Sequence[str]) -> tuple[BaseGeometry | None, BaseGeometry]:
    annotations = image.annotations()
    outline, chosen = shapely.box(0, 0, slide.width, slide.height), chosen_area(image.name, annotations, within)
    if chosen is not None:
        outline = outline.intersection(chosen)
    return chosen, shapely.normalize(outline.difference(shapely.union_all(Labels.of(annotations).ignored_areas)))


def chosen_area(image_name: str, annotations: Sequence[PathObject], within: Sequence[str]) -> BaseGeometry | None:
    """Return the union of the areas and TMA cores called `within`, or None if nothing was asked for."""
    if not within:
        return None
    wanted = {class_key(name) for name in within}
    areas = [each.geometry for each in annotations if each.geometry.area and wanted & _names(each)]
    if not areas:
        raise NothingWithinError(f"{image_name} has no area or TMA core called {' or '.join(within)}.")
    return shapely.union_all(areas)


def _names(area: PathObject) -> set[str]:
    if area.missing:
        return set()
    names = (area.class_name, area.name, ALL_CORES if area.kind == "tmaCore" else None)
    return {class_key(name) for name in names if name}
