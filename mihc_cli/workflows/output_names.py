"""Which image each name in an output folder belongs to, so that one case's `slide.svs` never replaces another's."""

import hashlib
from itertools import count, takewhile
from pathlib import Path
from typing import Literal

import filelock
import numpy as np
from pydantic import BaseModel, ValidationError

from mihc_cli.errors import MihcError
from mihc_cli.files import replacing
from mihc_cli.qupath.entry_slide import series_of
from mihc_cli.qupath.project import Entry
from mihc_cli.slides.reader import UnknownFormatError
from mihc_cli.workflows.sources import SourceImage, plain_stem

SAMPLES, SAMPLE_BYTES = 16, 16384


class Owner(BaseModel):
    """`source` is the URI of a project, with an `entry`, or of an image. `pixels` outlives a move."""

    version: Literal[1] = 1
    source: str
    entry: int | None
    pixels: str | None

    @staticmethod
    def of(image: SourceImage) -> "Owner":
        source = image.entry.project_path if image.entry else image.path.resolve()
        return Owner(source=source.as_uri(), entry=image.entry.id if image.entry else None, pixels=_pixels_mark(image))

    def has_place_of(self, other: "Owner") -> bool:
        return (self.source, self.entry) == (other.source, other.entry)

    def may_be(self, other: "Owner") -> bool:
        """Two entries of one project are two images, even if they show one file."""
        return self.source != other.source and other.pixels in (self.pixels, None)


def _series(entry: Entry) -> object:
    try:
        return series_of(entry)
    except UnknownFormatError:  # it has options that only QuPath knows
        return entry.reader_args


def _pixels_mark(image: SourceImage) -> str | None:
    try:
        view = (_series(image.entry), image.entry.transforms) if image.entry else (0, ())
        digest, size = hashlib.sha256(repr(view).encode()), image.path.stat().st_size
        with image.path.open("rb") as file:
            for start in np.linspace(0, max(size - SAMPLE_BYTES, 0), SAMPLES).astype(int).tolist():
                file.seek(start)
                digest.update(file.read(SAMPLE_BYTES))
    except (MihcError, OSError):
        return None
    return f"{size}-{digest.hexdigest()[:16]}"


def _record(folder: Path, stem: str) -> Path:
    return folder / ".mihc" / stem / "source.json"


def _owner(folder: Path, stem: str) -> Owner | None:
    if not (path := _record(folder, stem)).is_file():
        return None
    try:
        return Owner.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise MihcError(f"{path} is damaged or from a newer mihc. Give another folder with --out.") from error


def stem_in(folder: Path, image: SourceImage) -> str:
    """Return the stem that the image's files have in the folder, or else the one that they would get."""
    return _stem_of(Owner.of(image), folder, image)


def _stem_of(own: Owner, folder: Path, image: SourceImage) -> str:
    plain = plain_stem(image.name)
    numbered = (f"{plain}-{number}" for number in count(2))
    used = list(takewhile(lambda stem: _record(folder, stem).parent.exists(), numbered))
    owners = {stem: _owner(folder, stem) for stem in (image.stem, plain, *used)}
    at_its_place = (stem for stem, owner in owners.items() if owner and owner.has_place_of(own))
    fitting = (stem for stem, owner in owners.items() if (owner.may_be(own) if owner else stem == image.stem))
    return next(at_its_place, None) or next(fitting, f"{plain}-{len(used) + 2}")


def claim_stem(folder: Path, image: SourceImage) -> str:
    """Reserve the image's stem in the folder. Jobs on a cluster may do so at the same moment."""
    own = Owner.of(image)
    with filelock.FileLock(folder / ".mihc" / "names.lock"):
        stem = _stem_of(own, folder, image)
        with replacing(_record(folder, stem)) as temporary:
            temporary.write_bytes(own.model_dump_json().encode())
    return stem
