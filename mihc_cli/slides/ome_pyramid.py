"""Writing a tiled, pyramidal OME-TIFF from tiles that are already compressed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import cv2
import imagecodecs
import numpy as np
import tifffile

from mihc_cli.files import replacing

SIDE = 1024
Rgb = tuple[int, int, int]


def encoded(tile: np.ndarray) -> np.ndarray:
    return np.frombuffer(imagecodecs.deflate_encode(tile.tobytes(), level=1), np.uint8)


def packed_colour(rgb: Rgb) -> int:
    return int.from_bytes(bytes([*rgb, 255]), signed=True)


@dataclass(frozen=True)
class OmePyramid:
    """Each level halves the one before, down to a single tile.

    With a `palette`, pixels are indices into it. With `glass`, the one channel is RGB and empty tiles have that colour.
    """

    width: int
    height: int
    mpp: float
    dtype: type[np.number]
    channels: dict[str, Rgb]
    description: str
    palette: Sequence[Rgb] = ()
    glass: Rgb | None = None

    @cached_property
    def _empty(self) -> np.ndarray:
        return np.full((SIDE, SIDE, len(self.glass) if self.glass else 1), self.glass or 0, self.dtype)

    @cached_property
    def sizes(self) -> list[tuple[int, int]]:
        halvings = max(0, math.ceil(math.log2(max(self.width, self.height) / SIDE)))
        return [(math.ceil(self.width / 2**n), math.ceil(self.height / 2**n)) for n in range(halvings + 1)]

    def _places(self, level: int) -> list[tuple[int, int]]:
        """Return the row and column of each of a level's tiles."""
        width, height = self.sizes[level]
        return list(product(range(math.ceil(height / SIDE)), range(math.ceil(width / SIDE))))

    def halved(self, quarters: Sequence[np.ndarray | None]) -> np.ndarray:
        """Make one encoded tile from the four under it, in reading order; None is an empty one."""
        tile, half = self._empty.copy(), SIDE // 2
        for (y, x), quarter in zip(product((0, half), (0, half)), quarters, strict=True):
            if quarter is not None:
                full = np.frombuffer(imagecodecs.deflate_decode(quarter.tobytes()), self.dtype).reshape(tile.shape)
                small = full[::2, ::2] if self.palette else cv2.resize(full, (half, half), interpolation=cv2.INTER_AREA)
                tile[y : y + half, x : x + half] = np.atleast_3d(small)
        return encoded(tile)

    def write(self, path: Path, tile_at: Callable[[int, tuple[int, int, int]], np.ndarray | None]) -> None:
        """`tile_at(channel, (level, row, column))` returns an encoded tile, or None for an empty one."""
        empty = encoded(self._empty)
        layout: dict[str, Any] = {"photometric": "rgb" if self.glass else "minisblack"}
        if self.palette:
            colormap = np.zeros((3, 256), np.uint16)
            colormap[:, : len(self.palette)] = np.transpose(self.palette) * 257
            layout = {"photometric": "palette", "colormap": colormap}
        metadata = {
            "axes": "YXS" if self.glass else "CYX",
            "Name": path.name,
            "Description": self.description,
            "PhysicalSizeX": self.mpp,
            "PhysicalSizeY": self.mpp,
            "Channel": {"Name": list(self.channels), "Color": [packed_colour(rgb) for rgb in self.channels.values()]},
        }
        with replacing(path) as temporary, tifffile.TiffWriter(temporary, bigtiff=True, ome=True) as tiff:
            for level, (width, height) in enumerate(self.sizes):
                tiles = (tile_at(n, (level, *at)) for n, at in product(range(len(self.channels)), self._places(level)))
                tiff.write(
                    ((empty if tile is None else tile).tobytes() for tile in tiles),
                    shape=(height, width, 3) if self.glass else (len(self.channels), height, width),
                    dtype=self.dtype,
                    tile=(SIDE, SIDE),
                    compression="adobe_deflate",
                    resolution=(1e4 / self.mpp / 2**level,) * 2,
                    resolutionunit="centimeter",
                    subifds=None if level else len(self.sizes) - 1,
                    subfiletype=1 if level else 0,
                    metadata=None if level else metadata,
                    **layout,
                )
