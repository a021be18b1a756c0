"""Which markers each cell is positive for, and the derived classes that say so."""

from dataclasses import replace
from itertools import compress

import numpy as np

from mihc_cli.networks.model import SharedInfo
from mihc_cli.objects.cells import CellClass, Cells, positive
from mihc_cli.objects.labels import class_key
from mihc_cli.objects.path_object import class_parts
from mihc_cli.stains.optics import tints
from mihc_cli.stains.panel import Panel
from mihc_cli.stains.separability import unclear_mixtures

LEAST_DENSITY = 0.1  # of a second stain, summed over R, G and B. It is the same on every slide.
LEAST_SHARE = 0.03  # of all the stain in that part of the cell
SAME_TINT = 0.03  # on the plane of hues, where hematoxylin is about 0.26 from grey
COUNTERSTAIN_VIVIDNESS = (0.4, 1.3)


class MarkerCaller:
    """A cell is positive for its class's stain, and for at most one more."""

    def __init__(self, info: SharedInfo) -> None:
        self.names = [positive(stain.name) for stain in info.panel.stains]
        self.strengths = info.panel.densities()[:-1].sum(axis=1)
        self.carried = carried_stains(info)
        self.partners = (self.carried @ clear_pairs(info.panel)) & (self.carried.sum(axis=1, keepdims=True) == 1)
        self.counterstain = tints(info.panel.densities()[-1])
        is_distinct = self._off_counterstain(info.panel.densities()[:-1]) > 2 * SAME_TINT
        self.shows_colour = self.carried @ is_distinct

    def checked(self, class_index: np.ndarray, colours: np.ndarray) -> np.ndarray:
        """Make `Unstained`, the last class, of cells whose quarters (cells, 4, 3) all have the counterstain's hue.

        The network can take a very dark nucleus for a stain.
        """
        is_plain = (self._off_counterstain(colours) < SAME_TINT).all(axis=1)
        return np.where(is_plain & self.shows_colour[class_index], len(self.carried) - 1, class_index)

    def _off_counterstain(self, density: np.ndarray) -> np.ndarray:
        tint, plain = tints(density), self.counterstain
        vividness = (tint @ plain / max(plain @ plain, 1e-6)).clip(*COUNTERSTAIN_VIVIDNESS)
        return np.linalg.norm(tint - vividness[..., None] * plain, axis=-1)

    def all_round(self, quarters: np.ndarray) -> np.ndarray:
        """Turn mean concentrations (cells, 4, dyes) into evidence for `calls`, where the network gives none."""
        density = quarters[..., :-1] * self.strengths
        # A neighbour's stain reaches only the one or two quarters that face it.
        enough = np.where(density >= LEAST_SHARE * density.sum(axis=2, keepdims=True), density, 0)
        return np.sort(enough, axis=1)[:, 1] - LEAST_DENSITY

    def calls(self, class_index: np.ndarray, evidence: np.ndarray) -> dict[str, np.ndarray]:
        """Return 0 or 1 for each stain and cell. `evidence` (cells, stains) is negative where a stain is absent."""
        evidence = np.where(self.partners[class_index], evidence, -1)
        is_second = (evidence >= 0) & (evidence == evidence.max(axis=1, keepdims=True))
        return dict(zip(self.names, (self.carried[class_index] | is_second).T.astype(np.float32), strict=True))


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
