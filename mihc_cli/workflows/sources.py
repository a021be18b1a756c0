"""Projects, images and folders of images, as one list of slides with their pixel sizes and annotations."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path

from mihc_cli.errors import MihcError
from mihc_cli.objects.geojson import read_objects
from mihc_cli.objects.path_object import PathObject
from mihc_cli.qupath.entry_slide import open_entry, open_file
from mihc_cli.qupath.new_entry import MADE_BY_KEY
from mihc_cli.qupath.project import Entry, Project, find_project, open_project
from mihc_cli.slides.formats import image_stem, images_in
from mihc_cli.slides.reader import COARSEST_MPP
from mihc_cli.slides.slide import Slide

MAP_SUFFIXES = (".concentrations.ome.tif", ".segmentation.ome.tif")  # what `unmix` writes
MPP_TOLERANCE = 0.02
FINEST_MPP = 0.02


@dataclass(frozen=True)
class SourceImage:
    """Nothing is opened until asked for, so one image's problem does not stop the others.

    `stem` names its output files, and is unique among the sources. A plain image has a `file` and no `entry`.
    """

    name: str
    stem: str = ""
    file: Path | None = None
    project: Project | None = None
    entry: Entry | None = None
    given_mpp: float | None = None

    @property
    def path(self) -> Path:
        if self.entry:
            return self.entry.image_path
        assert self.file
        return self.file

    def open(self) -> Slide:
        """Return the pixels in QuPath's frame, with any crop and rotation applied."""
        return open_entry(self.entry) if self.entry else open_file(self.path)

    @cached_property
    def mpp(self) -> float:
        """Micrometres per pixel: QuPath's setting, else the file's, else the one given."""
        known = (self.entry.mpp if self.entry else None) or self.open().mpp
        if known and self.given_mpp and not math.isclose(known, self.given_mpp, rel_tol=MPP_TOLERANCE):
            raise MihcError(
                f"--mpp {self.given_mpp:g} contradicts the pixel size of {self.name}, {known:.4g} µm. "
                "Leave --mpp out, or correct the size in QuPath's Image tab."
            )
        if mpp := known or self.given_mpp:
            return mpp
        in_qupath = "Set Pixel width and Pixel height in QuPath's Image tab, or give" if self.entry else "Give"
        raise MihcError(f"{self.name} has no pixel size. {in_qupath} it in µm with --mpp.")

    def annotations(self) -> list[PathObject]:
        """Return the annotations and TMA cores: the project's, or those in `NAME.geojson` beside the image."""
        if self.entry:
            return self.entry.annotations()
        stems = (image_stem(self.path.name), self.path.stem, self.path.name)
        beside = (self.path.with_name(stem + suffix) for stem in stems for suffix in (".geojson", ".geojson.gz"))
        labels = next(filter(Path.is_file, beside), None)
        return drawn_objects(labels) if labels else []


@dataclass(frozen=True)
class Sources:
    """`folder` is where the panel, the models and the results live. It may not exist yet."""

    images: list[SourceImage]
    folder: Path


def drawn_objects(path: Path) -> list[PathObject]:
    return [each for each in read_objects(path) if each.kind in ("annotation", "tmaCore")]


def open_sources(paths: Sequence[Path], mpp: float | None = None, images: Sequence[str] = ()) -> Sources:
    """With no paths, take the project in the current folder. `images` keeps only those named."""
    if mpp is not None and not FINEST_MPP <= mpp < COARSEST_MPP:
        raise MihcError(f"--mpp {mpp:g} is not a pixel size in µm. A 40× scan has about 0.25, and a 20× scan 0.5.")
    if not paths and not find_project(Path.cwd()):
        raise MihcError("There is no QuPath project in this folder. Name a project, an image or a folder of images.")
    roots = [Path(path).absolute() for path in paths] or [Path.cwd()]
    distinct = {
        (image.entry.data_path if image.entry else image.path.resolve()): image
        for root in roots
        for image in _images_at(root)
    }
    found = [replace(image, stem=stem, given_mpp=mpp) for image, stem in _with_stems(list(distinct.values()))]
    home = next((image.project.folder for image in found if image.project), roots[0])
    for name in images:
        if not any(_is_called(image, name) for image in found):
            raise MihcError(f"There is no image called {name}. The first are: {', '.join(i.name for i in found[:5])}.")
    chosen = [image for image in found if not images or any(_is_called(image, name) for name in images)]
    return Sources(chosen, (home if home.is_dir() else home.parent) / "mihc")


def _is_called(image: SourceImage, name: str) -> bool:
    return name in (image.name, image.stem)


def _images_at(path: Path) -> list[SourceImage]:
    if not path.exists():
        raise MihcError(f"There is no file or folder {path}.")
    if find_project(path):
        project = open_project(path)
        entries = [entry for entry in project.entries if MADE_BY_KEY not in entry.metadata]
        found = [SourceImage(entry.name, project=project, entry=entry) for entry in entries]
    elif path.is_dir():
        found = [SourceImage(file.name, file=file) for file in images_in(path) if not file.name.endswith(MAP_SUFFIXES)]
    else:
        found = [SourceImage(path.name, file=path)]
    if not found:
        raise MihcError(f"There are no images in {path}.")
    return found


def _with_stems(images: list[SourceImage]) -> Iterator[tuple[SourceImage, str]]:
    """Number the later of two images with one stem. Case is ignored, as it is by Windows and macOS."""
    stems = [re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", image_stem(image.name)).strip(". ") or "image" for image in images]
    plain = {stem.casefold() for stem in stems}
    taken: set[str] = set()
    for image, stem in zip(images, stems, strict=True):
        if stem.casefold() in taken:
            numbered = (f"{stem}-{number}" for number in count(2))
            stem = next(each for each in numbered if each.casefold() not in plain | taken)
        taken.add(stem.casefold())
        yield image, stem
