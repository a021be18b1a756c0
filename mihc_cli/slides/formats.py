"""Which reader takes which file."""

import re
from contextlib import suppress
from pathlib import Path

import openslide
import tifffile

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
        if not series and _needs_openslide(path):  # which sees only the first series
            return OpenSlideReader(path, crop_to_bounds)
        if suffix in TIFFS:
            return TiffReader(path, series or 0)
    raise UnknownFormatError(f"{path.name} is not in a format that mihc reads by itself.")


def _needs_openslide(path: Path) -> bool:
    vendor = openslide.OpenSlide.detect_format(path)
    if vendor == "aperio":  # tifffile gives the same pixels from JPEG tiles, five times as fast
        with tifffile.TiffFile(path) as tiff:
            return tiff.pages.first.compression != tifffile.COMPRESSION.JPEG
    return vendor not in (None, "generic-tiff")  # it sees neither the pyramid nor the pixel size of an OME-TIFF


def images_in(folder: Path) -> list[Path]:
    """List a folder's images, passing over hidden files. The files of one DICOM slide count once."""
    images: dict[object, Path] = {}
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".") and path.is_file():
            images.setdefault(_dicom_series(path) or path, path)
    return list(images.values())


def _dicom_series(path: Path) -> str | None:
    if path.suffix.lower() == ".dcm":
        # A damaged file is listed by itself, and reported when its turn comes.
        with suppress(openslide.OpenSlideError), openslide.OpenSlide(path) as slide:
            return slide.properties.get("dicom.SeriesInstanceUID")
    return None


def image_stem(name: str) -> str:
    """Return the name without its image extension; as in QuPath, `.ome.tif` is one extension."""
    stem, dot, suffix = name.rpartition(".")
    return re.sub(r"(?i)(?<=.)\.ome$", "", stem) if stem and (dot + suffix).lower() in IMAGE_SUFFIXES else name
