"""Zeiss CZI through pylibCZIrw, which the `czi` extra installs."""

import threading
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from mihc_cli.errors import MihcError
from mihc_cli.slides.reader import (
    Level,
    NotBrightfieldError,
    Reader,
    UnknownFormatError,
    microscope_mpp,
    require_one_plane,
)

BLOCK = 1024


class CziReader(Reader):
    """Each scene is a series, as in QuPath."""

    def __init__(self, path: Path, series: int | None) -> None:
        try:
            from pylibCZIrw import czi
        except ImportError:
            raise UnknownFormatError(f"{path.name} needs the CZI reader: run pip install pylibCZIrw.") from None
        self._file = czi.CziReader(str(path))
        self._reading = threading.Lock()
        sizes = {axis: stop - start for axis, (start, stop) in self._file.total_bounding_box.items()}
        if sizes["C"] > 1 or self._file.get_channel_pixel_type(0) not in ("Bgr24", "Bgr48"):
            raise NotBrightfieldError(f"{path.name} is a greyscale or fluorescence image, not colour brightfield.")
        require_one_plane(path.name, {axis: sizes[axis] for axis in "ZT"})
        scenes = sorted(self._file.scenes_bounding_rectangle_no_pyramid.items())
        if series is None and len(scenes) > 1:
            raise MihcError(f"{path.name} has {len(scenes)} scenes. Add it to a QuPath project, which lists each one.")
        self._scene, self._box = (scenes or [(None, self._file.total_bounding_rectangle_no_pyramid)])[series or 0]
        self.levels = [
            Level(self._box.w // factor, self._box.h // factor, float(factor), BLOCK, BLOCK)
            for factor in self._stored_downsamples()
            if factor <= min(self._box.w, self._box.h)
        ]
        stated = ElementTree.fromstring(self._file.raw_metadata)
        metres = (stated.findtext(f".//Scaling/Items/Distance[@Id='{axis}']/Value") for axis in "XY")
        self.mpp = microscope_mpp(*(1e6 * float(size or 0) for size in metres))

    def _stored_downsamples(self) -> list[int]:
        factors = {1}

        def note(index: int, block: Any) -> bool:
            factors.add(round(block.logicalRect.w / block.physicalSize.w))
            return True

        self._file.enumerate_subblocks(note)
        return sorted(factors)

    def block(self, level: int, column: int, row: int) -> np.ndarray:
        factor = self.levels[level].downsample
        side = round(BLOCK * factor)
        window = self._box.x + column * side, self._box.y + row * side, side, side
        with self._reading:
            # libCZI returns no alpha, so what was not scanned is drawn black and then made transparent.
            bgr = self._file.read(window, scene=self._scene, zoom=1 / factor)
        scanned = bgr.any(axis=2, keepdims=True) * bgr.dtype.type(np.iinfo(bgr.dtype).max)
        return np.concatenate([bgr[..., ::-1], scanned], axis=2)
