"""Files that QuPath's own classes write for us, and read from us."""

import os
import subprocess
import sys

import numpy as np
import shapely
from PIL import Image
from qupath.support import groovy, in_qupath
from slide_files import textured

from mihc_cli.inference.segments import trace_segments
from mihc_cli.objects.cells import CellClass, Cells
from mihc_cli.objects.geojson import write_cells
from mihc_cli.objects.label_files import read_labels
from mihc_cli.objects.labels import Labels
from mihc_cli.qupath import java, qpdata
from mihc_cli.qupath.entry_slide import open_file
from mihc_cli.qupath.image_server import QuPathReader


def dots(objects):
    """In hundredths of a pixel, rounded as QuPath does everywhere but in its TSV."""
    return {name: sorted(np.floor(xy * 100 + 0.5).tolist()) for name, xy in Labels.of(objects).dots.items()}


def test_each_of_qupaths_exports_gives_the_projects_dots(qupath, project, tmp_path):
    in_qupath(
        project,
        """annotate(ROIs.createPointsROI(12345678e-3, 2e-4, plane), 'Größe "A": γδ')
        def all = hierarchy.annotationObjects
        qupath.lib.io.PointIO.writePoints(new File(folder, 'a-points.tsv'), all)
        for (name in ['a.geojson', 'a.geojson.gz', 'a.geojson.zip'])
            qupath.lib.io.PathIO.exportObjectsAsGeoJSON(new File(folder, name), all)
        new File(folder, 'a.json').setText(GsonTools.instance.toJson(hierarchy), 'UTF-8')""",
        folder=str(tmp_path),
    )
    expected = dots(project.entries[0].annotations())
    assert 'Größe "A": γδ' in expected
    for name in ("a.geojson", "a.geojson.gz", "a.geojson.zip", "a.json"):
        assert dots(read_labels([tmp_path / name], print)) == expected, name
    points = [each for each in project.entries[0].annotations() if not each.geometry.area]
    assert dots(read_labels([tmp_path / "a-points.tsv"], print)) == dots(points)


def test_annotations_nested_as_deep_as_the_limit_are_read_without_java(qupath, project):
    in_qupath(
        project,
        """(1..200).inject(hierarchy.rootObject) { parent, depth ->
            def dot = ROIs.createPointsROI(depth, 1, plane)
            def child = PathObjects.createAnnotationObject(dot, PathClass.fromString('Deep'))
            parent.addChildObject(child)
            child
        }""",
    )
    assert len(dots(qpdata.read_annotations(project.entries[0].data_path))["Deep"]) == 200


def test_qupath_takes_areas_that_meet_at_corners_and_odd_classes(qupath, tmp_path):
    outlines, stains = trace_segments(
        np.random.default_rng(0).integers(0, 4, (20, 20)).repeat(5, 0).repeat(5, 1).astype(np.uint8)
    )
    corners = shapely.Polygon([(0, 0), (1, 0), (1, 1), (2, 1), (2, 2), (1, 2), (1.001, 1.002), (0, 1)])
    outlines, stains = np.append(outlines, corners), np.append(stains, 0)
    classes = tuple(CellClass(name, (1, 2, 3)) for name in ("CD3:", "CD3::CD8", 'γδ "T" [1]'))
    cells = Cells(classes, outlines, stains, {"Mean": np.full(len(outlines), np.nan)}).moved(2.007, (0.3, 0.3))
    write_cells(tmp_path / "a.geojson", [cells])
    imported = groovy(
        """def objects = qupath.lib.io.PathIO.readObjects(new File(path))
        objects.collect { [it.pathClass.toString(), it.getROI().geometry.valid] }""",
        path=str(tmp_path / "a.geojson"),
    )
    assert len(imported) == len(cells)
    assert set(map(tuple, imported)) == {("CD3", True), ("CD3: CD8", True), ('γδ "T" [1]', True)}


def test_a_turned_jpeg_has_qupaths_frame(qupath, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(textured(150, 101)).save(path := tmp_path / "turned.jpg", exif=exif, subsampling=0)
    shown = QuPathReader(path.name, {"uri": path.as_uri()}).block(0, 0, 0)[..., :3]
    assert np.abs(open_file(path).read(0, 0, 150, 101) - shown.astype(int)).max() <= 3


def test_qupath_is_found_and_started_in_the_users_home(qupath, tmp_path):
    (tmp_path / "QuPath-0.0.0").symlink_to(qupath)
    environment = os.environ | {"HOME": str(tmp_path), "PAQUO_QUPATH_SEARCH_DIRS": '["~"]'}
    del environment[java.QUPATH_VARIABLE]
    code = "from mihc_cli.qupath import java; print(java.call('version'))"
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).startswith("0.")
