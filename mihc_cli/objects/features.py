"""Decoded GeoJSON features as objects, in every style that QuPath has written."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import shapely
from shapely.geometry import shape
from shapely.geometry.base import BaseGeometry

from mihc_cli.errors import MALFORMED, TOO_DEEP
from mihc_cli.objects.path_object import Kind, PathObject, unpack_color

KINDS: dict[str, Kind] = {
    "annotation": "annotation",
    "detection": "detection",
    "cell": "cell",
    "tile": "tile",
    "tmaCore": "tmaCore",
    "tma_core": "tmaCore",
    # QuPath 0.2 and 0.3 put the Java class in the feature's id.
    "PathAnnotationObject": "annotation",
    "PathDetectionObject": "detection",
    "PathCellObject": "cell",
    "PathTileObject": "tile",
    "TMACoreObject": "tmaCore",
}
ROOT_TYPES = ("root", "PathRootObject")
DRAWN_KINDS = ("annotation", "tmaCore")


def parse_objects(document: Any) -> list[PathObject]:
    """Convert decoded GeoJSON, raising ValueError for anything else. Features with no geometry are left out."""
    features = document.get("features", [document.get("root", document)]) if isinstance(document, dict) else document
    if not isinstance(features, list):
        raise ValueError("it holds no features")
    objects: list[PathObject] = []
    for number, feature in enumerate(features, 1):
        try:
            objects += _with_descendants(feature, None)
        except RecursionError:
            raise ValueError(TOO_DEEP) from None
        except (*MALFORMED, shapely.errors.ShapelyError) as error:
            raise ValueError(f"feature {number} is malformed") from error
    return objects


def is_childless_detection(item: dict[str, Any]) -> bool:
    """`item` may be any object of the document."""
    is_feature = "geometry" in item and isinstance(item.get("properties"), dict)
    return is_feature and _kind(item) not in DRAWN_KINDS and not _children(item)


def _with_descendants(feature: dict[str, Any], parent_id: str | None) -> Iterator[PathObject]:
    geometry = feature if "coordinates" in feature else feature["geometry"]
    if geometry is not None and _stated_type(feature) not in ROOT_TYPES:
        found = _path_object(feature, geometry, parent_id)
        parent_id = found.id
        yield found
    for child in _children(feature):
        yield from _with_descendants(child, parent_id)


def _children(feature: dict[str, Any]) -> list[Any]:
    """A whole hierarchy that a script wrote has its objects inside one another."""
    properties = feature.get("properties") or {}
    children = properties.get("childObjects", properties.get("children"))
    return children if isinstance(children, list) else []


def _stated_type(feature: dict[str, Any]) -> str:
    properties = feature.get("properties") or {}
    return str(properties.get("objectType") or properties.get("object_type") or feature.get("id"))


def _kind(feature: dict[str, Any]) -> Kind:
    return KINDS.get(_stated_type(feature), "annotation")


def _path_object(feature: dict[str, Any], geometry: dict[str, Any], parent_id: str | None) -> PathObject:
    properties = feature.get("properties") or {}
    identifier = None if feature.get("id") is None else str(feature["id"])
    class_name, class_color = _read_class(properties.get("classification"))
    measurements = properties.get("measurements") or {}
    if isinstance(measurements, list):
        measurements = {measurement["name"]: measurement["value"] for measurement in measurements}
    return PathObject(
        geometry=repaired(shapely.force_2d(shape(geometry))),
        kind=_kind(feature),
        class_name=class_name,
        class_color=class_color,
        name=None if properties.get("name") is None else str(properties["name"]),
        id=None if identifier in KINDS else identifier,
        parent_id=properties.get("parentId", parent_id),
        locked=bool(properties.get("isLocked")),
        missing=bool(properties.get("isMissing")),
        metadata={key: str(value) for key, value in (properties.get("metadata") or {}).items()},
        measurements=finite({str(name): float(value) for name, value in measurements.items() if value is not None}),
    )


def _read_class(classification: Any) -> tuple[str | None, tuple[int, int, int] | None]:
    if not isinstance(classification, dict):
        return (str(classification) if classification else None), None
    names = classification.get("names") or [classification.get("name")]
    if parent := classification.get("parentClass"):  # before QuPath 0.4
        names = [_read_class(parent)[0], *names]
    name = ": ".join(filter(None, names)) or None
    color = classification.get("color", classification.get("colorRGB"))
    if isinstance(color, list):
        red, green, blue = (min(max(int(value), 0), 255) for value in color[:3])
        return name, (red, green, blue)
    return name, unpack_color(color) if isinstance(color, int) else None


def repaired(geometry: BaseGeometry) -> BaseGeometry:
    """Untangle a hand-drawn outline that crosses itself, on which set operations would fail."""
    if geometry.is_valid:
        return geometry
    if not np.isfinite(shapely.get_coordinates(geometry)).all():
        raise ValueError("a coordinate is not a number")
    return shapely.make_valid(geometry, method="structure", keep_collapsed=False)


def finite(measurements: dict[str, float]) -> dict[str, float]:
    """QuPath uses NaN for a measurement that is missing, and JSON has no way to write it."""
    return {name: value for name, value in measurements.items() if math.isfinite(value)}
