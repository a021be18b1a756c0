"""The methods of Abousamra et al., behind the same tiling as the default."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import shapely
import torch
from skimage.segmentation import find_boundaries
from torch import Tensor

from mihc_cli.inference.splitter import cell_centres, cell_means, split_cells
from mihc_cli.inference.stain_masks import NONE, above, anchored_union, flattened, strongest, tidied
from mihc_cli.inference.unmixer import Core, Unmixer
from mihc_cli.methods import Method
from mihc_cli.networks.device import best_device
from mihc_cli.networks.model import PaperInfo, PaperModel
from mihc_cli.objects.cells import AREA, MEAN, Cells
from mihc_cli.stains.unmixing import ColourTable, on_background, stain_colours

STRIP, STRIP_MARGIN = 256, 32  # rows; with 128 channels at full size, a whole tile would take gigabytes
PIXEL_CORNERS = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])


@dataclass(frozen=True)
class PaperMaps:
    """Each network's or solver's (stains, height, width), the anchor's first. The U-Net's are likelihoods."""

    members: list[np.ndarray]

    def winners(self, info: PaperInfo) -> np.ndarray:
        """Return the row of each pixel's strongest stain, or NONE."""
        amounts = self.members[0]
        if info.method.uses_hysteresis:
            return strongest(amounts, [above(a, *pair) for a, pair in zip(amounts, info.hysteresis, strict=True)])
        dye, weights = amounts[:-1].argmax(axis=0), np.append(info.background_weights, 1)
        return np.where(amounts[:-1].max(axis=0) > weights[dye] * amounts[-1], dye, NONE)

    @cached_property
    def _other_winners(self) -> list[np.ndarray]:
        return [other.argmax(axis=0) for other in self.members[1:]]

    def mask(self, winners: np.ndarray, row: int) -> np.ndarray:
        """Return one stain's segments."""
        return reduce(anchored_union, (tidied(each == row) for each in (winners, *self._other_winners)))


class PaperDetector(Unmixer):
    model: PaperModel

    def __init__(self, model: PaperModel) -> None:
        self.model, self.device = model, best_device()
        self.networks = copy.deepcopy(model.network).eval().to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.stains = torch.from_numpy(stain_colours(model.panel))[None].to(self.device)
        self.table = None if self.networks else ColourTable(model.panel, model.info.method)

    def maps(self, tiles: np.ndarray, white: Sequence[float]) -> list[PaperMaps]:
        tiles = on_background(tiles, white, self.model.panel)
        if self.table:
            return [PaperMaps([np.moveaxis(self.table(tile), -1, 0).copy()]) for tile in tiles]
        return [PaperMaps([self._run(name, tile) for name in self.networks]) for tile in tiles]

    @torch.inference_mode()
    def _run(self, name: str, tile: np.ndarray) -> np.ndarray:
        network, strips = self.networks[name], []
        rgb = torch.from_numpy(tile).to(self.device)[None].permute(0, 3, 1, 2).float()
        for top in range(0, len(tile), STRIP):
            start = max(0, top - STRIP_MARGIN)
            strip = rgb[:, :, start : top + STRIP + STRIP_MARGIN]
            found = network(strip).softmax(dim=1) if name == Method.UNET else network(strip, self.stains)
            strips.append(found[0, :, top - start :][:, :STRIP])
        return torch.cat(strips, dim=1).contiguous().cpu().numpy()

    def concentrations(self, maps: PaperMaps) -> Tensor:
        return torch.from_numpy(maps.members[0][:-1])

    def segmentation(self, maps: PaperMaps) -> Tensor:
        winners = maps.winners(self.model.info)
        return torch.from_numpy(flattened([maps.mask(winners, row) for row in range(len(self.model.classes))], winners))

    def segment_layers(self, maps: PaperMaps) -> list[np.ndarray]:
        winners = maps.winners(self.model.info)
        return [maps.mask(winners, row) * np.uint8(row + 1) for row in range(len(self.model.classes))]

    def cells(self, maps: PaperMaps, core: Core, mpp: float) -> Cells:
        info, parts = self.model.info, []
        winners = maps.winners(info)
        for row, stain in enumerate(info.panel.stains):
            cell_map = split_cells(maps.mask(winners, row), stain.cell_diameter_um / mpp, info.smoothing[row])
            centres, is_cell = cell_centres(cell_map), cell_map > 0
            means = cell_means(cell_map[is_cell], maps.members[0][:-1, is_cell]).astype(np.float32)
            outlines = _hulls(cell_map)
            measurements = {
                AREA: (shapely.area(outlines) * mpp**2).astype(np.float32),
                **{dye.name + MEAN: means[:, n] for n, dye in enumerate(info.panel.dyes)},
            }
            cells = Cells(self.model.classes, outlines, np.full(len(outlines), row), measurements)
            parts.append(cells[np.flatnonzero(((centres >= core[:2]) & (centres < core[2:])).all(axis=1))])
        return Cells.joined(parts)


def _hulls(cell_map: np.ndarray) -> np.ndarray:
    y, x = np.nonzero(find_boundaries(np.pad(cell_map, 1), mode="inner")[1:-1, 1:-1])
    order = np.argsort(cell_map[y, x], kind="stable")
    corners = (np.column_stack([x, y])[order, None] + PIXEL_CORNERS).reshape(-1, 2)
    owners = np.repeat(cell_map[y, x][order] - 1, len(PIXEL_CORNERS))
    return shapely.convex_hull(shapely.linestrings(corners, indices=owners)) if len(y) else np.empty(0, object)
