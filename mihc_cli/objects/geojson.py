"""QuPath's GeoJSON. We write one feature a line, so that a file of a million cells can be streamed."""

import gzip
import json
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import shapely
from shapely.geometry import mapping

from mihc_cli.errors import TOO_DEEP, MihcError
from mihc_cli.files import decoded, replacing, require_size
from mihc_cli.objects.cells import Cells
from mihc_cli.objects.features import DRAWN_KINDS, finite, is_childless_detection, parse_objects, repaired
from mihc_cli.objects.path_object import PathObject, class_parts

DECIMALS = 2  # QuPath rounds to 0.01 px on import, and refuses a file if that makes an outline cross itself
GRID = 10.0**-DECIMALS
DEFAULT_COLOR = (128, 128, 128)  # QuPath also refuses a class with no colour
FEATURE_SEPARATOR = b",\n"
LARGEST_FILE = 2_000_000_000  # bytes
TOO_LARGE = "Export only the annotations from QuPath."
_NO_FEATURE = {"geometry": None}


def read_objects(path: Path) -> list[PathObject]:
    """Read a FeatureCollection, a list of features, one feature or a whole hierarchy, gzipped or not."""
    return _read(path, lambda text: parse_objects(_loaded(text)))


def drawn_objects(path: Path) -> list[PathObject]:
    """Read only the annotations and TMA cores."""
    return _read(path, parse_drawn)


def _read(path: Path, parse: Callable[[str], list[PathObject]]) -> list[PathObject]:
    try:
        return parse(decoded(_unpacked(path)))
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise MihcError(f"{path} is not readable GeoJSON ({error}). Export it from QuPath again.") from error


def _unpacked(path: Path) -> bytes:
    require_size(path, LARGEST_FILE, TOO_LARGE)
    with path.open("rb") as file:
        if not file.peek().startswith(b"\x1f\x8b"):
            return file.read()
        with gzip.open(file) as content:
            while content.read(1 << 20):  # gzip states no size that can be relied on, so count before keeping any
                require_size(path, LARGEST_FILE, TOO_LARGE, content.tell())
            content.seek(0)
            return content.read()


def _loaded(text: str, hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    try:
        return json.loads(text, object_hook=hook)  # orjson would refuse the bare NaN that QuPath writes
    except RecursionError:
        raise ValueError(TOO_DEEP) from None


def parse_drawn(text: str) -> list[PathObject]:
    """Each detection is dropped as soon as it is decoded, since an export may hold a million beside the dots."""
    document = _loaded(text, lambda item: _NO_FEATURE if is_childless_detection(item) else item)
    return [each for each in parse_objects(document) if each.kind in DRAWN_KINDS]


def write_objects(path: Path, objects: Iterable[PathObject], header: Mapping[str, Any] | None = None) -> None:
    write_encoded(path, (orjson.dumps(_feature(each), option=orjson.OPT_SERIALIZE_NUMPY) for each in objects), header)


def _feature(path_object: PathObject) -> dict[str, Any]:
    properties = {
        "objectType": path_object.kind,
        "name": path_object.name,
        "classification": path_object.class_name and _classification(path_object.class_name, path_object.class_color),
        "parentId": path_object.parent_id,
        "isLocked": path_object.locked,
        "isMissing": path_object.missing,
        "metadata": path_object.metadata,
        "measurements": finite(path_object.measurements),
    }
    return {
        "type": "Feature",
        **({"id": path_object.id} if path_object.id else {}),
        "geometry": mapping(_rounded(np.array([path_object.geometry]))[0]),
        "properties": {key: value for key, value in properties.items() if value},
    }


def _classification(name: str, color: tuple[int, int, int] | None) -> dict[str, Any]:
    parts = class_parts(name)
    return {**({"names": parts} if len(parts) > 1 else {"name": "".join(parts)}), "color": color or DEFAULT_COLOR}


def _rounded(geometries: np.ndarray) -> np.ndarray:
    """Round to QuPath's grid, and mend the few outlines that this breaks."""
    rounded = shapely.transform(geometries, lambda xy: xy.round(DECIMALS))
    for row in np.flatnonzero(~shapely.is_valid(rounded)):
        mended = shapely.set_precision(repaired(rounded[row]), GRID)
        x, y = shapely.get_coordinates(rounded[row])[0]
        rounded[row] = (
            shapely.box(x, y, round(x + GRID, DECIMALS), round(y + GRID, DECIMALS)) if mended.is_empty else mended
        )
    return rounded


def write_cells(path: Path, chunks: Iterable[Cells], header: Mapping[str, Any] | None = None) -> dict[str, int]:
    """Stream cells into a file that appears only when whole. Return the count of each class."""
    counts: Counter[str] = Counter()

    def encoded() -> Iterator[bytes]:
        for cells in chunks:
            counts.update(cells.counts())
            yield encode_cells(cells)

    write_encoded(path, encoded(), header)
    return dict(counts)


def encode_cells(cells: Cells, ids: Sequence[str] | None = None) -> bytes:
    """Return one detection feature for each cell, as a block for `write_encoded`."""
    outlines = _rounded(cells.outlines)
    vertices = shapely.get_coordinates(outlines)
    ends = np.cumsum(shapely.get_num_coordinates(outlines)).tolist()
    is_one_ring = (shapely.get_type_id(outlines) == shapely.GeometryType.POLYGON) & (
        shapely.get_num_interior_rings(outlines) == 0
    )
    classes = [orjson.Fragment(orjson.dumps(_classification(each.name, each.color))) for each in cells.classes]
    names = list(cells.measurements)
    table = np.array(list(cells.measurements.values()), np.float64).reshape(len(names), len(cells)).T.round(4)
    rows = zip(
        is_one_ring.tolist(),
        cells.class_index.tolist(),
        table.tolist(),
        np.isfinite(table).all(axis=1).ravel().tolist(),
        strict=True,
    )
    features = []
    for row, (one_ring, class_index, values, all_finite) in enumerate(rows):
        feature: dict[str, Any] = {"type": "Feature", "id": ids[row]} if ids else {"type": "Feature"}
        ring = vertices[ends[row - 1] if row else 0 : ends[row]]
        if one_ring:
            feature["geometry"] = {"type": "Polygon", "coordinates": [ring]}
        else:
            feature["geometry"] = orjson.Fragment(shapely.to_geojson(outlines[row]))
        measurements = dict(zip(names, values, strict=True))
        feature["properties"] = {
            "objectType": "detection",
            "classification": classes[class_index],
            "measurements": measurements if all_finite else finite(measurements),
        }
        features.append(orjson.dumps(feature, option=orjson.OPT_SERIALIZE_NUMPY))
    return FEATURE_SEPARATOR.join(features)


def write_encoded(path: Path, blocks: Iterable[bytes], header: Mapping[str, Any] | None = None) -> None:
    """Join blocks of features into a FeatureCollection. `header` becomes its member `mihc`, on the first line."""
    opening = orjson.dumps({"type": "FeatureCollection", **({"mihc": header} if header else {}), "features": []})
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.write(opening.removesuffix(b"]}"))
        separator = b"\n"
        for block in filter(None, blocks):
            file.write(separator)
            file.write(block)
            separator = FEATURE_SEPARATOR
        file.write(b"\n]}\n")


def read_header(path: Path) -> dict[str, Any]:
    """Return the `header` of a file from `write_encoded`."""
    with path.open("rb") as file:
        return orjson.loads(file.readline() + b"]}")["mihc"]


def read_encoded(path: Path) -> Iterator[bytes]:
    """Yield each feature of a file from `write_encoded`."""
    with path.open("rb") as file:
        file.readline()
        yield from (line.rstrip(b",\r\n") for line in file if line.startswith(b"{"))
