"""Translating a slide's tiles, and the file that they make up."""

from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
import torch

from mihc_cli.inference.tile_worker import Arrays
from mihc_cli.networks.device import best_device
from mihc_cli.slides.fluorescence import FluorescenceSlide
from mihc_cli.slides.ome_pyramid import SIDE, OmePyramid, encoded
from mihc_cli.slides.reader import Box
from mihc_cli.slides.slide import Slide
from mihc_cli.translation.domains import MARKER, NUCLEAR, absorbed, brightfield, glowing
from mihc_cli.translation.model import TranslationModel
from mihc_cli.translation.networks import STRIDE

PIECE = 256  # the networks run on squares of this side, which stay in a CPU's cache
FADE = 15  # pixels over which the tissue's edge fades to nothing
BLUE, GREEN = (0, 0, 255), (0, 255, 0)


def networks_view(slide: Slide, window: Box, downsample: float) -> np.ndarray:
    """Read either kind of slide as `domains` describes."""
    pixels = slide.read(window.x0, window.y0, window.width, window.height, downsample)
    return pixels / np.float32(255) if isinstance(slide, FluorescenceSlide) else absorbed(pixels, slide.white)


@dataclass
class Translator:
    """Turns one slide into the other kind, on the pixel grid at `downsample`."""

    model: TranslationModel
    slide: Slide
    downsample: float

    def __post_init__(self) -> None:
        self.makes_ihc, self.device = isinstance(self.slide, FluorescenceSlide), best_device()
        self.generator = self.model.generators.to_ihc if self.makes_ihc else self.model.generators.to_if
        self.generator.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def layout(self, mpp: float, description: str) -> OmePyramid:
        info, extent = self.model.info, self.slide.extent(self.downsample)
        if self.makes_ihc:
            channels = {"Synthetic IHC": (255, 255, 255)}
            return OmePyramid(extent.width, extent.height, mpp, np.uint8, channels, description, glass=info.white)
        channels = {info.nuclear: BLUE, info.marker: GREEN}
        return OmePyramid(extent.width, extent.height, mpp, np.uint8, channels, description)

    @torch.inference_mode()
    def translated(self, core: Box) -> np.ndarray:
        """Return (height, width, 3) as in `domains`. The corner of `core` is a multiple of STRIDE."""
        whole = Box(core.x0, core.y0, core.x1 + -core.width % STRIDE, core.y1 + -core.height % STRIDE)
        halo = self.generator.halo
        window = whole.grown(halo)
        image = torch.from_numpy(networks_view(self.slide, window, self.downsample)).to(self.device)
        made = torch.empty((whole.height, whole.width, 3), device=self.device)
        side = max(PIECE, 4 * halo)
        for y, x in product(range(whole.y0, whole.y1, side), range(whole.x0, whole.x1, side)):
            piece = Box(x, y, x + side, y + side).clipped(whole)
            result, _ = self.generator(image[piece.grown(halo).slices(window)][None].permute(0, 3, 1, 2))
            made[piece.slices(whole)] = result[0, :, halo:-halo, halo:-halo].permute(1, 2, 0)
        # Tiles with no tissue are left empty, so the tissue must not end in a step at a tile's edge.
        tissue = self.slide.overview.tissue.enlarged(window, self.downsample).astype(np.float32)
        return made.cpu().numpy()[core.slices(whole)] * cv2.blur(tissue, (FADE, FADE))[core.slices(window)][..., None]

    def work(self, cores: list[Box]) -> list[Arrays]:
        return [self._encoded(core) for core in cores]

    def _encoded(self, core: Box) -> Arrays:
        """Return the planes of the pyramid's tile that holds `core`, numbered from 0."""
        x, y = core.x0 // SIDE * SIDE, core.y0 // SIDE * SIDE
        tile = np.zeros((SIDE, SIDE, 3), np.float32)
        tile[core.slices(Box(x, y, x + SIDE, y + SIDE))] = self.translated(core)
        if self.makes_ihc:
            return {"0": encoded(brightfield(tile, self.model.info.white))}
        pixels = glowing(tile)
        return {"0": encoded(pixels[..., NUCLEAR]), "1": encoded(pixels[..., MARKER])}
