"""The areas of one slide in which no cells are looked for, gathered as its tiles come in."""

from collections import defaultdict
from collections.abc import Iterator

import shapely
from shapely.geometry.base import BaseGeometry

from mihc_cli.inference.segments import trace_segments
from mihc_cli.inference.slide_objects import Tiles, spoiled_areas
from mihc_cli.inference.tile_worker import Arrays
from mihc_cli.objects.artefacts import FOLD
from mihc_cli.slides.artefacts import KINDS
from mihc_cli.slides.overview import Mask
from mihc_cli.slides.reader import Box


class LeftOut:
    def __init__(self, outline: BaseGeometry, downsample: float) -> None:
        """`outline` is the area worked on, in full-resolution pixels, and `downsample` that of the tiles."""
        self.outline, self.downsample = outline, downsample
        self.pieces: dict[str, list[BaseGeometry]] = defaultdict(list)

    def without(self, folds: Mask) -> BaseGeometry:
        """Note the folds, and return what they leave of the outline."""
        outlines = shapely.transform(trace_segments(folds.pixels)[0], lambda xy: xy * folds.downsample)
        self.pieces[FOLD] += list(outlines)
        return self.outline.difference(shapely.union_all(outlines)) if len(outlines) else self.outline

    def noting(self, tiles: Tiles) -> Iterator[tuple[Box, Arrays]]:
        for core, arrays in tiles:
            for outline, kind in zip(*spoiled_areas(core, arrays), strict=True):
                self.pieces[KINDS[kind]].append(outline)
            yield core, arrays

    def areas(self) -> dict[str, BaseGeometry]:
        """Return the area of each kind, in full-resolution pixels. No two overlap."""
        areas, rest = {}, self.outline
        for kind, pieces in self.pieces.items():
            scale = 1 if kind == FOLD else self.downsample
            whole = shapely.transform(shapely.union_all(pieces), lambda xy, scale=scale: xy * scale)
            parts = shapely.get_parts(rest.intersection(whole))
            areas[kind] = shapely.multipolygons(parts[shapely.area(parts) > 0])
            rest = rest.difference(whole) if pieces else rest
        return {kind: area for kind, area in areas.items() if area is not None and area.area}
