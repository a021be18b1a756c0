"""Which reader takes which file."""

from pathlib import Path

import openslide

from mihc_cli.errors import MihcError
from mihc_cli.slides.czi_reader import CziReader
from mihc_cli.slides.openslide_reader import OpenSlideReader
from mihc_cli.slides.picture_reader import PictureReader
from mihc_cli.slides.reader import Reader, UnknownFormatError
from mihc_cli.slides.slide import reading
from mihc_cli.slides.tiff_reader import TiffReader

PICTURES = {".png", ".jpg", ".jpeg", ".bmp", ".webp"}
TIFFS = {".tif", ".tiff", ".btf", ".tf2", ".tf8", ".qptiff", ".svs", ".scn"}
SCANNER_FILES = {".ndpi", ".mrxs", ".dcm", ".vms", ".vmu", ".bif", ".svslide", ".czi", ".vsi"}
IMAGE_SUFFIXES = PICTURES | TIFFS | SCANNER_FILES


def open_reader(path: Path, series: int | None = None, crop_to_bounds: bool = True) -> Reader:
    """`series` counts as Bio-Formats does: from zero, leaving out pyramid levels."""
    if not path.is_file():
        raise MihcError(f"The image {path} is missing.")
    suffix = path.suffix.lower()
    with reading(path.name):
        if suffix in PICTURES:
            return PictureReader(path)
        if suffix == ".czi":
            return CziReader(path, series)
        # OpenSlide sees only the first series, and not the pyramid or pixel size of an OME-TIFF.
        if not series and openslide.OpenSlide.detect_format(path) not in (None, "generic-tiff"):
            return OpenSlideReader(path, crop_to_bounds)
        if suffix in TIFFS:
            return TiffReader(path, series or 0)
    raise UnknownFormatError(f"{path.name} is not in a format that mihc reads by itself.")
