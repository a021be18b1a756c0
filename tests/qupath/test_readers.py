"""Both ways of reading annotations, against QuPath's own exports."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from mutations import assert_usable_or_one_line, mutated
from qupath.support import HERE, VERSIONS, cells_at, copy_project, in_qupath, qupath_files, send

from mihc_cli.errors import MihcError
from mihc_cli.objects.geojson import read_objects
from mihc_cli.qupath import qpdata
from mihc_cli.qupath.entry_slide import open_entry
from mihc_cli.qupath.java_stream import MAGIC, JavaStream
from mihc_cli.qupath.project import open_project
from mihc_cli.slides.reader import NotBrightfieldError

SAMPLE = (HERE / "projects" / "0.6.0" / "data" / "1" / "data.qpdata").read_bytes()
CROWDED = HERE / "projects" / "crowded.qpdata"  # as test_the_readers_agree_among_detections leaves it


def comparable(objects):
    return {each.id: replace(each, geometry=shapely.normalize(each.geometry)) for each in objects}


def assert_agrees_with_exports(project, version):
    files = qupath_files(project)
    for entry in project.entries:
        export = project.folder / "expected" / f"{Path(entry.name).stem}.geojson"
        if not entry.data_path.exists():
            assert entry.annotations() == []
            continue
        with export.with_name(f"{export.stem}-parents.tsv").open() as table:
            parents = {row["id"]: row["parent"] or None for row in csv.DictReader(table, delimiter="\t")}
        expected = [replace(each, parent_id=parents[each.id]) for each in read_objects(export)]
        found = [replace(each, metadata={}) if version == "0.4.4" else each for each in entry.annotations()]
        assert len(found) >= 6
        assert comparable(found) == comparable(each for each in expected if each.kind == "annotation")
    assert qupath_files(project) == files
    assert not project.mihc_folder.exists()


@pytest.mark.parametrize("version", VERSIONS)
def test_our_reader_agrees_with_the_exports(tmp_path, version):
    assert_agrees_with_exports(copy_project(tmp_path, version, moved=True), version)


@pytest.mark.parametrize("version", VERSIONS)
def test_paquo_agrees_with_the_exports(qupath, tmp_path, version, monkeypatch):
    monkeypatch.delattr(qpdata, "read_annotations")
    assert_agrees_with_exports(copy_project(tmp_path, version, moved=True), version)


@pytest.mark.parametrize(("backup", "advice"), [(False, "Restore it"), (True, "Copy data.qpdata.bkp over it")])
def test_a_truncated_file_is_named_with_its_fix(project, backup, advice):
    data = project.entries[0].data_path
    if backup:
        data.with_name("data.qpdata.bkp").write_bytes(SAMPLE)
    data.write_bytes(SAMPLE[:6000])
    with pytest.raises(MihcError, match=advice):
        project.entries[0].annotations()


@settings(max_examples=300)
@given(mutated(SAMPLE, st.binary(max_size=4) | st.sampled_from([bytes([code]) for code in range(0x70, 0x7F)])))
def test_a_mutated_file_gives_objects_or_one_line(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "mutated.qpdata"
    path.write_bytes(content)
    assert_usable_or_one_line(lambda: qpdata.read_annotations(path), path.name)


@given(mutated(CROWDED.read_bytes()))
def test_stepping_over_damaged_detections_gives_objects_or_one_line(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "mutated.qpdata"
    path.write_bytes(content)
    assert_usable_or_one_line(lambda: qpdata.read_annotations(path), path.name)


@given(st.lists(st.text(st.characters(codec="utf-8"))))
def test_javas_own_utf8_is_read_as_written(texts):
    def written(text):
        halves = "".join(map(chr, memoryview(text.encode("utf-16")).cast("H")[1:]))
        encoded = halves.encode("utf-8", "surrogatepass").replace(b"\0", b"\xc0\x80")
        return b"t" + len(encoded).to_bytes(2) + encoded

    assert list(JavaStream(MAGIC + b"".join(map(written, texts)))) == texts


def test_a_project_that_a_user_published(shared_data):
    [entry] = open_project(shared_data.parent / "qupath" / "user-files" / "project-0.6.0").entries
    summary = json.loads(entry.data_path.with_name("summary.json").read_bytes())
    assert len(entry.annotations()) == sum(summary["hierarchy"]["annotationClassificationCounts"].values())
    with pytest.raises(NotBrightfieldError, match="fluorescence"):
        open_entry(entry)


def test_stepping_over_detections_loses_no_annotation(monkeypatch):
    parsed = []
    parse = JavaStream._object
    monkeypatch.setattr(JavaStream, "_object", lambda stream: parsed.append(1) or parse(stream))
    quick, quick_count = qpdata.read_annotations(CROWDED), len(parsed)
    monkeypatch.setattr(qpdata, "DETECTION_CLASSES", ())

    assert quick == qpdata.read_annotations(CROWDED)
    assert {"Inside a cell", "From a cell"} <= {each.class_name for each in quick}
    assert quick_count < (len(parsed) - quick_count) / 2


def test_the_readers_agree_among_detections(qupath, project):
    for size in range(3):
        send(project, cells_at([(x, 300 + 20 * size) for x in range(0, 400, 10)], size % 2, 3), area=row(size))
    in_qupath(
        project,
        """at(100, 300).addChildObject(annotate(ROIs.createPointsROI(100, 300, plane), 'Inside a cell'))
        at(150, 300).name = 'named'; at(160, 300).resetPathClass(); at(170, 300).setColor(1, 2, 3)
        at(200, 320).setPathClass(PathClass.fromString('From a cell'))
        annotate(at(300, 340).getROI(), 'From a cell')
        annotate(ROIs.createPolygonROI([0, 9, 0, 9] as double[], [0, 9, 9, 0] as double[], plane), 'Crossed')""",
    )
    entry = project.entries[0]
    found, expected = comparable(qpdata.read_annotations(entry.data_path)), comparable(entry.annotations())
    assert found == expected


def row(number):
    return shapely.box(-5, 295 + 20 * number, 500, 305 + 20 * number)
