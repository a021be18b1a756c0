"""One model on one device: tiles to maps, and maps to cells, segments and concentrations."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely
import torch
from torch import Tensor
from torch.nn import functional

from mihc_cli.inference.outlines import NOBODY, owners, star_outlines
from mihc_cli.inference.peaks import find_peaks
from mihc_cli.inference.segments import trace_segments
from mihc_cli.networks.cell_net import GRID, STRIDE, Heads, concentrations
from mihc_cli.networks.device import best_device, fast_dtype
from mihc_cli.networks.model import Model
from mihc_cli.objects.cells import AREA, CONFIDENCE, CellClass, Cells
from mihc_cli.stains.optics import DARKEST

Box = tuple[int, int, int, int]
NUCLEUS_UM = 7.0
SPACING_UM, SPACING_PER_DIAMETER = 3.2, 0.2  # the least distance between two centres of a class
STAINED = 0.25  # concentration from which a pixel belongs to a stain's segment


class Maps(NamedTuple):
    """One tile's optical density (3, height, width) and network outputs, on the device."""

    density: Tensor
    heads: Heads


class Detector:
    stride = STRIDE
    halo = 64

    def __init__(self, model: Model, device: torch.device | None = None) -> None:
        self.model = model
        self.device = device or best_device()
        self.dtype = fast_dtype(self.device)
        self.network = model.network.folded().to(self.device, self.dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.dye_densities = torch.from_numpy(model.panel.densities()).to(self.device)
        diameters = {stain.name: stain.cell_diameter_um for stain in model.panel.stains}
        sizes = [diameters.get(entry.stain or "", NUCLEUS_UM) for entry in model.info.classes]
        self.spacings = (SPACING_UM + SPACING_PER_DIAMETER * torch.tensor(sizes)) / (model.mpp * GRID)
        self.thresholds = torch.tensor([entry.threshold for entry in model.info.classes], device=self.device)

    @torch.inference_mode()
    def maps(self, tiles: np.ndarray, white: Sequence[float]) -> list[Maps]:
        """Run the network on uint8 tiles (n, height, width, 3) whose glass has the colour `white`."""
        pixels = torch.from_numpy(tiles).to(self.device).permute(0, 3, 1, 2).clamp(min=DARKEST).float()
        density = pixels.div_(torch.tensor(white, device=self.device).float()[:, None, None]).log_().neg_()
        heads = self.network(density.to(self.dtype))
        return [Maps(density[n], Heads(*(head[n] for head in heads))) for n in range(len(tiles))]

    @torch.inference_mode()
    def cells(self, maps: Maps, core: Box, mpp: float) -> Cells:
        """Return the cells whose centre is in `core` (x0, y0, x1, y1), in the tile's pixels of `mpp` µm."""
        heads = maps.heads
        peaks = find_peaks(heads.centre, heads.classes, self.thresholds, self.spacings)
        owner = owners(peaks.xy, heads.offset, heads.inside)
        low, high = torch.tensor(core, device=self.device).view(2, 2)
        rows = ((peaks.xy * GRID >= low) & (peaks.xy * GRID < high)).all(dim=1).nonzero()[:, 0]
        outlines = shapely.polygons(star_outlines(peaks.xy, rows, owner, heads.inside).cpu().double().numpy())
        means = self._means(maps, owner, len(peaks.xy))[rows].cpu().numpy()
        measurements = {
            CONFIDENCE: peaks.confidence[rows].cpu().numpy(),
            AREA: (shapely.area(outlines) * mpp**2).astype(np.float32),
            **{f"{dye.name}: Mean": means[:, n] for n, dye in enumerate(self.model.panel.dyes)},
        }
        return Cells(self.model.classes, outlines, peaks.class_index[rows].cpu().numpy(), measurements)

    def _means(self, maps: Maps, owner: Tensor, count: int) -> Tensor:
        owned = owner != NOBODY
        shares = maps.heads.shares.permute(1, 2, 0)[owned].float().softmax(dim=1)
        density = functional.avg_pool2d(maps.density[None], GRID)[0].permute(1, 2, 0)[owned]
        amounts = concentrations(shares[..., None, None], density[..., None, None], self.dye_densities)[..., 0, 0]
        totals = amounts.new_zeros(count, amounts.shape[1]).index_add_(0, owner[owned], amounts)
        return totals / torch.bincount(owner[owned], minlength=count).clamp(min=1)[:, None]

    @torch.inference_mode()
    def concentrations(self, maps: Maps) -> Tensor:
        """Return (dyes, height, width), in the order of `panel.dyes`; 1 is the panel's colour."""
        shares = maps.heads.shares.float().softmax(dim=0)
        return concentrations(shares[None], maps.density[None], self.dye_densities)[0]

    def segmentation(self, maps: Maps) -> Tensor:
        """Return each pixel's strongest stain as uint8, counted from 1, or 0 where none is strong enough."""
        strongest, stain = self.concentrations(maps)[:-1].max(dim=0)
        return torch.where(strongest >= STAINED, stain + 1, 0).to(torch.uint8)

    def segments(self, maps: Maps, core: Box, mpp: float) -> Cells:
        """Return the connected areas of each stain, cut at the edge of `core`, in the tile's pixels."""
        x0, y0, x1, y1 = core
        outlines, stain_index = trace_segments(self.segmentation(maps)[y0:y1, x0:x1].cpu().numpy())
        classes = tuple(CellClass(stain.name, stain.rgb) for stain in self.model.panel.stains)
        segments = Cells(classes, outlines, stain_index, {}).moved(1, (x0, y0))
        return replace(segments, measurements={AREA: (shapely.area(outlines) * mpp**2).astype(np.float32)})
