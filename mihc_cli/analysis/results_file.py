"""Reads the GeoJSON that `annotate` writes, a block of lines at a time and straight into columns.

A file that another program has saved again is read the slow, general way.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import shapely

from mihc_cli.analysis.cell_table import CellTable, cell_class
from mihc_cli.objects.cells import CellClass, Cells
from mihc_cli.objects.geojson import read_objects

BLOCK_BYTES = 4 << 20
LONGEST_HEADER = 64 << 20
FEATURE = re.compile(
    rb'\{"type":"Feature",(?:"id":"([^"]*+)",)?"geometry":\{"type":"(?:Multi)?Polygon","coordinates":([^}]*+)\},'
    rb'"properties":\{"objectType":"detection","classification":(\{.*?"color":\[[\d,]*+\]\}),'
    rb'"measurements":(\{.*\})\}\},?\r?\n'
)
COMMAS_TO_LINES = bytes.maketrans(b",", b"\n")


class _Block(NamedTuple):
    offsets: np.ndarray
    ids: tuple[bytes, ...]
    coordinates: tuple[bytes, ...]
    classes: tuple[bytes, ...]
    measurements: tuple[bytes, ...]


def read_cell_table(path: Path) -> CellTable:
    try:
        return CellTable.joined([CellTable.of(path, []), *(_table(path, block) for block in _blocks(path))])
    except (ValueError, LookupError, shapely.errors.ShapelyError):
        objects = read_objects(path)
        return CellTable.of(
            path, [each for each in objects if each.kind in ("detection", "cell") and each.geometry.area]
        )


def outlined_chunks(table: CellTable, size: int = 20_000) -> Iterator[Cells]:
    for start in range(0, len(table), size):
        yield table.outlined(np.arange(start, min(start + size, len(table))))


def _blocks(path: Path) -> Iterator[_Block]:
    """Raise ValueError unless the file is whole, with one of our features on each line."""
    with path.open("rb") as file:
        if not file.readline(LONGEST_HEADER).rstrip().endswith(b'"features":['):
            raise ValueError("the features do not begin on the second line")
        while True:
            start, text = file.tell(), file.read(BLOCK_BYTES) + file.readline()
            ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1
            features = FEATURE.findall(text)
            if features:
                yield _Block(start + np.append(0, ends)[: len(features)], *zip(*features, strict=True))
            if not text or len(features) != len(ends):
                rest = text[ends[len(features) - 1] if features else 0 :] + file.read(BLOCK_BYTES)
                if rest.strip() != b"]}":
                    raise ValueError("a line is not one of our features")
                return


def _table(path: Path, block: _Block) -> CellTable:
    places = {text: place for place, text in enumerate(dict.fromkeys(block.classes))}
    lines = b"\n".join(block.measurements)
    measured = pyarrow.json.read_json(
        pa.BufferReader(lines), pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines) + 1)
    )
    return CellTable(
        path,
        tuple(map(_class, places)),
        np.array([places[text] for text in block.classes]),
        _centroids(block.coordinates),
        np.array(block.ids, "S36"),
        block.offsets.astype(object),
        np.zeros(len(block.ids), bool),
        {name: measured[name].to_numpy().astype(np.float32) for name in measured.column_names},
    )


def _class(text: bytes) -> CellClass:
    stored = orjson.loads(text)
    return cell_class(": ".join(stored.get("names") or [stored["name"]]), tuple(stored["color"]))


def _centroids(coordinates: tuple[bytes, ...]) -> np.ndarray:
    """Use the shoelace formula on all outlines at once. The rare ones with several rings are left to shapely."""
    text = b",".join(coordinates)
    numbers = pyarrow.csv.read_csv(
        pa.BufferReader(text.translate(COMMAS_TO_LINES, b"[]")),
        pyarrow.csv.ReadOptions(use_threads=False, column_names=["number"]),
        pyarrow.csv.ParseOptions(quote_char=False),
        pyarrow.csv.ConvertOptions(column_types={"number": pa.float64()}, null_values=[]),
    )["number"].to_numpy()
    commas = np.flatnonzero(np.frombuffer(text, np.uint8) == ord(","))
    starts = np.cumsum([0, *(len(each) + 1 for each in coordinates[:-1])])
    first = np.searchsorted(commas, starts) // 2
    counts = np.diff(first, append=len(numbers) // 2)
    origins = numbers.reshape(-1, 2)[first]
    # Each ring begins and ends at its own origin, so the step from one ring to the next adds nothing.
    x, y = (np.append(numbers[axis::2] - np.repeat(origins[:, axis], counts), 0) for axis in (0, 1))
    cross = x[:-1] * y[1:] - x[1:] * y[:-1]
    moments = np.column_stack([np.add.reduceat((axis[:-1] + axis[1:]) * cross, first) for axis in (x, y)])
    twice_area = np.add.reduceat(cross, first)
    last = first + counts - 1
    is_one_ring = (x[last] == 0) & (y[last] == 0) & (twice_area != 0)
    centroids = origins + moments / np.where(is_one_ring, 3 * twice_area, 1)[:, None]
    for row in np.flatnonzero(~is_one_ring):
        kind = b"MultiPolygon" if coordinates[row].startswith(b"[[[[") else b"Polygon"
        outline = shapely.from_geojson(b'{"type":"%s","coordinates":%s}' % (kind, coordinates[row]))
        centroids[row] = shapely.get_coordinates(outline.centroid)[0]
    return centroids
