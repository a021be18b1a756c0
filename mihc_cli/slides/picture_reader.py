"""PNG, JPEG and other pictures that are decoded whole."""

from functools import cached_property
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image

from mihc_cli.slides.reader import GREYSCALE, Level, NotBrightfieldError, Reader, microscope_mpp

Image.MAX_IMAGE_PIXELS = None  # Slide sets the limit; Pillow's is below a large stitched field


class PictureReader(Reader):
    """An orientation tag is not applied, because QuPath does not apply it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with Image.open(path) as picture:
            width, height = picture.size
            if picture.mode != "P" and Image.getmodebase(picture.mode) == "L":
                raise NotBrightfieldError(f"{path.name} {GREYSCALE}")
            self.mpp = microscope_mpp(*(25_400 / dpi if dpi else None for dpi in picture.info.get("dpi", (0, 0))))
        self.levels = [Level(width, height, 1.0, width, height)]

    @cached_property
    def _pixels(self) -> np.ndarray:
        with Image.open(self._path) as picture:
            if picture.tile and picture.tile[0][3] in ("RGB;16B", "RGBA;16B"):
                # Pillow keeps only the high byte, which leaves a 12-bit camera's picture nearly black.
                return imagecodecs.png_decode(self._path.read_bytes())
            return np.asarray(picture.convert("RGBA" if picture.has_transparency_data else "RGB"))

    def block(self, level: int, column: int, row: int) -> np.ndarray:
        return self._pixels
