"""What a rerun may and may not change, as seen by real QuPath classes."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import shapely
from qupath.support import (
    CLASSES,
    VERSIONS,
    cells_at,
    copy_project,
    draft_at,
    in_qupath,
    mihc,
    objects_in,
    ours,
    qupath_files,
    send,
)

from mihc_cli.objects.cells import Cells
from mihc_cli.qupath import qpdata, store
from mihc_cli.qupath.results import add_drafts, drafted_areas
from mihc_cli.workflows.sync import sync

pytestmark = pytest.mark.usefixtures("qupath")
ROW = [(x, 190) for x in range(20, 100, 10)]
SHIFTED_ROW = [(x + 1, y) for x, y in ROW]


def test_cells_arrive_under_their_annotation_and_nothing_else_changes(project):
    before, files = objects_in(project), qupath_files(project)
    original = project.entries[0].data_path.read_bytes()
    centres = [(60, 60), (140, 100), (230, 165), (280, 165)]

    delivery = send(project, cells_at(centres, [0, 1, 0, 0]))

    after = objects_in(project)
    assert delivery.outcome == "merged"
    assert delivery.counts == {"CD3": 3, "Célula: rara": 1}
    assert {key: after[key] for key in before} == before
    cells = [ours(after)[centre] for centre in centres]
    assert [cell.parent_id and after[cell.parent_id].name for cell in cells] == ["nest", "ROI 1", None, "with hole"]
    assert (cells[0].class_name, cells[0].class_color) == ("CD3", (150, 90, 40))
    assert (cells[1].class_name, cells[1].class_color) == ("Célula: rara", (4, 5, 6))
    assert (cells[0].kind, cells[0].measurements) == ("detection", {"Confidence": 0.75})
    assert {path.name for path, digest in qupath_files(project).items() if files.get(path) != digest} == {
        "data.qpdata",
        "classes.json",
    }
    assert (project.entries[0].results_folder / "previous.qpdata").read_bytes() == original


def test_image_settings_and_class_list_are_kept(project):
    in_qupath(project, "image.setProperty('mine', 'kept'); hierarchy.rootObject.metadata.mine = 'too'")
    settings = (
        "[image.imageType, image.colorDeconvolutionStains, image.getProperty('mine'),"
        " hierarchy.rootObject.metadata.mine, image.server.pixelCalibration]*.toString()"
    )
    before = in_qupath(project, settings, save=False)
    class_list = project.folder / "classifiers" / "classes.json"
    listed = json.loads(class_list.read_bytes())["pathClasses"]

    send(project, cells_at(ROW[:2], [0, 1]))

    assert in_qupath(project, settings, save=False) == before
    assert json.loads(class_list.read_bytes())["pathClasses"] == [*listed, {"name": "Célula: rara", "color": -16513786}]


@pytest.mark.parametrize("version", VERSIONS)
def test_every_entry_of_a_moved_project_is_written_even_with_no_images(tmp_path, version):
    project = copy_project(tmp_path, version, moved=True)
    shutil.rmtree(project.folder / "images")
    for index, entry in enumerate(project.entries):
        before = qpdata.read_annotations(entry.data_path)
        send(project, cells_at(ROW), index)
        assert not store.is_waiting(entry)
        assert qpdata.read_annotations(entry.data_path) == before


def test_an_image_that_was_never_opened_gets_cells(project):
    send(project, cells_at(ROW), entry=2)
    assert set(ours(objects_in(project, 2))) == set(ROW)


def test_corrections_and_deletions_outlive_reruns(project):
    send(project, cells_at(ROW))
    in_qupath(
        project,
        """at(20, 190).setPathClass(PathClass.fromString('CD8')); at(30, 190).locked = true
        at(40, 190).name = 'odd'; at(50, 190).resetPathClass(); hierarchy.removeObject(at(60, 190), false)""",
    )
    edited = ours(objects_in(project))

    for _ in range(2):
        delivery = send(project, cells_at(SHIFTED_ROW, 1))
        cells = ours(objects_in(project))
        assert set(cells) == {*ROW[:4], *SHIFTED_ROW[5:]}
        assert [cells[place] for place in ROW[:4]] == [edited[place] for place in ROW[:4]]
    assert delivery.remarks == (
        "3 detections added",
        "3 earlier detections replaced",
        "4 detections that you edited or locked kept",
        "1 detection that you deleted left out",
    )


def test_deleting_every_cell_starts_afresh_on_the_next_run_but_not_on_sync(project):
    send(project, cells_at(ROW))
    assert not store.was_cleared(project.entries[0], "cells")
    in_qupath(project, "hierarchy.removeObjects(hierarchy.detectionObjects, false)")

    assert sync(project.path).deliveries == []
    assert store.was_cleared(project.entries[0], "cells")
    send(project, cells_at(ROW))
    assert set(ours(objects_in(project))) == set(ROW)


def test_undoing_an_import_is_not_deleting_its_cells(project):
    send(project, cells_at(ROW[:4]), area=shapely.box(0, 180, 55, 200))
    earlier = shutil.copy(project.entries[0].data_path, project.folder / "earlier.qpdata")
    send(project, cells_at(ROW[4:]), area=shapely.box(55, 180, 200, 200))
    in_qupath(project, "hierarchy.setHierarchy(qupath.lib.io.PathIO.readHierarchy(new File(old)))", old=str(earlier))

    sync(project.path)
    assert set(ours(objects_in(project))) == set(ROW)


def test_a_rerun_replaces_only_its_own_kind_in_its_own_area(project):
    send(project, cells_at(ROW))
    send(project, cells_at([(25, 191)], radius=20), kind="stains")
    before = ours(objects_in(project))

    # The cell at 48 shows the one at 50 again, whose centroid was just outside the area.
    send(project, cells_at([(22, 190), (48, 190)], 1), area=shapely.box(0, 180, 49, 200))

    after = ours(objects_in(project))
    assert after.pop((22, 190)).class_name == "Célula: rara"
    assert after == {place: before[place] for place in [*ROW[3:], (25, 191)]}


def test_sync_restores_cells_that_an_open_qupath_saved_over(project):
    send(project, cells_at(ROW))
    data = project.entries[0].data_path
    on_screen = data.read_bytes()
    send(project, cells_at(SHIFTED_ROW))
    data.write_bytes(on_screen)
    in_qupath(project, "hierarchy.removeObject(at(20, 190), false); annotate(ROIs.createPointsROI(5, 5, plane), 'New')")

    assert [name for name, _ in sync(project.path).deliveries] == ["tumour-01.png"]

    objects = objects_in(project)
    assert set(ours(objects)) == set(SHIFTED_ROW[1:])
    assert "New" in {each.class_name for each in objects.values()}
    files = qupath_files(project)
    assert sync(project.path).deliveries == []
    assert qupath_files(project) == files


def test_runs_made_without_qupath_arrive_together(project, monkeypatch):
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("PAQUO_QUPATH_DIR", "none")
        send(project, cells_at(ROW[:5]), area=shapely.box(0, 180, 65, 200))
        send(project, cells_at(SHIFTED_ROW[3:]), area=shapely.box(45, 180, 200, 200))
    sync(project.path)
    assert set(ours(objects_in(project))) == {*ROW[:3], *SHIFTED_ROW[3:]}


def test_sync_from_the_command_line_in_the_c_locale(project, monkeypatch):
    store.store_cells(project.entries[1], [cells_at(ROW)], "cells", None, {})
    with monkeypatch.context() as cluster_job:
        cluster_job.setenv("LC_ALL", "C")
        result = mihc("sync", project.path)
    assert "côlon 02.tif: 8 detections added" in result.stdout
    assert "Import results" in result.stdout


def test_results_dragged_into_qupath_by_hand_are_not_doubled(project, monkeypatch):
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("PAQUO_QUPATH_DIR", "none")
        send(project, cells_at(ROW))
    results = str(store.results_path(project.entries[0]))
    in_qupath(project, "hierarchy.addObjects(qupath.lib.io.PathIO.readObjects(new File(file)))", file=results)
    sync(project.path)
    assert set(ours(objects_in(project))) == set(ROW)


def test_awkward_outlines_are_accepted_by_both_importers(project):
    ring = shapely.box(0, 0, 30, 30).difference(shapely.box(10, 10, 20, 20))
    pinched = shapely.Polygon([(40, 0), (50, 0), (45.001, 5), (50, 10), (40, 10), (44.999, 5)])
    outlines = np.array([ring, pinched, shapely.Point(100, 100).buffer(20, quad_segs=100)])
    send(project, Cells(CLASSES, outlines, np.zeros(3, int), {"Mean": np.array([np.nan, np.inf, 1])}), entry=2)

    areas = sorted(each.geometry.area for each in objects_in(project, 2).values())
    assert areas == pytest.approx(sorted(shapely.area(outlines)), rel=1e-3)
    results = str(store.results_path(project.entries[2]))
    code = "qupath.lib.io.PathIO.readObjects(new File(file)).collect { it.getROI().getArea() }.sort()"
    assert in_qupath(project, code, save=False, file=results) == pytest.approx(areas, rel=1e-3)


def test_tma_cores_are_read_alike_and_receive_their_cells(project):
    entry = project.entries[2]
    in_qupath(
        project,
        """def cores = [60, 200].collect { x -> PathObjects.createTMACoreObject(x, 60, 80, x == 200) }
        cores[0].name = 'A-1'; cores[0].caseID = 'P7'
        hierarchy.setTMAGrid(qupath.lib.objects.hierarchy.DefaultTMAGrid.create(cores, 2))""",
        entry=2,
    )
    send(project, cells_at([(60, 60)]), entry=2)

    objects = objects_in(project, 2)
    assert objects[ours(objects)[60, 60].parent_id].name == "A-1"
    cores = qpdata.read_annotations(entry.data_path)
    assert [(core.kind, core.missing) for core in cores] == [("tmaCore", False), ("tmaCore", True)]
    for ours_read, theirs in zip(cores, entry.annotations(), strict=True):
        assert replace(ours_read, geometry=None) == replace(theirs, geometry=None)
        assert ours_read.geometry.hausdorff_distance(theirs.geometry) < 0.02


def test_drafts_only_add_and_a_deleted_one_stays_deleted(project):
    entry, before = project.entries[0], objects_in(project)
    first, second, over_dots = draft_at(280, 20), draft_at(280, 60), draft_at(50, 110)

    delivery = add_drafts(project, entry, first + over_dots)
    after = objects_in(project)
    assert {key: after[key] for key in before} == before
    region, dots = (each for key, each in after.items() if key not in before)
    assert (region.id, region.class_name, region.locked) == (first[0].id, "Draft*", True)
    assert (dots.parent_id, dots.metadata, dots.geometry) == (region.id, first[1].metadata, first[1].geometry)
    assert delivery.remarks[1] == "1 drafted region left out because you have placed dots there"
    listed = json.loads((project.folder / "classifiers" / "classes.json").read_bytes())["pathClasses"]
    assert [each["name"] for each in listed[-3:]] == ["Draft*", "B cell", "Region*"]

    send(project, cells_at([(286, 26)]))
    in_qupath(project, "hierarchy.removeObjects(ofClass('Draft*'), false)")
    assert set(ours(objects_in(project))) == {(286, 26)}
    add_drafts(project, entry, second)
    sync(project.path)
    assert [each.id for each in entry.annotations() if each.class_name == "Draft*"] == [second[0].id]
    assert len(drafted_areas(entry)) == 3
