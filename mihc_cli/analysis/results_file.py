"""Reads the GeoJSON that `annotate` writes, a block of lines at a time and straight into columns.

A file that another program has saved again, or with an opening brace in a name, is read the slow, general way.
"""

from collections.abc import Iterator
from pathlib import Path
from string import ascii_letters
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

BLOCK_BYTES = 8 << 20
LONGEST_HEADER = 61 << 20
HEAD = b'"type":"Feature","id":"'
PROPERTIES = b'"objectType":"detection","classification":'
AFTER_CLASS = b',"measurements":'
PIECES = 5  # opening braces in a feature: its own, and its geometry's, properties', class's and measurements'
COMMAS_TO_LINES = bytes.maketrans(b",", b"\n")
NOT_NUMBERS = ascii_letters.encode() + b'":[]}'


class _Block(NamedTuple):
    offsets: np.ndarray
    heads: list[bytes]
    geometries: list[bytes]
    classes: list[bytes]
    measurements: list[bytes]


def read_cell_table(path: Path) -> CellTable:
    try:
        return CellTable.joined([CellTable.of(path, []), *(_table(path, block) for block in _blocks(path))])
    except (ValueError, LookupError, shapely.errors.ShapelyError):
        objects = read_objects(path)
        return CellTable.of(
            path, [each for each in objects if each.kind in ("detection", "cell") and each.geometry.area]
        )
    finally:
        pa.default_memory_pool().release_unused()  # or Arrow keeps it, and numpy cannot use it


def outlined_chunks(table: CellTable, size: int = 20_000) -> Iterator[Cells]:
    for start in range(0, len(table), size):
        yield table.outlined(np.arange(start, min(start + size, len(table))))


def _blocks(path: Path) -> Iterator[_Block]:
    """Raise ValueError unless the file is whole, with one of our features on each line."""
    with path.open("rb") as file:
        if not file.readline(LONGEST_HEADER).rstrip().endswith(b'"features":['):
            raise ValueError("the features do not begin on the second line")
        is_last = False
        while not is_last:
            start, text = file.tell(), file.read(BLOCK_BYTES) + file.readline()
            if is_last := not file.peek(1):
                text, _, ending = text.rstrip().rpartition(b"\n")
                if ending != b"]}":
                    raise ValueError("the file does not end as ours do")
            if text:
                starts = np.flatnonzero(np.frombuffer(text, np.uint8)[:-1] == ord("\n")) + 1
                pieces = text.split(b"{")[1:]
                heads, geometries, properties, *rest = (pieces[n::PIECES] for n in range(PIECES))
                if len(pieces) != PIECES * (len(starts) + 1) or set(properties) != {PROPERTIES}:
                    raise ValueError("a line is not one of our features")
                yield _Block(start + np.append(0, starts), heads, geometries, *rest)


def _table(path: Path, block: _Block) -> CellTable:
    places = {text: place for place, text in enumerate(dict.fromkeys(block.classes))}
    lines = b"\n".join([b"{" + each.rstrip(b",\r\n")[:-2] for each in block.measurements])
    measured = pyarrow.json.read_json(pa.BufferReader(lines))
    ids = [head[len(HEAD) : head.index(b'"', len(HEAD))] if head.startswith(HEAD) else b"" for head in block.heads]
    return CellTable(
        path,
        tuple(map(_class, places)),
        np.array([places[text] for text in block.classes]),
        _centroids(block.geometries),
        np.array(ids, "S36"),
        block.offsets.astype(object),
        np.zeros(len(ids), bool),
        {name: measured[name].to_numpy().astype(np.float32) for name in measured.column_names},
    )


def _class(text: bytes) -> CellClass:
    stored = orjson.loads(b"{" + text.removesuffix(AFTER_CLASS))
    return cell_class(": ".join(stored.get("names") or [stored["name"]]), tuple(stored["color"]))


def _centroids(geometries: list[bytes]) -> np.ndarray:
    """Use the shoelace formula on all outlines at once. The rare ones with several rings are left to shapely."""
    # With all but numbers and commas gone, an empty line is left before each outline.
    column = pyarrow.csv.read_csv(
        pa.BufferReader(b"".join(geometries).translate(COMMAS_TO_LINES, NOT_NUMBERS)),
        pyarrow.csv.ReadOptions(column_names=["number"]),
        pyarrow.csv.ParseOptions(quote_char=False, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(column_types={"number": pa.float64()}, null_values=[""]),
    )["number"].to_numpy()
    is_gap = np.isnan(column)
    numbers, first = column[~is_gap], (np.flatnonzero(is_gap) - np.arange(len(geometries))) // 2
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
        outline = shapely.from_geojson(b"{" + geometries[row].rpartition(b",")[0])
        centroids[row] = shapely.get_coordinates(outline.centroid)[0]
    return centroids
