"""The maps, cells and segments in one small part of a slide."""

from dataclasses import dataclass

import numpy as np

from mihc_cli.inference.unmixer import Core, Maps, Unmixer
from mihc_cli.objects.cells import Cells
from mihc_cli.slides.artefacts import unspoiled
from mihc_cli.slides.reader import Box
from mihc_cli.slides.slide import Slide


@dataclass(frozen=True)
class Spot:
    """`origin` is the slide pixel at the maps' corner, and `mpp` the size of the maps' pixels."""

    detector: Unmixer
    maps: Maps
    core: Core
    origin: tuple[float, float]
    downsample: float
    mpp: float

    @staticmethod
    def near(
        detector: Unmixer, slide: Slide, mpp: float, bounds: tuple[float, ...], halo: int = Unmixer.halo
    ) -> "Spot":
        """Run the model in, and a few pixels round, `bounds` (x0, y0, x1, y1) in slide pixels."""
        downsample = slide.snapped(detector.model.mpp / mpp)
        # On the same grid as a whole-slide run, so that both find the same cells.
        steps = np.array(bounds) / downsample // detector.stride + (0, 0, 1, 1)
        core = Box(*(steps.astype(int) * detector.stride).tolist())
        window = core.grown(halo)
        tile = slide.read(window.x0, window.y0, window.width, window.height, downsample)
        maps = detector.maps(tile[None], slide.white)[0]
        inner = (halo, halo, halo + core.width, halo + core.height)
        return Spot(
            detector, maps, inner, (window.x0 * downsample, window.y0 * downsample), downsample, mpp * downsample
        )

    def cells(self) -> Cells:
        cells = self.detector.cells(self.maps, self.core, self.mpp)
        return unspoiled(cells, self.detector.spoiled(self.maps)).moved(self.downsample, self.origin)

    def segments(self) -> Cells:
        """Return those of the halo too, so that few are cut."""
        x0, y0, x1, y1 = self.core
        return self.detector.segments(self.maps, (0, 0, x1 + x0, y1 + y0), self.mpp).moved(self.downsample, self.origin)


def cells_near(detector: Unmixer, slide: Slide, mpp: float, bounds: tuple[float, ...]) -> Cells:
    """Return the cells in, and a few pixels round, `bounds` (x0, y0, x1, y1). Both are in slide pixels."""
    return Spot.near(detector, slide, mpp, bounds).cells()
