"""The areas of a slide that were left out as artefacts, kept in a GeoJSON file beside its results."""

from collections.abc import Mapping
from pathlib import Path

from shapely.geometry.base import BaseGeometry

from mihc_cli.objects.geojson import read_objects, write_objects
from mihc_cli.objects.path_object import PathObject

VERSION = 1
PEN, BLUR, FOLD = "Pen mark", "Blur", "Fold"


def artefacts_path(results: Path) -> Path:
    return results.parent / ".mihc" / results.stem / "artefacts.geojson"


def read_artefacts(results: Path) -> list[PathObject]:
    """Return areas of the classes PEN, BLUR and FOLD, in full-resolution pixels."""
    return read_objects(artefacts_path(results)) if artefacts_path(results).is_file() else []


def store_artefacts(results: Path, found: Mapping[str, BaseGeometry], replaced: BaseGeometry | None) -> None:
    """Replace the stored areas within `replaced`, or all of them if that is None."""
    areas = list(found.items())
    if replaced is not None:
        areas += [(str(each.class_name), each.geometry.difference(replaced)) for each in read_artefacts(results)]
    objects = [PathObject(area, class_name=name) for name, area in areas if area.area]
    write_objects(artefacts_path(results), objects, {"version": VERSION})
