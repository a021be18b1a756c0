"""What every file format provides: pyramid levels cut into blocks on a fixed grid."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mihc_cli.errors import MihcError

MPP_TOLERANCE = 0.02  # sizes that differ by a smaller share are the same
FINEST_MPP = 0.02
COARSEST_MPP = 10.0  # anything coarser is a print resolution, such as 72 or 300 dpi
STACKS = {"Z": "a z-stack", "T": "a time series"}
GREYSCALE = "is a greyscale image, not colour brightfield."


class NotBrightfieldError(MihcError):
    """The image is readable, but is greyscale or fluorescence."""


class UnknownFormatError(MihcError):
    """No Python reader takes the file, though QuPath might."""


class Box(NamedTuple):
    """Pixels from (x0, y0) up to but not including (x1, y1)."""

    x0: int
    y0: int
    x1: int
    y1: int

    @property
    def width(self) -> int:
        return self.x1 - self.x0

    @property
    def height(self) -> int:
        return self.y1 - self.y0

    def clipped(self, other: "Box") -> "Box":
        x0, y0 = max(self.x0, other.x0), max(self.y0, other.y0)
        return Box(x0, y0, max(x0, min(self.x1, other.x1)), max(y0, min(self.y1, other.y1)))

    def grown(self, margin: int) -> "Box":
        return Box(self.x0 - margin, self.y0 - margin, self.x1 + margin, self.y1 + margin)

    def slices(self, within: "Box") -> tuple[slice, slice]:
        """Index this box in an array that holds `within`."""
        return slice(self.y0 - within.y0, self.y1 - within.y0), slice(self.x0 - within.x0, self.x1 - within.x0)


@dataclass(frozen=True)
class Level:
    width: int
    height: int
    downsample: float
    block_width: int
    block_height: int


class Reader(ABC):
    """Reading by fixed blocks makes a pixel's value independent of the window that asked for it."""

    levels: list[Level]
    mpp: float | None = None
    bounds: Box | None = None  # the part of the file that QuPath shows, where that is not all of it

    @abstractmethod
    def block(self, level: int, column: int, row: int) -> np.ndarray | None:
        """Return RGB or RGBA pixels, uint8 or uint16, or None where nothing was scanned. Threads may call at once."""


def level_downsample(full: tuple[int, int], reduced: tuple[int, int]) -> float:
    """Scanners reduce by a whole factor and round the size, so prefer such a factor to the ratio of the sizes."""
    ratio = max(full) / max(reduced)
    for factor in (2 ** round(np.log2(ratio)), round(ratio)):
        if all(abs(whole / factor - part) <= 1 for whole, part in zip(full, reduced, strict=True)):
            return float(factor)
    return ratio


def require_one_plane(name: str, sizes: dict[str, int]) -> None:
    """`sizes` holds the length of each axis other than x, y and colour."""
    for axis, size in sizes.items():
        if size > 1:
            kind = STACKS.get(axis, "a stack of images")
            raise MihcError(f"{name} is {kind}. Export the plane that you want as an image of its own.")


def is_microscopic(mpp: float) -> bool:
    return FINEST_MPP <= mpp < COARSEST_MPP


def microscope_mpp(across: float | None, down: float | None) -> float | None:
    """Return a stated pixel size only if it is square and could be a microscope's."""
    if not across or not is_microscopic(across):
        return None
    return across if not down or math.isclose(across, down, rel_tol=MPP_TOLERANCE) else None
