"""The stored cells as the pathologist has left them in QuPath."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from scipy.spatial import KDTree

from mihc_cli.analysis.cell_table import CellTable, cell_class
from mihc_cli.analysis.markers import Markers, carriers, with_calls
from mihc_cli.objects.cells import UNSTAINED
from mihc_cli.objects.labels import class_key
from mihc_cli.qupath.placed import PlacedCells, of_runs, run_and_serial

UNSTAINED_CLASSES = {class_key(UNSTAINED), class_key("Negative")}


@dataclass(frozen=True)
class Corrections:
    reclassified: int = 0
    deleted: int = 0


def with_corrections(stored: CellTable, placed: PlacedCells, markers: Markers) -> tuple[CellTable, Corrections]:
    """Imported cells are matched by id. Those still waiting give way to corrections in their place, as on import."""
    numbers = run_and_serial(stored.ids)
    places = pc.index_in(pa.array(numbers), pa.array(placed.numbers)).fill_null(-1).to_numpy()
    is_placed = places >= 0
    waiting = ~of_runs(numbers, placed.runs())
    reclassified, edited = (
        np.array([getattr(state, name) for state in placed.states], bool)[placed.state_index]
        for name in ("reclassified", "edited")
    )

    # An edited cell outlives a rerun, and so is in QuPath but no longer in the store.
    is_earlier = edited | (not waiting.any())
    is_earlier[places[is_placed]] = False
    earlier = CellTable.of(stored.path, [placed.cell(row) for row in np.flatnonzero(is_earlier).tolist()])
    earlier = replace(earlier, corrected=reclassified[is_earlier])

    corrected = np.append(reclassified, False)[places]
    class_index = stored.class_index.copy()
    class_index[corrected] = len(stored.classes) + placed.state_index[places[corrected]]
    classes = (*stored.classes, *(cell_class(state.class_name, state.class_color) for state in placed.states))
    current = replace(stored, classes=classes, class_index=class_index, corrected=corrected).led_by(stored.classes)

    taken = np.vstack([placed.deleted, np.column_stack([earlier.xy, shapely.area(earlier.outlines)])])
    cells = current.where(is_placed | (waiting & ~_nearest_to(taken, stored, waiting)))
    cells = CellTable.joined([cells, earlier]) if len(earlier) else cells
    # A class of the user's own, such as Mitosis, says nothing about stains, so the model's calls stand.
    speaks_of_stains = carriers(cells, UNSTAINED_CLASSES.union(*markers.values()))
    cells = with_calls(cells, markers, overruled=cells.corrected & speaks_of_stains)

    # Cells imported by hand are in no ledger.
    unlisted = ~is_placed & ~waiting & ~of_runs(numbers, placed.received)
    return cells, Corrections(int(reclassified.sum()), len(placed.deleted) + int(unlisted.sum()))


def _nearest_to(footprints: np.ndarray, cells: CellTable, among: np.ndarray) -> np.ndarray:
    """Mark the cell nearest to each footprint (x, y, area), if its centroid is within that."""
    marked, rows = np.zeros(len(cells), bool), np.flatnonzero(among)
    if len(rows) and len(footprints):
        distances, nearest = KDTree(cells.xy[rows]).query(footprints[:, :2])
        marked[rows[nearest[distances <= np.sqrt(footprints[:, 2] / np.pi)]]] = True
    return marked
