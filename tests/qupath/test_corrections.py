"""The report on a project: its metadata, what waits, and what the pathologist changed in QuPath."""

import shutil
from collections import Counter

import pyarrow.parquet as pq
import pytest
import shapely
from qupath.support import HERE, cells_at, edit_record, in_qupath, objects_in, ours, qupath_files, send

from mihc_cli.analysis import page
from mihc_cli.analysis.corrected import Corrections
from mihc_cli.errors import MihcError
from mihc_cli.qupath import java, qpdata
from mihc_cli.qupath.placed import PlacedCells
from mihc_cli.qupath.results import deliver
from mihc_cli.workflows import report as workflow
from mihc_cli.workflows.install_scripts import install_scripts
from mihc_cli.workflows.sync import sync

ROW = [(x, 190) for x in range(20, 120, 10)]
SHIFTED_ROW = [(x + 1, y) for x, y in ROW]


@pytest.fixture(autouse=True)
def plain_page(monkeypatch):
    monkeypatch.setattr(workflow, "write_page", lambda path, *_: path.write_text(page.GENERATOR))


def reported(project, **options):
    result = workflow.report([project.path], **options)
    return result.images[0], pq.read_table(result.page.with_name("cells.parquet")).to_pylist()


def classes_by_place(cells):
    return {(round(cell["x_px"]), round(cell["y_px"])): cell["class"] for cell in cells}


def test_waiting_results_are_flagged_and_carry_the_metadata(project):
    edit_record(project, 0, lambda record: record.update(metadata={"Patient": "007", "class": "treated"}))
    send(project, cells_at(ROW))
    before = qupath_files(project)
    image, cells = reported(project)
    assert "not yet imported" in image.flags[0]
    assert [(cell["Patient"], cell["metadata class"], cell["class"]) for cell in cells] == [
        ("007", "treated", "CD3")
    ] * 10
    assert qupath_files(project) == before


def test_an_image_of_two_models_is_counted_only_when_pooled(project):
    send(project, cells_at(ROW))
    area = shapely.box(0, 180, 55, 200)
    deliver(project, project.entries[0], [cells_at(ROW[:2])], area=area, provenance={"model": "new"})
    with pytest.raises(MihcError, match="models new and test"):
        reported(project)
    image, cells = reported(project, pool_models=True)
    assert (image.model.name, len(cells)) == ("new + test", 8)


def test_stepping_over_cells_gives_what_parsing_each_does():
    placed = PlacedCells(HERE / "projects" / "crowded.qpdata")
    states = [placed.states[place] for place in placed.state_index]
    cells = [placed.cell(row) for row in range(len(states))]
    assert [(cell.id.encode(), cell.class_name) for cell in cells] == [
        (identifier, state.class_name) for identifier, state in zip(placed.ids, states, strict=True)
    ]
    assert len(set(placed.ids)) == 120
    assert Counter(state.class_name for state in states if state.reclassified) == {None: 1, "From a cell": 1}
    assert placed.annotations == qpdata.read_annotations(HERE / "projects" / "crowded.qpdata")


def test_corrections_outlast_a_rerun_with_no_qupath(project):
    shutil.copy(HERE / "projects" / "crowded.qpdata", project.entries[0].data_path)
    send(project, cells_at([(200, 321), (160, 301), (20, 190)]))
    image, cells = reported(project)
    found = classes_by_place(cells)
    assert (found[200, 320], found[160, 300], found[20, 190]) == ("From a cell", "Unclassified", "CD3")
    assert not {(200, 321), (160, 301)} & set(found)
    assert image.corrections == Corrections(reclassified=2)


def test_the_report_counts_what_qupath_shows(qupath, project, monkeypatch):
    def shown():
        return {place: cell.class_name for place, cell in ours(objects_in(project)).items()}

    cells = cells_at(ROW)
    cells.measurements.update(
        {"CD3: Mean": cells.measurements["Confidence"], "H: Mean": cells.measurements["Confidence"]}
    )
    send(project, cells)
    in_qupath(
        project,
        """at(20, 190).setPathClass(PathClass.fromString('Unstained'))
        at(30, 190).setPathClass(PathClass.fromString('Mitosis'))
        at(40, 190).locked = true; hierarchy.removeObjects([at(50, 190), at(60, 190)], true)""",
    )
    image, cells = reported(project)
    assert classes_by_place(cells) == shown() and len(cells) == 8
    assert image.corrections == Corrections(reclassified=2, deleted=2)
    assert [cell["CD3: Positive"] for cell in cells[:3]] == [0, 1, 1]
    assert not any("imported" in flag for flag in image.flags)

    with monkeypatch.context() as patch:
        patch.setenv(java.QUPATH_VARIABLE, "none")
        send(project, cells_at(SHIFTED_ROW))
        waiting = classes_by_place(reported(project)[1])
    sync(project.path)
    image, cells = reported(project)
    assert classes_by_place(cells) == waiting == shown() and len(cells) == 8
    assert image.corrections == Corrections(reclassified=2, deleted=2)

    in_qupath(project, "hierarchy.removeObjects(hierarchy.detectionObjects, true)")
    with pytest.raises(MihcError, match="deleted in QuPath"):
        reported(project)


def test_the_menus_report_counts_unsaved_corrections(qupath, project, tmp_path):
    install_scripts(project.folder / "scripts")
    send(project, cells_at(ROW))
    before = project.entries[0].data_path.read_bytes()
    code = "hierarchy.removeObject(at(50, 190), true); runScript('report', ['--out', out])"
    printed = in_qupath(project, code, save=False, out=str(tmp_path / "out"))
    assert "0 cells reclassified and 1 deleted" in printed
    assert len(pq.read_table(tmp_path / "out" / "cells.parquet")) == 9
    assert project.entries[0].data_path.read_bytes() == before
