"""A slide as QuPath shows it, readable at any pixel size."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache, partial
from itertools import product

import cv2
import numpy as np

from mihc_cli.errors import MihcError
from mihc_cli.slides.frame import Frame
from mihc_cli.slides.overview import Overview
from mihc_cli.slides.reader import GREYSCALE, Box, NotBrightfieldError, Reader
from mihc_cli.slides.resampling import Axis, area_average

SIZE_TOLERANCE = 0.03  # how far from its own pixel size a model may be run, to save resampling
OVERVIEW_SIDE = 2048
CACHED_PIXELS = 12_000_000
CACHED_ROWS = 5000  # a strip spans the image, and would otherwise be decoded again for every tile across it
LARGEST_BLOCK = 500_000_000
LONGEST_SIDE = 1_000_000
Colour = tuple[int, ...]


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Report a damaged file in one line. Decoders raise errors of many unrelated types."""
    try:
        yield
    except MihcError:
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise MihcError(f"{name} cannot be read and may be damaged: {cause}") from error


class Slide:
    """Threads may share one; each process opens its own. `mpp` is the file's own pixel size in µm."""

    def __init__(self, name: str, reader: Reader, frame: Frame | None = None) -> None:
        full = reader.levels[0]
        if not 0 < full.block_width * full.block_height <= LARGEST_BLOCK:
            raise MihcError(f"{name} is too large to decode whole. Save it as a tiled, pyramidal OME-TIFF.")
        if max(full.width, full.height) > LONGEST_SIDE:
            raise MihcError(f"{name} is {full.width} × {full.height} pixels, and the limit is {LONGEST_SIDE:,} a side.")
        self.name = name
        self.reader = reader
        self.frame = frame or Frame(reader.bounds or Box(0, 0, full.width, full.height))
        self.width, self.height = self.frame.size
        self.mpp = reader.mpp
        cached_pixels = min(max(CACHED_PIXELS, CACHED_ROWS * full.block_width), LARGEST_BLOCK // 2)
        cached_blocks = max(1, cached_pixels // (full.block_width * full.block_height))
        self._block = lru_cache(cached_blocks)(partial(_opaque_block, reader))

    def read(self, x: int, y: int, width: int, height: int, downsample: float = 1.0) -> np.ndarray:
        """Return uint8 (height, width, 3). The window is in the pixel grid downsampled by `downsample`.

        Pixels that are off the slide, transparent or black padding come out as glass.
        """
        window = Box(x, y, x + width, y + height)
        glass = tuple(round(value) for value in self.white)
        pixels = self._resampled(window, downsample, glass)
        if self.overview.black_padding.under(window, downsample).any():
            pixels[self.overview.black_padding.enlarged(window, downsample)] = glass
        return pixels

    def extent(self, downsample: float) -> Box:
        return Box(0, 0, math.ceil(self.width / downsample), math.ceil(self.height / downsample))

    def snapped(self, downsample: float) -> float:
        """Return a whole multiple of a level's downsample if one is nearly `downsample`, else `downsample`."""
        stored = self.reader.levels[self._level_for(downsample)].downsample
        whole = stored * round(downsample / stored)
        return whole if abs(whole / downsample - 1) <= SIZE_TOLERANCE else downsample

    @property
    def white(self) -> tuple[float, float, float]:
        """The level of bare glass, or of the brightest tissue where no glass shows."""
        return self.overview.white

    @cached_property
    def overview(self) -> Overview:
        picture, downsample = self._small_picture((255, 255, 255))
        overview = Overview.of(picture, downsample)
        if overview.is_dark_field:
            raise NotBrightfieldError(f"{self.name} has a dark background: it is fluorescence, not brightfield.")
        if overview.tissue.pixels.any() and (picture[..., 1:] == picture[..., :1]).all():
            raise NotBrightfieldError(f"{self.name} {GREYSCALE}")
        return overview

    def _small_picture(self, background: Colour) -> tuple[np.ndarray, int]:
        """Return the whole slide, and how many times it is reduced."""
        # At least 4, to average out the camera's noise.
        downsample = max(4, math.ceil(max(self.width, self.height) / OVERVIEW_SIDE))
        whole = Box(0, 0, max(1, self.width // downsample), max(1, self.height // downsample))
        picture = np.empty((whole.height, whole.width, 3), np.uint8)
        # In pieces, because a file with no pyramid has to be read at full resolution.
        side = max(1, int(1024 * self.reader.levels[self._level_for(downsample)].downsample / downsample))
        for y, x in product(range(0, whole.height, side), range(0, whole.width, side)):
            piece = Box(x, y, x + side, y + side).clipped(whole)
            picture[piece.slices(whole)] = self._resampled(piece, downsample, background)
        return picture, downsample

    def _level_for(self, downsample: float) -> int:
        """Choose the coarsest level that still has the detail asked for."""
        limit = downsample * (1 + SIZE_TOLERANCE)
        return max((index for index, level in enumerate(self.reader.levels) if level.downsample <= limit), default=0)

    def _resampled(self, window: Box, downsample: float, background: Colour) -> np.ndarray:
        level = self._level_for(downsample)
        stored = self.reader.levels[level].downsample
        (x, y), unturned = self.frame.corner(), self.frame.unturned(window)
        across = Axis(x / stored, downsample / stored, unturned.x0, unturned.x1)
        down = Axis(y / stored, downsample / stored, unturned.y0, unturned.y1)
        (x0, x1), (y0, y1) = across.span(), down.span()
        with reading(self.name):
            source = self._assembled(level, Box(x0, y0, x1, y1), background)
        return np.ascontiguousarray(np.rot90(area_average(source, across, down), -self.frame.turns))

    def _assembled(self, level: int, wanted: Box, background: Colour) -> np.ndarray:
        grid = self.reader.levels[level]
        x0, y0, x1, y1 = (edge / grid.downsample for edge in self.frame.box)
        shown = Box(math.floor(x0), math.floor(y0), math.ceil(x1), math.ceil(y1))
        present = wanted.clipped(shown).clipped(Box(0, 0, grid.width, grid.height))
        pixels = np.empty((wanted.height, wanted.width, 3), np.uint8)
        if present != wanted:
            pixels[:] = np.tile(np.array(background, np.uint8), (wanted.width, 1))
        if not present.width or not present.height:
            return pixels
        rows = range(present.y0 // grid.block_height, math.ceil(present.y1 / grid.block_height))
        columns = range(present.x0 // grid.block_width, math.ceil(present.x1 / grid.block_width))
        for row, column in product(rows, columns):
            x, y = column * grid.block_width, row * grid.block_height
            held = Box(x, y, x + grid.block_width, y + grid.block_height)
            part = held.clipped(present)
            block = self._block(level, column, row, self._full_scale, background)
            pixels[part.slices(wanted)] = background if block is None else block[part.slices(held)]
        return pixels

    @cached_property
    def _full_scale(self) -> int:
        """Cameras put 10, 12 or 14 bits in a 16-bit file. The brightest pixels of a diagonal show which."""
        last = len(self.reader.levels) - 1
        grid = self.reader.levels[last]
        places = {
            (grid.width * i // 8 // grid.block_width, grid.height * i // 8 // grid.block_height) for i in range(8)
        }
        blocks = (self.reader.block(last, column, row) for column, row in places)
        brightest = max((int(block[..., :3].max()) for block in blocks if block is not None), default=65535)
        return next(2**bits - 1 for bits in (8, 10, 12, 14, 16) if brightest < 2**bits)


def _opaque_block(
    reader: Reader, level: int, column: int, row: int, full_scale: int, background: Colour
) -> np.ndarray | None:
    block = reader.block(level, column, row)
    if block is None:
        return None
    if block.dtype != np.uint8:
        block = cv2.convertScaleAbs(block, alpha=255 / full_scale)
    if block.shape[2] == 3:
        return block
    colour, alpha = cv2.cvtColor(block, cv2.COLOR_RGBA2RGB), block[..., 3:]
    if alpha.min() == 255:
        return colour
    opacity = alpha / np.float32(255)
    return np.rint(colour * opacity + np.array(background, np.float32) * (1 - opacity)).astype(np.uint8)
