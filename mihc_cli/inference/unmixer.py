"""What tiling needs of any method: tiles to maps, and maps to cells, segments and concentrations."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import shapely
from torch import Tensor

from mihc_cli.inference.segments import trace_segments
from mihc_cli.networks.cell_net import STRIDE
from mihc_cli.networks.model import AnyModel
from mihc_cli.objects.cells import AREA, CellClass, Cells

Core = tuple[int, int, int, int]  # x0, y0, x1, y1 in a tile's pixels
Maps = Any  # what a method keeps of one tile


class Unmixer(ABC):
    """One model on one device."""

    stride = STRIDE
    halo = 64
    model: AnyModel

    @abstractmethod
    def maps(self, tiles: np.ndarray, white: Sequence[float]) -> list[Maps]:
        """Take uint8 tiles (n, height, width, 3) whose glass has the colour `white`."""

    @abstractmethod
    def cells(self, maps: Maps, core: Core, mpp: float) -> Cells:
        """Return the cells whose centre is in `core`, in the tile's pixels of `mpp` µm."""

    @abstractmethod
    def concentrations(self, maps: Maps) -> Tensor:
        """Return (dyes, height, width), in the order of `panel.dyes`; 1 is the panel's colour."""

    @abstractmethod
    def segmentation(self, maps: Maps) -> Tensor:
        """Return each pixel's stain as uint8, counted from 1, or 0 where it has none."""

    def spoiled(self, maps: Maps) -> np.ndarray:
        """Return the tile's `spoiled_blocks`, or none at all if the method does not look for them."""
        return np.zeros((0, 0), np.uint8)

    def segment_layers(self, maps: Maps) -> list[np.ndarray]:
        """Return maps like `segmentation`: several, for a method whose stains' segments can overlap."""
        return [self.segmentation(maps).cpu().numpy()]

    def segments(self, maps: Maps, core: Core, mpp: float) -> Cells:
        """Return the connected areas of each stain, cut at the edge of `core`, in the tile's pixels."""
        x0, y0, x1, y1 = core
        traced = [trace_segments(layer[y0:y1, x0:x1]) for layer in self.segment_layers(maps)]
        outlines, stain_index = map(np.concatenate, zip(*traced, strict=True))
        classes = tuple(CellClass(stain.name, stain.rgb) for stain in self.model.panel.stains)
        segments = Cells(classes, outlines, stain_index, {}).moved(1, (x0, y0))
        return replace(segments, measurements={AREA: (shapely.area(outlines) * mpp**2).astype(np.float32)})
