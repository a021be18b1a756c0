"""The default method: tiles to maps, and maps to cells and concentrations."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import shapely
import torch
from torch import Tensor

from mihc_cli.inference.co_expression import MarkerCaller
from mihc_cli.inference.outlines import NOBODY, inside_bits, owners, star_outlines
from mihc_cli.inference.peaks import at_centres, at_pixels, find_peaks
from mihc_cli.inference.unmixer import Core, Unmixer
from mihc_cli.networks.cell_net import GRID, Heads, concentrations
from mihc_cli.networks.device import best_device, fast_dtype
from mihc_cli.networks.int8 import input_codes, quantised, runs_int8
from mihc_cli.networks.model import Model
from mihc_cli.objects.cells import AREA, CONFIDENCE, MEAN, Cells
from mihc_cli.objects.labels import is_pigment
from mihc_cli.slides.artefacts import spoiled_blocks
from mihc_cli.stains.optics import DARKEST

NUCLEUS_UM = 7.0
SPACING_UM, SPACING_PER_DIAMETER = 3.2, 0.2  # the least distance between two centres of a class
STAINED = 0.25  # concentration from which a pixel belongs to a stain's segment


class Maps(NamedTuple):
    """One tile's uint8 pixels (height, width, 3), its glass colour and the network's outputs, on the device."""

    pixels: Tensor
    white: Tensor
    heads: Heads


def _density(pixels: Tensor, white: Tensor) -> Tensor:
    return pixels.clamp(min=DARKEST).float().div_(white).log_().neg_()


class Detector(Unmixer):
    model: Model

    def __init__(self, model: Model, device: torch.device | None = None, dtype: torch.dtype | None = None) -> None:
        """`dtype` is what the network computes in; by default, the fastest that the device has."""
        self.model = model
        self.device = device or best_device()
        self.dtype = dtype or (torch.uint8 if runs_int8(self.device) else fast_dtype(self.device))
        if self.dtype == torch.uint8:
            self.network = quantised(model.network, model.panel.densities())
        else:
            self.network = model.network.folded().to(self.device, self.dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.dye_densities = torch.from_numpy(model.panel.densities()).to(self.device)
        diameters = {stain.name: stain.cell_diameter_um for stain in model.panel.stains}
        sizes = [diameters.get(entry.stain or "", NUCLEUS_UM) for entry in model.info.classes]
        self.spacings = (SPACING_UM + SPACING_PER_DIAMETER * torch.tensor(sizes)) / (model.mpp * GRID)
        stains = [entry.stain for entry in model.info.classes]
        self.kin = torch.tensor([[float(one == other) for one in stains] for other in stains], device=self.device)
        # Doubt whether a cell is pigment must not lose it; the likelier of the two decides.
        self.kin[:, [is_pigment(entry.name) for entry in model.info.classes]] = 1
        self.caller = MarkerCaller(model.info)
        self.thresholds = torch.tensor([entry.threshold for entry in model.info.classes], device=self.device)

    @torch.inference_mode()
    def maps(self, tiles: np.ndarray, white: Sequence[float]) -> list[Maps]:
        tiles = np.ascontiguousarray(tiles)
        pixels, glass = torch.from_numpy(tiles), torch.tensor(white, dtype=torch.float32, device=self.device)
        if self.dtype == torch.uint8:
            table = input_codes(_density(torch.arange(256)[None, :, None].expand(1, 256, 3), glass))
            codes = cv2.LUT(tiles.reshape(-1, *tiles.shape[2:]), table.contiguous().numpy()).reshape(tiles.shape)
            heads = self.network.from_contrast(torch.from_numpy(codes).permute(0, 3, 1, 2))
        else:
            is_cuda = self.device.type == "cuda"
            pixels = pixels.pin_memory().to(self.device, non_blocking=True) if is_cuda else pixels.to(self.device)
            heads = self.network(_density(pixels, glass).permute(0, 3, 1, 2).to(self.dtype))
        return [Maps(pixels[n], glass, Heads(*(head[n] for head in heads))) for n in range(len(tiles))]

    @torch.inference_mode()
    def cells(self, maps: Maps, core: Core, mpp: float) -> Cells:
        heads = maps.heads
        peaks = find_peaks(heads.centre, heads.classes, self.kin, self.thresholds, self.spacings)
        inside = inside_bits(heads.inside)
        owner = owners(peaks.xy, heads.offset, inside)
        low, high = torch.tensor(core, device=self.device).view(2, 2)
        rows = ((peaks.xy * GRID >= low) & (peaks.xy * GRID < high)).all(dim=1).nonzero()[:, 0]
        outlines = shapely.polygons(star_outlines(peaks.xy, rows, owner, inside).cpu().double().numpy())
        totals, colours, sizes = (each[rows].cpu().numpy() for each in self._quarters(maps, owner, peaks.xy))
        means = totals.sum(axis=1) / sizes.sum(axis=1).clip(1)
        class_index = self.caller.checked(peaks.class_index[rows].cpu().numpy(), colours)
        if self.model.info.called_stains:
            evidence = at_centres(heads.positive, peaks.xy[rows]).mean(dim=1).cpu().numpy()
        else:
            evidence = self.caller.all_round(totals / sizes.clip(1))
        measurements = {
            CONFIDENCE: peaks.confidence[rows].cpu().numpy(),
            AREA: (shapely.area(outlines) * mpp**2).astype(np.float32),
            **{dye.name + MEAN: means[:, n] for n, dye in enumerate(self.model.panel.dyes)},
            **self.caller.calls(class_index, evidence),
        }
        return Cells(self.model.classes, outlines, class_index, measurements)

    def spoiled(self, maps: Maps) -> np.ndarray:
        return spoiled_blocks(maps.pixels.cpu().numpy(), maps.white.tolist(), self.model.panel)

    def _quarters(self, maps: Maps, owner: Tensor, centres: Tensor) -> tuple[Tensor, ...]:
        """Return, as (cells, 4, n), the summed concentrations, optical densities and pixels of each cell's quarters."""
        y, x = (owner != NOBODY).nonzero().T
        cells = owner[y, x]
        right, down = x - centres[:, 0].take(cells), y - centres[:, 1].take(cells)
        # The dividing lines are tilted, so that they run through no pixel but the centre.
        quarters, count = cells * 4 + (32 * right > down) * 2 + (32 * down > -right), len(centres) * 4
        shares = at_pixels(maps.heads.shares, y * owner.shape[1] + x).T.contiguous().float().softmax(dim=0)
        # An output pixel lies over GRID runs of GRID image pixels.
        runs = (y * GRID + torch.arange(GRID, device=self.device)[:, None]) * owner.shape[1] + x
        pixels = maps.pixels.reshape(-1, GRID * 3).index_select(0, runs.flatten()).view(GRID, -1, GRID * 3)
        density = _density(pixels.transpose(1, 2).reshape(GRID * GRID, 3, -1), maps.white[:, None]).mean(dim=0)
        amounts = concentrations(shares[None, :, None], density[None, :, None], self.dye_densities)[0, :, 0]
        values = torch.cat([amounts, density, torch.ones_like(density[:1])])
        totals = values.new_zeros(len(values), count).index_add_(1, quarters, values)
        return totals.T.reshape(-1, 4, len(values)).split([len(amounts), 3, 1], dim=2)

    @torch.inference_mode()
    def concentrations(self, maps: Maps) -> Tensor:
        shares = maps.heads.shares.contiguous().float().softmax(dim=0)
        density = _density(maps.pixels.permute(2, 0, 1).contiguous(), maps.white[:, None, None])
        return concentrations(shares[None], density[None], self.dye_densities)[0]

    def segmentation(self, maps: Maps) -> Tensor:
        """Return each pixel's strongest stain as uint8, counted from 1, or 0 where none is strong enough."""
        strongest, stain = self.concentrations(maps)[:-1].max(dim=0)
        return torch.where(strongest >= STAINED, stain + 1, 0).to(torch.uint8)
