"""An entry's pixels, in the frame that its objects are drawn in."""

from itertools import pairwise

from mihc_cli.qupath.image_source import Crop, unwrap
from mihc_cli.qupath.project import Entry
from mihc_cli.slides.formats import open_reader
from mihc_cli.slides.reader import Box, NotBrightfieldError, UnknownFormatError
from mihc_cli.slides.slide import Slide

PLAIN_OPTIONS = {"--series", "-s", "--no-crop", "--classname"}


def open_entry(entry: Entry) -> Slide:
    """Raise UnknownFormatError unless a Python reader sees the file just as QuPath does."""
    if entry.image_type == "FLUORESCENCE":
        raise NotBrightfieldError(f"{entry.name} is set to fluorescence in QuPath, not brightfield.")
    words = [word for argument in entry.reader_args for word in argument.split("=", 1)]
    if unknown := [word for word in words if word.startswith("-") and word not in PLAIN_OPTIONS]:
        raise UnknownFormatError(f"{entry.name} is opened with the option {unknown[0]}, which only QuPath knows.")
    series = next((int(value) for option, value in pairwise(words) if option in ("--series", "-s")), 0)
    crop_to_bounds = "openslide" in entry.provider.lower() and "--no-crop" not in words
    reader = open_reader(entry.image_path, series, crop_to_bounds)

    frame = Slide(entry.name, reader).frame
    stated = unwrap(entry.builder, entry.name)[0].get("metadata")
    _require_size(entry.name, frame.size, (stated["width"], stated["height"]) if stated else None)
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
