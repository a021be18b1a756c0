"""Annotations carried from an image to its translation. They wait in `mihc/` until `Carried.groovy` adds them."""

import secrets
import uuid
from collections.abc import Iterable
from dataclasses import replace

import shapely

from mihc_cli.objects import geojson
from mihc_cli.objects.path_object import PathObject
from mihc_cli.qupath import store
from mihc_cli.qupath.project import Entry

RUN_PREFIX = "carried-"


def scaled_annotations(objects: Iterable[PathObject], downsample: float) -> list[PathObject]:
    """Return the annotations on a grid `downsample` times as coarse, without their nesting or measurements."""
    return [
        replace(
            each, geometry=shapely.transform(each.geometry, lambda xy: xy / downsample), parent_id=None, measurements={}
        )
        for each in objects
        if each.kind == "annotation" and not each.geometry.is_empty
    ]


def store_carried(entry: Entry, objects: list[PathObject]) -> None:
    """Copies keep their originals' ids, by which a later run knows them. QuPath before 0.4 gave none."""
    path, contents = store.carried_path(entry), [f"{each} {each.geometry.wkb_hex}" for each in objects]
    digest = str(uuid.uuid5(uuid.NAMESPACE_OID, " ".join(sorted(contents))))
    is_new = digest not in (run["digest"] for run in store.runs_in(path)) if path.exists() else bool(objects)
    if is_new:
        known = [
            replace(each, id=each.id or str(uuid.uuid5(uuid.NAMESPACE_OID, content)))
            for each, content in zip(objects, contents, strict=True)
        ]
        run = {"id": RUN_PREFIX + secrets.token_hex(4), "digest": digest}
        geojson.write_objects(path, known, {"version": store.VERSION, "runs": [run]})


def with_carried(entry: Entry) -> list[PathObject]:
    """Return the entry's annotations, and the carried ones if QuPath has never added any."""
    own, path = entry.annotations(), store.carried_path(entry)
    if not path.exists() or any(run.startswith(RUN_PREFIX) for run in store.received(entry)):
        return own
    ids = {each.id for each in own}
    return own + [each for each in geojson.read_objects(path) if each.id not in ids]
