"""Which markers each cell is positive for, and the derived classes that say so."""

from dataclasses import replace
from itertools import compress

import numpy as np

from mihc_cli.networks.model import SharedInfo
from mihc_cli.objects.cells import CellClass, Cells, positive
from mihc_cli.objects.labels import class_key
from mihc_cli.objects.path_object import class_parts
from mihc_cli.stains.panel import Panel
from mihc_cli.stains.separability import unclear_mixtures


def clear_pairs(panel: Panel) -> np.ndarray:
    """Return (stains, stains), true for two stains whose colours can show that one cell has both."""
    names = [stain.name for stain in panel.stains]
    clear = ~np.eye(len(names), dtype=bool)
    for mixture in unclear_mixtures(panel):
        first, second = names.index(mixture.first), names.index(mixture.second)
        clear[first, second] = clear[second, first] = False
    return clear


def with_derived_classes(cells: Cells, info: SharedInfo) -> Cells:
    """Class each cell that is positive for several stains as all of them, in the panel's order.

    A stain goes by the name of the cell's own class, else by that of its only class, else by its own.
    """
    stains = info.panel.stains
    stain_of = {entry.name: entry.stain for entry in info.classes}
    calls = np.column_stack([cells.measurements[positive(stain.name)] > 0 for stain in stains])
    rows = np.flatnonzero(calls.sum(axis=1) > 1)
    kinds, kind_of_row = np.unique(np.column_stack([cells.class_index, calls])[rows], axis=0, return_inverse=True)
    classes = {class_key(each.name): each for each in cells.classes}
    indices = []
    for index, *carried in kinds.tolist():
        own, names = cells.classes[index].name, []
        if len(class_parts(own)) == 1 or sum(carried) != carried_stains(info)[list(stain_of).index(own)].sum():
            for stain in compress(stains, carried):
                its = [name for name, its_stain in stain_of.items() if its_stain == stain.name]
                names.append(own if own in its else its[0] if len(its) == 1 else stain.name)
        name = ": ".join(names) or own
        color = np.mean([stain.rgb for stain in compress(stains, carried)], axis=0).astype(int).tolist()
        classes.setdefault(class_key(name), CellClass(name, tuple(color)))
        indices.append(list(classes).index(class_key(name)))
    class_index = cells.class_index.copy()
    class_index[rows] = np.array(indices, int)[kind_of_row.ravel()]
    return replace(cells, classes=tuple(classes.values()), class_index=class_index)


def carried_stains(info: SharedInfo) -> np.ndarray:
    """Return (classes, stains), true for a class's own stain and for those that it names, as `CD3: CD8` does."""
    names = [{class_key(name) for name in (stain.name, *stain.classes)} for stain in info.panel.stains]
    parts = [{class_key(part) for part in class_parts(entry.name)} for entry in info.classes]
    named = np.array([[bool(own & theirs) for theirs in names] for own in parts])
    stained = np.array([[entry.stain == stain.name for stain in info.panel.stains] for entry in info.classes])
    return np.where(named.sum(axis=1, keepdims=True) > 1, named, stained)
