"""The named channels of a fluorescence OME-TIFF, QPTIFF or ImageJ TIFF."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from mihc_cli.files import name_key
from mihc_cli.slides.reader import NotBrightfieldError, require_one_plane
from mihc_cli.slides.tiff_reader import TiffReader

COLOURS = ("Red", "Green", "Blue", "Alpha")


class NoChannelError(NotBrightfieldError):
    """The image is not fluorescence with the channels asked for."""


class ChannelFile(TiffReader):
    """`names` holds what each channel is called, best first. `renamed` are the names that it has in QuPath."""

    def __init__(self, path: Path, series: int, renamed: Sequence[str] = ()) -> None:
        super().__init__(path, series)
        self.name = path.name
        self._samples = int(self._pages[0][0].keyframe.samplesperpixel)
        count = len(self._pages[0]) * self._samples
        stated = self._stated_names(series)
        plain = COLOURS[:count] if count == self._samples in (3, 4) else [f"Channel {n + 1}" for n in range(count)]
        self.names = [
            tuple(dict.fromkeys([*renamed[n : n + 1], *((len(stated) == count and stated[n]) or [plain[n]])]))
            for n in range(count)
        ]

    def _accept(self, name: str, series: Any) -> None:
        # A TIFF with no metadata lists its channels as bare pages, which tifffile calls I or Q.
        sizes = zip(series.axes, series.shape, strict=True)
        require_one_plane(name, {axis: size for axis, size in sizes if axis not in "YXSCIQ"})

    def _stated_names(self, series: int) -> list[tuple[str, ...]]:
        names: list[list[str | None]]
        if self._file.is_ome:
            pixels = ElementTree.fromstring(self._file.ome_metadata or "").findall("{*}Image/{*}Pixels")[series]
            names = [[channel.get("Name"), channel.get("Fluor")] for channel in pixels.iterfind("{*}Channel")]
        elif self._file.is_qpi:
            pages = (ElementTree.fromstring(page.aspage().description) for page in self._pages[0])
            names = [[page.findtext("Biomarker"), page.findtext("Name")] for page in pages]
        else:
            names = [[label] for label in (self._file.imagej_metadata or {}).get("Labels", ())]
        return [tuple(name.strip() for name in each if name and name.strip()) for each in names]

    def index_of(self, wanted: str) -> int:
        """Find a channel by its exact name, or else ignoring case, spaces and hyphens, as in `ki-67`."""
        for key in (str.strip, lambda name: re.sub(r"[\s_-]", "", name_key(name))):
            # A name given in QuPath comes before the file's: users swap them to correct a mislabelled scan.
            for depth in (1, None):
                found = [n for n, names in enumerate(self.names) if key(wanted) in map(key, names[:depth])]
                if len(found) > 1:
                    raise NoChannelError(
                        f"{self.name} has {len(found)} channels called {wanted}. Rename one in QuPath."
                    )
                if found:
                    return found[0]
        listed = ", ".join(first + (f" ({', '.join(rest)})" if rest else "") for first, *rest in self.names)
        raise NoChannelError(f"{self.name} has no channel called {wanted}. Its channels are: {listed}.")

    def plane(self, channel: int, level: int, column: int, row: int) -> np.ndarray | None:
        """Return one channel of a block as float32, or None where nothing was scanned."""
        grid, (number, sample) = self.levels[level], divmod(channel, self._samples)
        page, columns = self._pages[level][number], math.ceil(grid.width / grid.block_width)
        index, blocks = row * columns + column, columns * math.ceil(grid.height / grid.block_height)
        if len(page.dataoffsets) > blocks:  # the samples are stored one after another
            index, sample = index + sample * blocks, 0
        if not page.databytecounts[index]:
            return None
        height, width = grid.height - row * grid.block_height, grid.width - column * grid.block_width
        return np.nan_to_num(self._decoded(page, index)[:height, :width, sample].astype(np.float32), posinf=0, neginf=0)
