"""Which cells are positive for each stain, and which cells a user means by a name."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mihc_cli.analysis.cell_table import CellTable, part_keys
from mihc_cli.objects.cells import MEAN, positive
from mihc_cli.objects.labels import class_key

Markers = Mapping[str, set[str]]  # each stain, and the keys of the classes that carry it


def measured_dyes(cells: CellTable) -> list[str]:
    """Return the stains, and last the counterstain."""
    return [name.removesuffix(MEAN) for name in cells.measurements if name.endswith(MEAN)]


def carriers(cells: CellTable, keys: set[str]) -> np.ndarray:
    """Say which cells have one of these classes, alone or as part of a derived class."""
    matches = [class_key(each.name) in keys or bool(part_keys(each.name) & keys) for each in cells.classes]
    return np.array(matches, bool)[cells.class_index]


def with_calls(cells: CellTable, markers: Markers, overruled: np.ndarray | bool = False) -> CellTable:
    """Give each cell a positive call for each stain. Where there is none yet, or it is overruled, its class decides."""
    calls = {}
    for stain, keys in markers.items():
        made = cells.measurement(positive(stain))
        calls[positive(stain)] = np.where(np.isnan(made) | overruled, carriers(cells, keys), made).astype(np.int8)
    return replace(cells, measurements=cells.measurements | calls)


def named(cells: CellTable, markers: Markers, name: str) -> np.ndarray | None:
    """Say which cells a class, or a stain with a plus sign, stands for. None means that the name is neither."""
    key = class_key(name)
    if any(key == class_key(each.name) or key in part_keys(each.name) for each in cells.classes):
        return carriers(cells, {key})
    stain = next((stain for stain in markers if key in (class_key(stain), f"{class_key(stain)}+")), None)
    return None if stain is None else cells.measurements[positive(stain)] > 0
