"""Classified, measured outlines, stored by column because a slide has a million of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import shapely

UNSTAINED = "Unstained"
CONFIDENCE = "Confidence"
AREA = "Area µm^2"
MEAN = ": Mean"  # after a dye's name


def positive(stain: str) -> str:
    """Name the measurement that is 1 for a cell positive for the stain, and 0 for any other."""
    return f"{stain}: Positive"


@dataclass(frozen=True)
class CellClass:
    name: str
    color: tuple[int, int, int]


@dataclass(frozen=True)
class Cells:
    """`outlines` holds valid shapely polygons. It, `class_index` and each measurement have one row a cell."""

    classes: tuple[CellClass, ...]
    outlines: np.ndarray
    class_index: np.ndarray
    measurements: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.outlines)

    def __getitem__(self, rows: np.ndarray | slice) -> "Cells":
        measurements = {name: values[rows] for name, values in self.measurements.items()}
        return Cells(self.classes, self.outlines[rows], self.class_index[rows], measurements)

    def centroids(self) -> np.ndarray:
        return shapely.get_coordinates(shapely.centroid(self.outlines))

    def centroids_by_class(self) -> dict[str, np.ndarray]:
        centroids = self.centroids()
        return {entry.name: centroids[self.class_index == index] for index, entry in enumerate(self.classes)}

    def counts(self) -> dict[str, int]:
        totals = np.bincount(self.class_index, minlength=len(self.classes))
        return {cell_class.name: int(total) for cell_class, total in zip(self.classes, totals, strict=True)}

    def of_classes(self, kept: np.ndarray) -> "Cells":
        """Return the cells of the classes that are true in `kept`, and list only those classes."""
        cells = self[kept[self.class_index]]
        classes = tuple(compress(self.classes, kept))
        return replace(cells, classes=classes, class_index=(np.cumsum(kept) - 1)[cells.class_index])

    def moved(self, scale: float, offset: tuple[float, float]) -> "Cells":
        """Return the cells with each vertex at `vertex * scale + offset`."""
        return replace(self, outlines=shapely.transform(self.outlines, lambda xy: xy * scale + offset))

    @staticmethod
    def joined(parts: Sequence["Cells"]) -> "Cells":
        """Concatenate one or more parts that share their classes and measurement names."""
        return Cells(
            parts[0].classes,
            np.concatenate([part.outlines for part in parts]),
            np.concatenate([part.class_index for part in parts]),
            {name: np.concatenate([part.measurements[name] for part in parts]) for name in parts[0].measurements},
        )
