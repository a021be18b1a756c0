"""What a report keeps of the images that are summarised together, once their cells have been let go."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mihc_cli.analysis import zones
from mihc_cli.analysis.agreement import Comparison
from mihc_cli.analysis.cell_table import distinct
from mihc_cli.analysis.corrected import Corrections
from mihc_cli.analysis.counting import CLASS, COUNT, DENSITY, PERCENT, column
from mihc_cli.analysis.pictures import Gallery, ImagePictures
from mihc_cli.analysis.tables import stacked
from mihc_cli.objects.cells import UNSTAINED, CellClass
from mihc_cli.stains.panel import Panel

NOT_RECORDED = "not recorded"
Row = dict[str, Any]


@dataclass(frozen=True)
class ModelCard:
    """`method` and `training` are known only if the model's file was found."""

    name: str
    panel: Panel | None
    method: str | None
    training: dict[str, Any]


@dataclass(frozen=True)
class ImageSummary:
    """`id` is unique in a report. `corrections` is None unless QuPath has saved the image."""

    id: str
    name: str
    metadata: dict[str, str]
    model: ModelCard
    mihc_versions: list[str]
    classes: tuple[CellClass, ...]
    stains: list[str]
    has_calls: bool
    tumor_from: str | None
    regions: pa.Table
    neighbours: pa.Table
    comparisons: list[Comparison]
    corrections: Corrections | None
    flags: list[str]
    pictures: ImagePictures


@dataclass
class Cohort:
    """The images of one model, or of all if they are pooled. Read its properties only once all are added."""

    images: list[ImageSummary] = field(default_factory=list)
    gallery: Gallery = field(default_factory=Gallery)

    @cached_property
    def models(self) -> list[ModelCard]:
        return list({image.model.name: image.model for image in self.images}.values())

    @cached_property
    def classes(self) -> list[CellClass]:
        classes = distinct(each for image in self.images for each in image.classes)
        return sorted(classes, key=lambda each: each.name == UNSTAINED)

    @cached_property
    def stains(self) -> list[str]:
        return list(dict.fromkeys(stain for image in self.images for stain in image.stains))

    @cached_property
    def regions(self) -> pa.Table:
        classes: dict[str, set[str]] = defaultdict(set)
        for image in self.images:
            classes[image.model.name] |= {each.name for each in image.classes}
        order = [each.name for each in self.classes]
        return stacked(
            [
                _with_zeros(each.regions, [name for name in order if name in classes[each.model.name]])
                for each in self.images
            ]
        )

    @cached_property
    def neighbours(self) -> pa.Table:
        return stacked([image.neighbours for image in self.images])

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """Leave out the classes that nobody has dotted."""
        every = [each for image in self.images for each in image.comparisons]
        dotted = {each.class_name for each in every if each.tally.dots}
        return [each for each in every if each.class_name in dotted]

    @property
    def counts(self) -> dict[str, int]:
        images = self.rows(zones.IMAGE)
        return {each.name: int(np.nansum(values(images, column(CLASS, each.name, COUNT)))) for each in self.classes}

    def rows(self, *kinds: str) -> list[Row]:
        return self.regions.filter(pc.is_in(self.regions["region_kind"], pa.array(kinds))).to_pylist()

    @cached_property
    def samples(self) -> list[Row]:
        """The TMA cores, and the images that have none."""
        rows = self.rows(zones.IMAGE, zones.CORE)
        arrays = {row["image_id"] for row in rows if row["region_kind"] == zones.CORE}
        return [row for row in rows if row["region_kind"] == zones.CORE or row["image_id"] not in arrays]

    @cached_property
    def labels(self) -> dict[str, str]:
        """Each image's name by its id, or the id where two images share a name."""
        names = [image.name for image in self.images]
        return {image.id: image.name if names.count(image.name) == 1 else image.id for image in self.images}

    def label(self, row: Row) -> str:
        return " · ".join(filter(None, (self.labels[row["image_id"]], row["tma_core"])))


def values(rows: list[Row], name: str) -> np.ndarray:
    return np.array([row.get(name) for row in rows], float)


def _with_zeros(regions: pa.Table, class_names: list[str]) -> pa.Table:
    """A class that turned up only in other images of the same model has no cells in this one."""
    shares = np.where(regions["denominator_cells"].to_numpy() > 0, 0, np.nan)
    zeros = {COUNT: np.zeros(len(regions), int), DENSITY: 0 * regions["cells_per_mm2"].to_numpy(), PERCENT: shares}
    place = regions.column_names.index("denominator_cells")
    for name in class_names:
        for figure, filling in zeros.items():
            if (heading := column(CLASS, name, figure)) not in regions.column_names:
                regions = regions.add_column(place + 1, heading, [filling])
            place = regions.column_names.index(heading)
    return regions
