"""The work on one slide's tiles, in a form that can be sent to another process."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from mihc_cli.inference.detectors import detector_for
from mihc_cli.inference.unmixer import Maps, Unmixer
from mihc_cli.networks.model import AnyModel
from mihc_cli.slides.overview import Overview
from mihc_cli.slides.reader import Box
from mihc_cli.slides.slide import Slide

Arrays = dict[str, np.ndarray]
# Turns a tile's maps into what is kept of it. The boxes are its core and the whole window that the maps cover.
Product = Callable[[Unmixer, Maps, Box, Box], Arrays]


class Worker(Protocol):
    def work(self, cores: list[Box]) -> list[Arrays]:
        """Return what is kept of each tile in a batch of equal sizes."""


def window_around(core: Box) -> Box:
    spare_width, spare_height = -core.width % Unmixer.stride, -core.height % Unmixer.stride
    return Box(core.x0, core.y0, core.x1 + spare_width, core.y1 + spare_height).grown(Unmixer.halo)


@dataclass
class TileWorker:
    """Only the fields travel, so each process opens the slide and loads the network on its own device."""

    open_slide: Callable[[], Slide]
    overview: Overview
    model: AnyModel
    downsample: float
    product: Product

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def slide(self) -> Slide:
        slide = self.open_slide()
        slide.overview = self.overview
        return slide

    @cached_property
    def detector(self) -> Unmixer:
        return detector_for(self.model)

    def work(self, cores: list[Box]) -> list[Arrays]:
        """Read, run and post-process one batch of tiles of equal size."""
        windows = [window_around(core) for core in cores]
        tiles = [self.slide.read(box.x0, box.y0, box.width, box.height, self.downsample) for box in windows]
        maps = self.detector.maps(np.stack(tiles), self.slide.white)
        return [self.product(self.detector, *tile) for tile in zip(maps, cores, windows, strict=True)]
