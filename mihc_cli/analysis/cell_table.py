"""An image's cells as columns. Outlines stay in their file until asked for, since few are ever drawn."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely

from mihc_cli.objects.cells import CellClass, Cells
from mihc_cli.objects.geojson import DEFAULT_COLOR
from mihc_cli.objects.labels import class_key
from mihc_cli.objects.path_object import PathObject, class_parts

UNCLASSIFIED = "Unclassified"


def cell_class(name: str | None, color: tuple[int, int, int] | None) -> CellClass:
    return CellClass(": ".join(class_parts(name or "")) or UNCLASSIFIED, color or DEFAULT_COLOR)


def part_keys(name: str) -> set[str]:
    return {class_key(part) for part in class_parts(name)}


def distinct(classes: Iterable[CellClass]) -> tuple[CellClass, ...]:
    """Keep the first spelling and colour of each class."""
    first: dict[str, CellClass] = {}
    for each in classes:
        first.setdefault(class_key(each.name), each)
    return tuple(first.values())


@dataclass(frozen=True)
class CellTable:
    """`xy` is centroids in pixels. Each of `outlines` is a polygon, or the offset of its line in the file `path`."""

    path: Path
    classes: tuple[CellClass, ...]
    class_index: np.ndarray
    xy: np.ndarray
    ids: np.ndarray
    outlines: np.ndarray
    corrected: np.ndarray
    measurements: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.xy)

    def __getitem__(self, rows: np.ndarray) -> "CellTable":
        return CellTable(
            self.path,
            self.classes,
            self.class_index[rows],
            self.xy[rows],
            self.ids[rows],
            self.outlines[rows],
            self.corrected[rows],
            {name: values[rows] for name, values in self.measurements.items()},
        )

    def where(self, kept: np.ndarray) -> "CellTable":
        return self if kept.all() else self[kept]

    def measurement(self, name: str) -> np.ndarray:
        return self.measurements[name] if name in self.measurements else np.full(len(self), np.nan, np.float32)

    def led_by(self, classes: Iterable[CellClass]) -> "CellTable":
        """Return the table with these classes first, in their spelling, and then any others that have cells."""
        counts = np.bincount(self.class_index, minlength=len(self.classes))
        merged = distinct([*classes, *(each for each, count in zip(self.classes, counts, strict=True) if count)])
        places = {class_key(each.name): place for place, each in enumerate(merged)}
        moved = np.array([places.get(class_key(each.name), -1) for each in self.classes], int)
        return replace(self, classes=merged, class_index=moved[self.class_index])

    def outlined(self, rows: np.ndarray) -> Cells:
        outlines = self.outlines[rows]
        with self.path.open("rb") as file:
            for row, offset in enumerate(outlines):
                if isinstance(offset, int):
                    file.seek(offset)
                    outlines[row] = shapely.from_geojson(file.readline().rstrip(b",\r\n"))
        return Cells(self.classes, outlines, self.class_index[rows], {})

    @staticmethod
    def of(path: Path, cells: Sequence[PathObject]) -> "CellTable":
        classes = [cell_class(cell.class_name, cell.class_color) for cell in cells]
        places = {each: place for place, each in enumerate(dict.fromkeys(classes))}
        outlines = np.array([cell.geometry for cell in cells], object)
        names = dict.fromkeys(name for cell in cells for name in cell.measurements)
        return CellTable(
            path,
            tuple(places),
            np.array([places[each] for each in classes], int),
            shapely.get_coordinates(shapely.centroid(outlines)),
            np.array([(cell.id or "").encode("ascii", "replace") for cell in cells], "S36"),
            outlines,
            np.zeros(len(cells), bool),
            {name: np.array([cell.measurements.get(name, np.nan) for cell in cells], np.float32) for name in names},
        )

    @staticmethod
    def joined(parts: Sequence["CellTable"]) -> "CellTable":
        """Concatenate one or more parts of one file. A measurement that a part lacks is NaN there."""
        classes = distinct(each for part in parts for each in part.classes)
        names = dict.fromkeys(name for part in parts for name in part.measurements)
        return CellTable(
            parts[0].path,
            classes,
            np.concatenate([part.led_by(classes).class_index for part in parts]),
            np.concatenate([part.xy for part in parts]),
            np.concatenate([part.ids for part in parts]),
            np.concatenate([part.outlines for part in parts]),
            np.concatenate([part.corrected for part in parts]),
            {name: np.concatenate([part.measurement(name) for part in parts]) for name in names},
        )
