"""OME-TIFF, Aperio's JPEG slides and plain TIFF, tiled or in strips, through tifffile."""

import logging
import math
import re
import threading
import weakref
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from mihc_cli.slides.reader import (
    GREYSCALE,
    Level,
    NotBrightfieldError,
    Reader,
    UnknownFormatError,
    level_downsample,
    microscope_mpp,
    require_one_plane,
)

MICRONS_PER_UNIT = {
    "nm": 1e-3, "µm": 1.0, "μm": 1.0, "um": 1.0, "\\u00B5m": 1.0, "micron": 1.0, "microns": 1.0, "mm": 1e3, "cm": 1e4,
    RESUNIT.CENTIMETER: 1e4, RESUNIT.INCH: 25_400.0,
}  # fmt: skip
# Damage reaches the user as one MihcError, without tifffile's own lines before it.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class TiffReader(Reader):
    def __init__(self, path: Path, series: int) -> None:
        self._file = tifffile.TiffFile(path)
        weakref.finalize(self, self._file.close)
        self._seeking = threading.Lock()
        if series >= len(self._file.series):
            raise UnknownFormatError(f"{path.name} has no series {series} that mihc can read.")
        chosen = self._file.series[series]
        self._accept(path.name, chosen)
        # A level is one page, or three when red, green and blue are stored as channels.
        self._pages: list[list[Any]] = [list(level.pages) for level in chosen.levels]
        layouts = [pages[0].keyframe for pages in self._pages]
        sizes = [(int(layout.imagewidth), int(layout.imagelength)) for layout in layouts]
        self.levels = [
            Level(
                *size,
                level_downsample(sizes[0], size),
                int(layout.tilewidth or size[0]),
                int(layout.tilelength or layout.rowsperstrip),
            )
            for size, layout in zip(sizes, layouts, strict=True)
        ]
        self.mpp = microscope_mpp(*self._stated_mpp(layouts[0], series))

    def _accept(self, name: str, series: Any) -> None:
        """Raise unless the series is one plane of colour."""
        sizes = dict(zip(series.axes, series.shape, strict=True))
        layout = series.keyframe
        channels = 3 if layout.photometric == PHOTOMETRIC.PALETTE else sizes.get("S", 1) * sizes.get("C", 1)
        planes = {axis: size for axis, size in sizes.items() if axis not in "YXSC"}
        if channels * math.prod(planes.values()) == 1:
            raise NotBrightfieldError(f"{name} {GREYSCALE}")
        if channels != 3 and (channels, sizes.get("S")) != (4, 4):
            raise NotBrightfieldError(f"{name} is a fluorescence or multichannel image, not colour brightfield.")
        if series.dtype not in (np.uint8, np.uint16):
            raise NotBrightfieldError(f"{name} has {series.dtype} pixels, not 8-bit or 16-bit colour brightfield.")
        require_one_plane(name, planes)
        is_jpeg = layout.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
        direct = (PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE, PHOTOMETRIC.MINISBLACK)
        if layout.photometric not in direct and not (is_jpeg and layout.photometric == PHOTOMETRIC.YCBCR):
            raise UnknownFormatError(f"{name} stores its colours as {layout.photometric.name}, not RGB.")

    def _stated_mpp(self, page: Any, series: int) -> list[float]:
        if self._file.is_svs:
            stated = re.search(r"\|\s*MPP = (\d+[.,]?\d*)", page.description)
            return [float(stated[1].replace(",", ".")) if stated else 0] * 2
        if self._file.is_ome:
            pixels = ElementTree.fromstring(self._file.ome_metadata or "").findall("{*}Image/{*}Pixels")[series].attrib
            if "PhysicalSizeX" in pixels:
                unit = MICRONS_PER_UNIT.get(pixels.get("PhysicalSizeXUnit", "µm"), 0)
                return [unit * float(pixels.get(f"PhysicalSize{axis}", 0)) for axis in "XY"]
        unit = MICRONS_PER_UNIT.get((self._file.imagej_metadata or {}).get("unit", page.resolutionunit), 0)
        return [unit / pixels_per_unit if pixels_per_unit else 0 for pixels_per_unit in page.resolution]

    def block(self, level: int, column: int, row: int) -> np.ndarray | None:
        grid, layout = self.levels[level], self._pages[level][0].keyframe
        columns = math.ceil(grid.width / grid.block_width)
        blocks_per_plane = columns * math.ceil(grid.height / grid.block_height)
        planes = []
        for page in self._pages[level]:
            for index in range(row * columns + column, len(page.dataoffsets), blocks_per_plane):
                if not page.databytecounts[index]:
                    return None
                planes.append(self._decoded(page, index))
        pixels = planes[0] if len(planes) == 1 else np.concatenate(planes, axis=2)
        if layout.photometric == PHOTOMETRIC.PALETTE:
            return layout.colormap.T[pixels[..., 0]]
        return pixels[..., :3] if EXTRASAMPLE.UNSPECIFIED in layout.extrasamples else pixels

    def _decoded(self, page: Any, index: int) -> np.ndarray:
        with self._seeking:
            handle = page.parent.filehandle
            handle.open()  # the other files of a multi-file OME-TIFF start closed
            handle.seek(page.dataoffsets[index])
            encoded = handle.read(page.databytecounts[index])
        if len(encoded) < page.databytecounts[index]:
            raise EOFError("the file is cut short")
        return page.keyframe.decode(encoded, index, jpegtables=page.jpegtables)[0][0]
