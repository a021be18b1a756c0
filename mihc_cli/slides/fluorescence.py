"""Two channels of a fluorescence image as a slide: the marker in green and nuclei in blue, on black."""

import math
from functools import cached_property

import cv2
import numpy as np

from mihc_cli.errors import MihcError
from mihc_cli.slides.channel_file import ChannelFile
from mihc_cli.slides.overview import TISSUE_MARGIN, Mask, Overview
from mihc_cli.slides.reader import Reader
from mihc_cli.slides.signal_range import Range, signal_range
from mihc_cli.slides.slide import Slide, reading

BLACK = (0, 0, 0)
MOST_BLOCKS, MOST_SAMPLES = 400, 1_000_000
LEAST_CONTRAST = 8  # of a signal over the difference between neighbouring pixels; pure noise has about 4
FAINTEST_TISSUE = 5  # of 255
STROMA_MARGIN = 64  # pixels; the stroma between cells is dark, and is tissue all the same


def _range_over_noise(values: np.ndarray, neighbours: np.ndarray) -> Range:
    """A channel of noise alone has no span."""
    found = signal_range(values)
    return found if found.span > LEAST_CONTRAST * np.median(abs(values - neighbours)) else Range(found.low, found.low)


class FluorescenceReader(Reader):
    """Each image's nuclei set its scale, so bit depth and exposure do not matter.

    The marker's range is `marker_ratio` times theirs, and not its own: that would light up a negative slide.
    """

    def __init__(self, file: ChannelFile, nuclear: str, marker: str, marker_ratio: float = 1) -> None:
        self._file, self._marker_ratio = file, marker_ratio
        self._channels = file.index_of(nuclear), file.index_of(marker)
        if self._channels[0] == self._channels[1]:
            raise MihcError(f"{nuclear} and {marker} are the same channel of {file.name}.")
        self.levels, self.mpp = file.levels, file.mpp

    @cached_property
    def ranges(self) -> tuple[Range, Range]:
        """The image's own nuclear and marker ranges, from blocks all over it."""
        grid, rng = self.levels[0], np.random.default_rng(0)
        columns, rows = math.ceil(grid.width / grid.block_width), math.ceil(grid.height / grid.block_height)
        places = np.sort(rng.permutation(columns * rows)[:MOST_BLOCKS]).tolist()
        step = math.ceil(len(places) * grid.block_width * grid.block_height / MOST_SAMPLES) | 1
        samples = [np.empty((2, 2, 0), np.float32)]
        with reading(self._file.name):
            for place in places:
                planes = [self._file.plane(channel, 0, place % columns, place // columns) for channel in self._channels]
                flats = [plane.ravel() for plane in planes if plane is not None]
                if len(flats) == 2:
                    samples.append(np.array([(flat[:-1:step], flat[1::step]) for flat in flats]))
        sampled = np.concatenate(samples, axis=2)
        nuclear, marker = sampled[..., sampled[:, 0].any(axis=0)]  # scanners pad with zeros
        if not nuclear.size or not (nuclei := _range_over_noise(*nuclear)).span:
            raise MihcError(f"{self._file.name} shows no nuclei in {self._file.names[self._channels[0]][0]}.")
        return nuclei, _range_over_noise(*marker)

    def block(self, level: int, column: int, row: int) -> np.ndarray | None:
        nuclear, marker = (self._file.plane(channel, level, column, row) for channel in self._channels)
        if nuclear is None and marker is None:
            return None
        nuclei, (dark, _) = self.ranges
        grid = self.levels[level]
        pixels = np.zeros((grid.block_height, grid.block_width, 3), np.uint8)
        marked = Range(dark, dark + self._marker_ratio * nuclei.span)
        for colour, plane, scale in ((1, marker, marked), (2, nuclear, nuclei)):
            if plane is not None:
                pixels[: plane.shape[0], : plane.shape[1], colour] = np.rint(scale.rescaled(plane) * 255)
        return pixels


class FluorescenceSlide(Slide):
    reader: FluorescenceReader
    _full_scale = 255

    @cached_property
    def overview(self) -> Overview:
        picture, downsample = self._small_picture(BLACK)
        margin = max(TISSUE_MARGIN, STROMA_MARGIN // downsample)
        tissue = cv2.dilate(picture.max(axis=2), np.ones((2 * margin + 1,) * 2, np.uint8)) >= FAINTEST_TISSUE
        no_padding = Mask(np.zeros_like(tissue), downsample)
        return Overview(BLACK, Mask(tissue, downsample), no_padding, is_dark_field=True, picture=picture)
