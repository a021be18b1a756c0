"""Which `Region*` areas are fully dotted, and which of those can be held out for validation."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from scipy.spatial import KDTree
from shapely.geometry.base import BaseGeometry

from mihc_cli.analysis.scores import within
from mihc_cli.networks.model import SharedInfo
from mihc_cli.objects.labels import class_key
from mihc_cli.stains.optics import hue_angle, optical_density
from mihc_cli.stains.picking import is_marker
from mihc_cli.training.patches import TILE, TrainingImage, area_mask, tiles_over

TILES_LOOKED_AT = 40
REACH = 1.2  # cell diameters from a dot, within which stain is accounted for
LEAST_COVERED = 0.7  # share of the stain that must be accounted for
SPARE_UM2 = 60.0  # stained area that may go without a dot in any region: debris, or cells cut by the edge
LEAST_NUCLEI_PER_MM2 = 200
HELD_OUT_SHARE = 0.2
LARGEST_HELD_OUT_MM2 = 1.0


@dataclass(frozen=True)
class Region:
    image: TrainingImage
    area: BaseGeometry
    counts: Counter[str]  # dots by class key
    complete: bool

    @property
    def mm2(self) -> float:
        return self.area.area * (self.image.mpp / 1000) ** 2


def read_regions(images: Sequence[TrainingImage], info: SharedInfo) -> list[Region]:
    keys = {class_key(name) for image in images for name in image.labels.dots}
    dotted_stains = {entry.stain for entry in info.classes if class_key(entry.name) in keys}
    regions = []
    for image in images:
        for area in image.labels.regions:
            counts = Counter({class_key(name): len(within(area, dots)) for name, dots in image.labels.dots.items()})
            complete = any(area.equals(reviewed) for reviewed in image.labels.reviewed) or _looks_complete(
                image, area, counts.total(), info, dotted_stains
            )
            regions.append(Region(image, area, +counts, complete))
    return regions


def _looks_complete(
    image: TrainingImage, area: BaseGeometry, dots: int, info: SharedInfo, dotted_stains: set[str | None]
) -> bool:
    # Stain cannot show whether a class with none was dotted, so that goes by the number of dots.
    if None in dotted_stains and dots < LEAST_NUCLEI_PER_MM2 * area.area * (image.mpp / 1000) ** 2:
        return False
    densities, scale = info.panel.densities(), image.downsample
    is_dotted = np.array([stain.name in dotted_stains for stain in info.panel.stains])
    reach = np.array([stain.cell_diameter_um for stain in info.panel.stains]) * REACH / image.mpp
    marks = KDTree(np.concatenate([image.labels.all_dots(), image.labels.ignored_dots]))
    judged = area.difference(shapely.union_all(image.labels.ignored_areas))
    corners = tiles_over(area, scale)
    stained = covered = 0
    for corner in corners[:: -(-len(corners) // TILES_LOOKED_AT)]:
        density = optical_density(image.read(*corner, TILE), image.slide.white)
        rows, columns = np.nonzero(is_marker(density, densities[-1]) & area_mask(judged, corner, TILE, scale))
        stain = hue_angle(density[rows, columns, None], densities[:-1]).argmin(axis=1)
        distance = marks.query((np.column_stack([columns, rows]) + corner) * scale, distance_upper_bound=reach.max())[0]
        amounts = is_dotted[stain] * density[rows, columns].sum(axis=1) / densities[stain].sum(axis=1)
        stained += amounts.sum()
        covered += amounts[distance <= reach[stain]].sum()
    return bool(covered >= LEAST_COVERED * stained - SPARE_UM2 / (image.mpp * scale) ** 2)


def hold_out(regions: Sequence[Region], totals: Counter[str], rng: np.random.Generator) -> list[Region]:
    """Choose about a fifth of the fully dotted regions, leaving every class at least half of its dots."""
    candidates = [region for region in regions if region.complete and region.counts]
    held: list[Region] = []
    taken: Counter[str] = Counter()
    for index in rng.permutation(len(candidates)):
        region = candidates[index]
        spared = all(2 * count <= totals[name] for name, count in (taken + region.counts).items())
        if spared and region.mm2 <= LARGEST_HELD_OUT_MM2 and len(held) < max(1, HELD_OUT_SHARE * len(candidates)):
            held.append(region)
            taken += region.counts
    return held


def area_of(regions: Sequence[Region], image: TrainingImage) -> BaseGeometry:
    return shapely.union_all([region.area for region in regions if region.image is image])
