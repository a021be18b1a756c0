"""What has become of our cells in an image: which are still there, with what class, and which were deleted."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mihc_cli.objects.path_object import PathObject
from mihc_cli.qupath import qpdata
from mihc_cli.qupath.java_stream import JavaObject, JavaStream
from mihc_cli.qupath.store import ID_TAGS, RECEIVED_KEY, class_checksum

TAG = f"-{ID_TAGS['cells']}-".encode()
CHECKSUM_AND_TAG = 8 + len(TAG)
LEDGER_KEY = f"mihc.placed.{ID_TAGS['cells']}"
LEDGER_VERSION = 1
# A detection with no name, colour, metadata or children: its id, then its references to `locked` and to its class.
PLAIN_DETECTION = re.compile(
    rb"sq.{4}ppsq.{4}q.{4}uq.{4}\0\0\0\x01q.{4}uq.{4}\0\0\0\x01t\0\x24(.{36})"
    rb"(?>.*?w\x04\0\0\0\0(?=[qs]))(q.{4}(?:q.{4}|p))",
    re.DOTALL,
)


@dataclass(frozen=True)
class State:
    """`edited` cells are those that a rerun keeps: reclassified, locked, named and so on."""

    class_name: str | None
    class_color: tuple[int, int, int] | None
    reclassified: bool
    edited: bool


class PlacedCells:
    """Reads a saved image once, without Java. `ids`, `numbers` and `state_index` have a row for each of our cells.

    `deleted` holds the x, y and area in pixels of each cell that the user removed.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        data = path.read_bytes()
        with qpdata.reading(path):
            self._stream = JavaStream(data, unwanted=qpdata.DETECTION_CLASSES)
            contents = iter(self._stream)
            root = qpdata.root_object(contents)
            self.annotations = list(qpdata.annotations_below(root, None))
            self.received = set(qpdata.metadata_of(root).get(RECEIVED_KEY, "").split())
            properties = next(contents)
            self._states: dict[State, int] = {}
            self._ids: list[bytes] = []
            self._state_index: list[int] = []
            self._sources: list[JavaObject | int] = []  # an object, or the handle of one that is not yet parsed
            for stored in _detections_below(root):
                self._add_parsed(stored)
            self._add_skipped(data)
            self.states = list(self._states)
            self.ids = np.array(self._ids, "S36")
            self.numbers = run_and_serial(self.ids)
            self.state_index = np.array(self._state_index, int)
            del self._ids, self._state_index  # as lists, they take 90 bytes a cell
            self.deleted = self._deleted(properties.written_objects if isinstance(properties, JavaObject) else [])

    def cell(self, row: int) -> PathObject:
        source = self._sources[row]
        with qpdata.reading(self._path):
            return qpdata.path_object(
                self._stream.referenced(source) if isinstance(source, int) else source, "detection", None
            )

    def runs(self) -> set[str]:
        """Return the runs that have been imported, by mihc or by hand."""
        return self.received | {f"{run:08x}" for run in np.unique(self.numbers >> np.uint64(32))}

    def _add_parsed(self, stored: JavaObject) -> None:
        identifier = qpdata.metadata_of(stored).get(qpdata.ID_KEY, "").encode()
        if TAG not in identifier:
            return
        cell = qpdata.path_object(stored, "detection", None)
        reclassified = class_checksum(cell.class_name or "") != identifier[:8].decode()
        is_coloured, has_children = stored.written[1] is not None, any(_children(stored))
        edited = bool(reclassified or cell.locked or cell.name or cell.metadata or is_coloured or has_children)
        state = State(cell.class_name, cell.class_color, reclassified, edited)
        self._ids.append(identifier)
        self._state_index.append(self._states.setdefault(state, len(self._states)))
        self._sources.append(stored)

    def _add_skipped(self, data: bytes) -> None:
        """Plain cells with the same checksum and references are in the same state, so only the first is parsed."""
        known: dict[bytes, int] = {}
        for row in self._stream.skipped():
            end = row.position + row.objects * row.size
            if data.find(TAG, row.position, end) < 0:
                continue
            plain = PLAIN_DETECTION.match(data, row.position, row.position + row.size)
            handles = range(row.handle, row.handle + row.objects * row.handles, row.handles)
            if not plain:
                for handle in handles:
                    self._add_parsed(self._stream.referenced(handle))
                continue
            (id_start, id_end), (state_start, state_end) = plain.span(1), plain.span(2)
            for handle, shift in zip(handles, range(0, end - row.position, row.size), strict=True):
                identifier = data[id_start + shift : id_end + shift]
                key = identifier[:CHECKSUM_AND_TAG] + data[state_start + shift : state_end + shift]
                if key in known:
                    self._ids.append(identifier)
                    self._state_index.append(known[key])
                    self._sources.append(handle)
                elif TAG in identifier:
                    self._add_parsed(self._stream.referenced(handle))
                    known[key] = self._state_index[-1]

    def _deleted(self, properties: list[Any]) -> np.ndarray:
        """Read what `Ledger.groovy` records."""
        ledger = dict(zip(properties[::2], properties[1::2], strict=True)).get(LEDGER_KEY, np.array([LEDGER_VERSION]))
        if ledger[0] != LEDGER_VERSION:
            raise ValueError("a newer mihc annotated it")
        if not len(self.ids):  # deleting every cell asks for a fresh start
            return np.empty((0, 3))
        rows = ledger[1:].astype(">u8").reshape(-1, 3)
        missing = of_runs(rows[:, 0], self.received) & ~np.isin(rows[:, 0], self.numbers)
        return rows[missing].view(">f4")[:, [2, 3, 5]].astype(float)


def run_and_serial(ids: np.ndarray) -> np.ndarray:
    """Return the last 16 hexadecimal digits of each id as one number, whose upper half is the run."""
    digits = np.delete(ids.view(np.uint8).reshape(-1, 36)[:, 19:], 4, axis=1)
    return np.frombuffer(bytes.fromhex(digits.tobytes().decode()), ">u8").astype(np.uint64)


def of_runs(numbers: np.ndarray, runs: set[str]) -> np.ndarray:
    """Say which values of `run_and_serial` belong to these runs. Drafts, whose ids are longer, are no runs of cells."""
    return np.isin(numbers >> np.uint64(32), np.array([int(run, 16) for run in runs if len(run) == 8], np.uint64))


def _children(parent: JavaObject) -> Iterator[JavaObject]:
    return (child for child in parent.written if qpdata.is_a(child, f"{qpdata.PACKAGE}PathObject"))


def _detections_below(parent: JavaObject) -> Iterator[JavaObject]:
    for child in _children(parent):
        if child.java_class.name in qpdata.DETECTION_CLASSES:
            yield child
        yield from _detections_below(child)
