"""Copies of the reference projects, and a stand-in for the user who edits them with real QuPath classes."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import numpy as np
import shapely

from mihc_cli.objects.cells import CellClass, Cells
from mihc_cli.objects.features import parse_objects
from mihc_cli.objects.path_object import PathObject
from mihc_cli.qupath import java
from mihc_cli.qupath.project import open_project
from mihc_cli.qupath.results import deliver

HERE = Path(__file__).parent
VERSIONS = ("0.4.4", "0.5.1", "0.6.0", "0.7.0")
CLASSES = (CellClass("CD3", (1, 2, 3)), CellClass("Célula: rara", (4, 5, 6)))


def copy_project(folder, version="0.6.0", moved=False):
    """A moved project keeps the stale image addresses that it was saved with."""
    folder = folder / "étude [1] d'été"
    shutil.copytree(HERE / "projects" / version, folder)
    shutil.copytree(HERE / "projects" / "images", folder / "images")
    if not moved:
        for path in [folder / "project.qpproj", *folder.glob("data/*/server.json")]:
            path.write_bytes(path.read_bytes().replace(b"file:/data/study", folder.as_uri().encode()))
    return open_project(folder)


def edit_record(project, index, change):
    stored = json.loads(project.path.read_bytes())
    change(stored["images"][index])
    project.path.write_text(json.dumps(stored))
    return open_project(project.path).entries[index]


def qupath_files(project):
    files = (path for path in project.folder.rglob("*") if path.is_file() and project.mihc_folder not in path.parents)
    return {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def cells_at(centres, class_index=0, radius=4.0):
    outlines = shapely.buffer(shapely.points(np.reshape(centres, (-1, 2))), radius, quad_segs=4)
    classes = np.broadcast_to(class_index, len(outlines))
    return Cells(CLASSES, outlines, classes, {"Confidence": np.full(len(outlines), 0.75)})


def send(project, cells, entry=0, kind="cells", area=None):
    return deliver(project, project.entries[entry], [cells], kind=kind, area=area, provenance={"model": "test"})


def draft_at(x, y):
    region = PathObject(shapely.box(x, y, x + 12, y + 12), class_name="Draft*", id=str(uuid.uuid4()), locked=True)
    dots = shapely.MultiPoint([(x + 3, y + 3), (x + 8, y + 8)])
    return [region, PathObject(dots, class_name="B cell", class_color=(9, 9, 9), metadata={"mihc.draft": region.id})]


def mihc(*arguments, **options):
    command = [Path(sys.executable).with_name("mihc"), *arguments]
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=900, **options)


def groovy(code, **variables):
    return java.call("extension", module="qupath.groovy_runner", name="evaluate", code=code, variables=variables)


def in_qupath(project, code="", entry=0, save=True, **variables):
    """Open an image as QuPath does, run `code` on it, and return its result. See as_user.groovy for the names."""
    script = (HERE / "as_user.groovy").read_text().replace("/* code */", code)
    return groovy(script, path=str(project.path), index=entry, save=save, **variables)


def objects_in(project, entry=0):
    """Every object as QuPath sees it, by id."""
    features = in_qupath(project, "features()", entry, save=False)
    return {each.id: each for each in parse_objects(features)}


def ours(objects):
    """Our detections, by their rounded centroid."""
    found = [each for each in objects.values() if "-6d69-868" in each.id]
    by_place = {(round(each.geometry.centroid.x), round(each.geometry.centroid.y)): each for each in found}
    assert len(by_place) == len(found), "two of our detections are in one place"
    return by_place
