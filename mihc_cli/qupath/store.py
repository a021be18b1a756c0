"""The results kept in an entry's folder under `mihc/results/`, which `qupath_scripts/mihc` merges into QuPath.

Each file holds all current results of its kind, and lists the runs that made them. An image's root object lists the
runs that it has received, so what is waiting follows from the two, whoever saved the image last.
"""

import secrets
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import orjson
import shapely
from shapely.geometry.base import BaseGeometry

from mihc_cli.errors import MihcError
from mihc_cli.objects import geojson
from mihc_cli.objects.cells import Cells
from mihc_cli.objects.path_object import PathObject, class_parts
from mihc_cli.qupath import qpdata
from mihc_cli.qupath.project import Entry

ResultKind = Literal["cells", "stains"]
VERSION = 1
# Our detections are known by their id, `<CRC-32 of the class>-<tag>-<run><serial>`. It survives export and import,
# shows when the class was changed, and costs no memory. The 8 makes it a version of UUID that QuPath never draws.
ID_TAGS = {"cells": "6d69-8681", "stains": "6d69-8682"}
RECEIVED_KEY = "mihc.received"
BATCH = 20_000


def results_path(entry: Entry, kind: ResultKind = "cells") -> Path:
    return entry.results_folder / f"{kind}.geojson"


def drafts_path(entry: Entry) -> Path:
    return entry.results_folder / "drafts.geojson"


def carried_path(entry: Entry) -> Path:
    return entry.results_folder / "carried.geojson"


def _header(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {"runs": []}
    try:
        header = geojson.read_header(path)
    except (ValueError, LookupError) as error:
        raise MihcError(f"{path} is damaged. Delete it and annotate again.") from error
    if header["version"] != VERSION:
        raise MihcError(f"{path} was written by another version of mihc. Update mihc.")
    return header


def runs_in(path: Path) -> list[dict[str, Any]]:
    """Return the runs listed in any file of results. One from a folder may list none."""
    try:
        geojson.read_header(path)
    except (ValueError, LookupError):
        return []
    return _header(path)["runs"]


def stored_runs(entry: Entry, kind: ResultKind = "cells") -> list[dict[str, Any]]:
    """Return the `id`, `area` (hex WKB; None for the whole image) and `provenance` of each run, oldest first."""
    return _header(results_path(entry, kind))["runs"]


def class_checksum(name: str) -> str:
    return f"{zlib.crc32(': '.join(class_parts(name)).encode()):08x}"


def store_cells(
    entry: Entry, chunks: Iterable[Cells], kind: ResultKind, area: BaseGeometry | None, provenance: dict[str, str]
) -> dict[str, int]:
    """Replace the stored results whose centroid is in `area`, and return the count of each class of the new ones."""
    path = results_path(entry, kind)
    run = f"{0x80000000 | secrets.randbits(30):08x}"
    earlier = [] if area is None else stored_runs(entry, kind)
    runs = [*earlier, {"id": run, "area": None if area is None else area.wkb_hex, "provenance": provenance}]
    counts: Counter[str] = Counter()

    def blocks() -> Iterator[bytes]:
        if earlier:
            yield from _features_outside(path, area)
        middle = f"{ID_TAGS[kind]}-{run[:4]}-{run[4:]}"
        for cells in chunks:
            starts = [f"{class_checksum(each.name)}-{middle}" for each in cells.classes]
            numbered = enumerate(cells.class_index.tolist(), counts.total())
            yield geojson.encode_cells(cells, [f"{starts[index]}{serial:08x}" for serial, index in numbered])
            counts.update(cells.counts())

    for left_by_a_kill in path.parent.glob(f".*.{path.name}"):
        left_by_a_kill.unlink()
    geojson.write_encoded(path, blocks(), {"version": VERSION, "tag": ID_TAGS[kind], "runs": runs})
    return dict(counts)


def _features_outside(path: Path, area: BaseGeometry) -> Iterator[bytes]:
    shapely.prepare(area)
    left, top, right, bottom = area.bounds
    features = geojson.read_encoded(path)
    while batch := list(islice(features, BATCH)):
        # Building polygons is the slow part, so it is done only for those whose bounds meet the area's.
        near = []
        for row, feature in enumerate(batch):
            geometry = orjson.loads(feature)["geometry"]
            if geometry["type"] == "Polygon":
                xs, ys = zip(*geometry["coordinates"][0], strict=True)
                if max(xs) < left or min(xs) > right or max(ys) < top or min(ys) > bottom:
                    continue
            near.append(row)
        centroids = shapely.centroid(shapely.from_geojson([batch[row] for row in near]))
        replaced = set(np.array(near)[shapely.intersects(area, centroids)].tolist())
        yield geojson.FEATURE_SEPARATOR.join(feature for row, feature in enumerate(batch) if row not in replaced)


def stored_drafts(entry: Entry) -> list[PathObject]:
    return geojson.read_objects(drafts_path(entry)) if _header(drafts_path(entry))["runs"] else []


def store_drafts(entry: Entry, objects: list[PathObject]) -> None:
    """Add to the stored drafts. Each region counts as a run, so that one the user deletes is not sent again."""
    drafts = stored_drafts(entry) + objects
    runs = [{"id": each.id} for each in drafts if each.geometry.area]
    geojson.write_objects(drafts_path(entry), drafts, {"version": VERSION, "runs": runs})


def is_waiting(entry: Entry) -> bool:
    """Say whether `mihc/` holds results that the image has not received."""
    paths = [drafts_path(entry), carried_path(entry), *(results_path(entry, kind) for kind in get_args(ResultKind))]
    runs = {run["id"] for path in paths for run in _header(path)["runs"]}
    return bool(runs and runs - received(entry))


def was_cleared(entry: Entry, kind: ResultKind) -> bool:
    """Say whether the user has deleted every detection of this kind, which asks for a fresh start."""
    if not received(entry) & {run["id"] for run in stored_runs(entry, kind)}:
        return False
    if entry.on_screen:
        return ID_TAGS[kind] not in entry.on_screen["tags"]
    return f"-{ID_TAGS[kind]}-".encode() not in entry.data_path.read_bytes()


def received(entry: Entry) -> set[str]:
    metadata = entry.on_screen["rootMetadata"] if entry.on_screen else qpdata.read_root_metadata(entry.data_path)
    return set(metadata.get(RECEIVED_KEY, "").split())
