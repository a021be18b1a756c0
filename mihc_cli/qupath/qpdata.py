"""Reads an image's `data.qpdata` without Java, and never writes it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mihc_cli.errors import MALFORMED, TOO_DEEP, MihcError
from mihc_cli.files import require_size
from mihc_cli.objects.features import finite, repaired
from mihc_cli.objects.geojson import GRID
from mihc_cli.objects.path_object import Kind, PathObject, unpack_color
from mihc_cli.qupath.java_stream import JavaObject, JavaStream

PACKAGE = "qupath.lib.objects."
ANNOTATION_KINDS: dict[str, Kind] = {
    f"{PACKAGE}PathAnnotationObject": "annotation",
    f"{PACKAGE}TMACoreObject": "tmaCore",
}
DETECTION_CLASSES = {f"{PACKAGE}PathDetectionObject", f"{PACKAGE}PathCellObject", f"{PACKAGE}PathTileObject"}
METADATA_CLASS = f"{PACKAGE}MetadataMap"
ID_KEY = "Object ID"
ENDING = b"t\x00\x03EOF"
HEAD_BYTES = 1 << 20
LARGEST_FILE = 8_000_000_000  # bytes
ELLIPSE_VERTICES = 100  # as in QuPath's export


def is_saved(path: Path) -> bool:
    """Say whether QuPath has ever saved this image. A save that was cut short raises."""
    backup = path.with_name(f"{path.name}.bkp")
    if not path.exists() and not backup.exists():
        return False
    if not _is_whole(path):
        fix = f"Copy {backup.name} over it" if _is_whole(backup) else "Restore it from a backup"
        raise MihcError(f"{path} is incomplete, as after an interrupted save. {fix}; mihc has not changed it.")
    require_size(path, LARGEST_FILE, "Delete some of its detections or measurements in QuPath.")
    return True


def _is_whole(path: Path) -> bool:
    if not path.exists():
        return False
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - len(ENDING)))
        return file.read() == ENDING


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (*MALFORMED, RecursionError, shapely.errors.ShapelyError) as error:
        cause = TOO_DEEP if isinstance(error, RecursionError) else " ".join(str(error).split())
        raise MihcError(f"{path} cannot be read ({cause}). Save the image in QuPath, or restore a backup.") from error


def read_image_type(path: Path) -> str | None:
    if not is_saved(path):
        return None
    with path.open("rb") as file, reading(path):
        _version, _server, _locale, image_type = islice(JavaStream(file.read(HEAD_BYTES)), 4)
    return image_type


def read_root_metadata(path: Path) -> dict[str, str]:
    if not is_saved(path):
        return {}
    with reading(path):
        return _as_dict(JavaStream(path.read_bytes(), unwanted=DETECTION_CLASSES).first(METADATA_CLASS))


def read_annotations(path: Path) -> list[PathObject]:
    if not is_saved(path):
        return []
    with reading(path):
        return list(annotations_below(root_object(JavaStream(path.read_bytes(), unwanted=DETECTION_CLASSES)), None))


def root_object(contents: Iterable[Any]) -> JavaObject:
    for content in contents:
        if is_a(content, f"{PACKAGE}hierarchy.PathObjectHierarchy"):
            return content.fields["rootObject"]
    raise ValueError("it holds no objects")


def is_a(item: Any, class_name: str) -> bool:
    return isinstance(item, JavaObject) and any(each.name == class_name for each in item.java_class.lineage)


def annotations_below(parent: JavaObject, parent_id: str | None) -> Iterator[PathObject]:
    for child in parent.written:
        if is_a(child, f"{PACKAGE}PathObject"):
            if child.java_class.name in ANNOTATION_KINDS:
                yield path_object(child, ANNOTATION_KINDS[child.java_class.name], parent_id)
            yield from annotations_below(child, metadata_of(child).get(ID_KEY))


def path_object(stored: JavaObject, kind: Kind, parent_id: str | None) -> PathObject:
    name, *_, measurements, locked, path_class, roi = (
        item for item in stored.written_objects if not is_a(item, f"{PACKAGE}PathObject")
    )
    metadata = metadata_of(stored)
    class_name = _class_name(path_class)
    if not all(isinstance(text, str | None) for text in (name, class_name, *metadata, *metadata.values())):
        raise ValueError("an object's name, class or metadata is not text")
    color = path_class and path_class.fields["colorRGB"]
    return PathObject(
        geometry=repaired(shapely.transform(_geometry(roi), lambda xy: np.floor(xy / GRID + 0.5) / round(1 / GRID))),
        kind=kind,
        class_name=class_name,
        class_color=unpack_color(color.fields["value"]) if color else None,
        name=name,
        id=metadata.pop(ID_KEY, None),
        parent_id=parent_id,
        locked=locked.fields["value"],
        missing=kind == "tmaCore" and bool(stored.written[-1][-1]),
        metadata=metadata,
        measurements=finite(_measurements(measurements)),
    )


def metadata_of(stored: JavaObject) -> dict[str, str]:
    return _as_dict(stored.written[2])


def _as_dict(metadata: Any) -> dict[str, str]:
    if not is_a(metadata, METADATA_CLASS):
        return {}
    _version, keys, values = metadata.written
    return {key: value for key, value in zip(keys, values, strict=True) if value is not None}


def _items(java_list: JavaObject) -> list[Any]:
    """Looks through read-only and synchronised views, which keep the real list in `c`."""
    return _items(java_list.fields["c"]) if "c" in java_list.fields else java_list.written_objects


def _class_name(path_class: JavaObject | None) -> str | None:
    if path_class is None:
        return None
    parent = _class_name(path_class.fields["parentClass"])
    return f"{parent}: {path_class.fields['name']}" if parent else path_class.fields["name"]


def _measurements(stored: JavaObject | None) -> dict[str, float]:
    if stored is None:
        return {}
    if "list" in stored.fields:
        return {each.fields["name"]: each.fields["value"] for each in _items(stored.fields["list"])}
    return dict(zip(_items(stored.fields["names"]), stored.fields["values"].tolist(), strict=False))


def _geometry(roi: JavaObject) -> BaseGeometry:
    shape, fields = roi.java_class.name.removeprefix("qupath.lib.roi.").split("$")[0], roi.fields
    if "wkb" in fields:
        return shapely.from_wkb(fields["wkb"].tobytes())
    if shape == "RectangleROI":
        return shapely.box(fields["x"], fields["y"], fields["x2"], fields["y2"])
    if shape == "LineROI":
        return shapely.LineString([(fields["x"], fields["y"]), (fields["x2"], fields["y2"])])
    if shape == "EllipseROI":
        angles = np.linspace(0, 2 * np.pi, ELLIPSE_VERTICES, endpoint=False)
        corner, opposite = np.array([fields["x"], fields["y"]]), np.array([fields["x2"], fields["y2"]])
        return shapely.Polygon(
            corner + (opposite - corner) * (1 + np.column_stack([np.cos(angles), np.sin(angles)])) / 2
        )
    if shape not in ("PointsROI", "PolylineROI", "PolygonROI"):
        raise ValueError(f"an annotation is a {shape}, which needs QuPath to be installed")
    vertices = np.column_stack([fields["x"], fields["y"]]).astype(np.float64)
    if shape == "PointsROI":
        return shapely.Point(vertices[0]) if len(vertices) == 1 else shapely.MultiPoint(vertices)
    if shape == "PolylineROI":
        return shapely.LineString(vertices if len(vertices) > 1 else None)
    return shapely.Polygon(vertices if len(vertices) > 2 else None)
