"""An image's pixels in the frame that QuPath draws its objects in: read in Python if possible, else by QuPath."""

from itertools import pairwise
from pathlib import Path

from mihc_cli.errors import MihcError
from mihc_cli.qupath import java
from mihc_cli.qupath.image_server import QuPathReader
from mihc_cli.qupath.image_source import Builder, Crop
from mihc_cli.qupath.project import Entry
from mihc_cli.slides.formats import open_reader
from mihc_cli.slides.reader import Box, NotBrightfieldError, Reader, UnknownFormatError
from mihc_cli.slides.slide import Slide

PLAIN_OPTIONS = {"--series", "-s", "--no-crop", "--classname"}
HOW_TO_CONVERT = "Install QuPath on this computer, or convert the image with File > Export images > OME-TIFF in QuPath."


def open_file(path: Path) -> Slide:
    try:
        return Slide(path.name, open_reader(path))
    except UnknownFormatError as error:
        return Slide(path.name, _through_qupath(path.name, {"uri": path.as_uri()}, error))


def open_entry(entry: Entry) -> Slide:
    if entry.image_type == "FLUORESCENCE":
        raise NotBrightfieldError(f"{entry.name} is set to fluorescence in QuPath, not brightfield.")
    try:
        return framed(entry, _python_reader(entry))
    except UnknownFormatError as error:
        # Without the stored metadata QuPath reports the size that it finds, so a swapped file is still noticed.
        located = {**entry.file_builder, "uri": entry.image_path.as_uri(), "metadata": None}
        return framed(entry, _through_qupath(entry.name, located, error))


def series_of(entry: Entry) -> int:
    """Return which image of its file the entry shows."""
    words = [word for argument in entry.reader_args for word in argument.split("=", 1)]
    if unknown := [word for word in words if word.startswith("-") and word not in PLAIN_OPTIONS]:
        raise UnknownFormatError(f"{entry.name} is opened with the option {unknown[0]}, which only QuPath knows.")
    series = next((value for option, value in pairwise(words) if option in ("--series", "-s")), "0")
    if not series.isdecimal():
        raise UnknownFormatError(f"{entry.name} is opened as the series {series}, which is not a number.")
    return int(series)


def _python_reader(entry: Entry) -> Reader:
    crop_to_bounds = "openslide" in entry.provider.lower() and "--no-crop" not in entry.reader_args
    return open_reader(entry.image_path, series_of(entry), crop_to_bounds)


def _through_qupath(name: str, builder: Builder, reason: UnknownFormatError) -> Reader:
    if not java.find_qupath():
        raise MihcError(f"{reason} {HOW_TO_CONVERT}") from reason
    try:
        return QuPathReader(name, builder)
    except NotBrightfieldError:
        raise
    except MihcError as error:
        raise MihcError(f"{reason} {error}") from error


def framed(entry: Entry, reader: Reader) -> Slide:
    """Two readers that disagree about an image's size would misplace every cell, so the sizes are checked."""
    frame = Slide(entry.name, reader).frame
    _require_size(entry.name, frame.size, entry.file_size)
    for step in entry.transforms:
        if isinstance(step, Crop):
            frame = frame.cropped(Box(step.x, step.y, step.x + step.width, step.y + step.height))
        else:
            frame = frame.turned(step.degrees // 90)
    _require_size(entry.name, frame.size, entry.size)
    return Slide(entry.name, reader, frame)


def _require_size(name: str, found: tuple[int, int], expected: tuple[int, int] | None) -> None:
    if expected and found != expected:
        raise UnknownFormatError(
            f"{name} is {expected[0]} × {expected[1]} pixels in the project but {found[0]} × {found[1]} in its file."
        )
