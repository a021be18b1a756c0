"""Projects, images and folders of images, as one list of slides with their pixel sizes and annotations."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain, count
from pathlib import Path
from unicodedata import normalize

from mihc_cli.errors import MihcError
from mihc_cli.files import name_key
from mihc_cli.objects.label_files import LabelFolder, label_suffix, read_labels
from mihc_cli.objects.labels import count_unnamed
from mihc_cli.objects.path_object import PathObject
from mihc_cli.progress import SILENT, Progress
from mihc_cli.qupath.carried import with_carried
from mihc_cli.qupath.entry_slide import open_entry, open_file
from mihc_cli.qupath.new_entry import MADE_BY_KEY
from mihc_cli.qupath.project import Entry, Project, find_project, open_project
from mihc_cli.slides.formats import image_stem, images_in
from mihc_cli.slides.reader import MPP_TOLERANCE, is_microscopic
from mihc_cli.slides.slide import Slide

MAP_SUFFIXES = (".concentrations.ome.tif", ".segmentation.ome.tif")  # what `unmix` writes
SYNTHETIC_IHC, SYNTHETIC_IF = ".synthetic-ihc.ome.tif", ".synthetic-if.ome.tif"  # and `translate`
MADE_SUFFIXES = (*MAP_SUFFIXES, SYNTHETIC_IHC, SYNTHETIC_IF)
SYSTEM_FILES = re.compile(r"(?i)\._.*|\.DS_Store|Thumbs\.db|desktop\.ini")
COARSEST_FOR_CELLS = 2.5  # µm a pixel
LONGEST_STEM = 200  # bytes, which leaves room for our suffixes in a file name of 255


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
    label_files: tuple[Path, ...] = ()
    disputed: tuple[Path, ...] = ()  # label files whose name fits another of the sources as well

    @property
    def path(self) -> Path:
        if self.entry:
            return self.entry.image_path
        assert self.file
        return self.file

    def open(self) -> Slide:
        """Return the pixels in QuPath's frame, with any crop and rotation applied."""
        return open_entry(self.entry) if self.entry else open_file(self.path)

    def open_brightfield(self) -> Slide:
        """Also raise now for damage and for a dark background, which show only in the overview."""
        slide = self.open()
        slide.overview  # noqa: B018
        return slide

    def problem(self, error: Exception) -> str:
        """Return the error's line, led by the image's name unless it has that."""
        return str(error) if self.name in str(error) else f"{self.name}: {error}"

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

    def require_cell_detail(self) -> None:
        """A coarser image would be enlarged to the model's pixel size, and lose many of its cells unnoticed."""
        if self.mpp > COARSEST_FOR_CELLS:
            raise MihcError(
                f"{self.name} has pixels of {self.mpp:.3g} µm, and single cells need {COARSEST_FOR_CELLS} µm or finer. "
                "Use the full-resolution scan, or correct the pixel size."
            )

    @property
    def is_made(self) -> bool:
        """Whether mihc wrote this image. Its name still shows that if the user added it to a project by hand."""
        marked = self.entry is not None and MADE_BY_KEY in self.entry.metadata
        return marked or any(suffix in self.name for suffix in MADE_SUFFIXES)

    @property
    def is_synthetic_ihc(self) -> bool:
        return SYNTHETIC_IHC in (self.entry.metadata.get(MADE_BY_KEY, self.name) if self.entry else self.name)

    def annotations(self, progress: Progress = SILENT) -> list[PathObject]:
        """Return the annotations and TMA cores: the project's, or those in the label files beside the image.

        `progress` is told of the files and dots that go unused.
        """
        if self.entry:
            objects = with_carried(self.entry)
        else:
            objects = read_labels(self.label_files, progress.note)
            if self.disputed and read_labels(self.disputed, SILENT.note):
                raise MihcError(
                    f"{self.disputed[0]} could belong to {self.name} or to another image of that name. "
                    f"Put the image's whole name in it, as in {self.name}{label_suffix(self.disputed[0])}."
                )
        if unnamed := count_unnamed(objects):
            progress.note(f"{self.name}: dots left out for having neither a class nor a name: {unnamed:,}.")
        return objects


@dataclass(frozen=True)
class Sources:
    """`folder` is where the panel, the models and the results live. It may not exist yet."""

    images: list[SourceImage]
    folder: Path

    def require_projects(self, option: str) -> None:
        if not all(image.project for image in self.images):
            raise MihcError(f"{option} needs every source to be a QuPath project.")


def open_sources(
    paths: Sequence[Path], mpp: float | None = None, images: Sequence[str] = (), synthetic: bool = False
) -> Sources:
    """With no paths, take the project in the current folder. `images` keeps only those named.

    Projects and folders do not give the images that mihc made, except its synthetic IHC if `synthetic` is set.
    """
    if mpp is not None and not is_microscopic(mpp):
        raise MihcError(f"--mpp {mpp:g} is not a pixel size in µm. A 40× scan has about 0.25, and a 20× scan 0.5.")
    if not paths and not find_project(Path.cwd()):
        raise MihcError("There is no QuPath project in this folder. Name a project, an image or a folder of images.")
    named = [Path(path).absolute() for path in paths] or [Path.cwd()]
    roots = [path for path in named if not _is_stray(path)]  # a shell's `*` names everything in a folder
    if not roots:
        raise MihcError(f"{named[0].name} is not an image. Name the image or its folder: dots are found beside it.")
    distinct = {
        (image.entry.data_path if image.entry else image.path.resolve()): image
        for root in roots
        for image in _images_at(root, synthetic)
    }
    labelled = _with_label_files(list(distinct.values()))
    found = [
        replace(image, stem=stem, given_mpp=None if image.is_made else mpp) for image, stem in _with_stems(labelled)
    ]
    home = next((image.project.folder for image in found if image.project), roots[0])
    for name in images:
        if not any(_is_called(image, name) for image in found):
            raise MihcError(f"There is no image called {name}. The first are: {', '.join(i.name for i in found[:5])}.")
    chosen = [image for image in found if not images or any(_is_called(image, name) for name in images)]
    return Sources(chosen, (home if home.is_dir() else home.parent) / "mihc")


def _is_stray(path: Path) -> bool:
    return path.is_file() and bool(label_suffix(path) or SYSTEM_FILES.fullmatch(path.name))


def _is_called(image: SourceImage, name: str) -> bool:
    return normalize("NFC", name) in (normalize("NFC", image.name), normalize("NFC", image.stem))


def _images_at(path: Path, synthetic: bool) -> list[SourceImage]:
    if not path.exists():
        raise MihcError(f"There is no file or folder {path}.")
    if find_project(path):
        project = open_project(path)
        found = [SourceImage(entry.name, project=project, entry=entry) for entry in project.entries]
    elif path.is_dir():
        found = [SourceImage(file.name, file=file) for file in images_in(path)]
    else:
        return [SourceImage(path.name, file=path)]
    if not found:
        raise MihcError(f"There are no images in {path}.")
    if kept := [image for image in found if not image.is_made or (synthetic and image.is_synthetic_ihc)]:
        return kept
    raise MihcError(f"{path} holds only images that mihc made. Name one by itself to use it.")


def _with_label_files(images: list[SourceImage]) -> list[SourceImage]:
    """`a.geojson` is disputed between `a.svs` and `a.png`, where `a.svs.geojson` is not."""
    listing = cache(LabelFolder)
    files = [
        listing(file.parent).called([image_stem(file.name), file.stem, file.name]) if (file := image.file) else ()
        for image in images
    ]
    claims = Counter(chain.from_iterable(files))
    return [
        replace(
            image,
            label_files=tuple(path for path in own if claims[path] == 1),
            disputed=tuple(path for path in own if claims[path] > 1),
        )
        for image, own in zip(images, files, strict=True)
    ]


def _with_stems(images: list[SourceImage]) -> Iterator[tuple[SourceImage, str]]:
    """Number the later of two images whose stems are one file name on any system."""
    stems = [plain_stem(image.name) for image in images]
    plain = {name_key(stem) for stem in stems}
    taken: set[str] = set()
    for image, stem in zip(images, stems, strict=True):
        if name_key(stem) in taken:
            numbered = (f"{stem}-{number}" for number in count(2))
            stem = next(each for each in numbered if name_key(each) not in plain and name_key(each) not in taken)
        taken.add(name_key(stem))
        yield image, stem


def plain_stem(name: str) -> str:
    """A name in a project can be any text, and that of a file from an old share need not be Unicode."""
    allowed = re.sub(r'[\x00-\x1f<>:"/\\|?*\ud800-\udfff]', "_", image_stem(name))
    return allowed.encode()[:LONGEST_STEM].decode(errors="ignore").strip(". ") or "image"
