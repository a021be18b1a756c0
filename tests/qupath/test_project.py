import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from mutations import mutated_json
from qupath.support import HERE, VERSIONS, copy_project, edit_record

from mihc_cli.errors import MihcError
from mihc_cli.qupath import java
from mihc_cli.qupath.image_source import Crop, Rotation, locate
from mihc_cli.qupath.project import find_project, open_project


@pytest.mark.parametrize("version", VERSIONS)
def test_entries_of_a_moved_project(tmp_path, version):
    project = copy_project(tmp_path, version, moved=True)
    images = project.folder / "images"
    assert [(e.id, e.image_type, e.mpp, e.size, e.transforms, e.image_path) for e in project.entries] == [
        (1, "BRIGHTFIELD_OTHER", 0.25, (320, 256), (), images / "tumour-01.png"),
        (2, "BRIGHTFIELD_H_DAB", 0.4, (320, 256), (), images / "lot été" / "côlon 02.tif"),
        (3, None, None, (320, 256), (), images / "unopened-03.png"),
        (4, "BRIGHTFIELD_OTHER", None, (256, 320), (Rotation(90),), images / "tumour-01.png"),
        (5, "BRIGHTFIELD_OTHER", None, (200, 160), (Crop(64, 32, 200, 160),), images / "tumour-01.png"),
    ]
    assert project.entries[0].metadata == {"patient": "P-001", "split": "train"}


@pytest.mark.parametrize(
    "root", ["file:/C:/Users/A%20B", "file://server/share", "file:////server/share", "file://localhost/old"]
)
def test_images_move_with_a_project_from_any_system(tmp_path, root):
    tmp_path /= "e\u0301té"
    image = tmp_path / "slides" / "é+1 #2.svs"
    image.parent.mkdir(parents=True)
    image.touch()
    uri = f"{root}/Slides/e%CC%81+1%20%232.svs"
    assert locate(uri, f"{root}/study/project.qpproj", tmp_path / "study").samefile(image)


@pytest.mark.parametrize(
    ("uri", "message"), [("file:/D:/gone/a.svs", "image D:/gone/a.svs is missing"), ("omero://x/1", "is not a file")]
)
def test_an_unreachable_image_is_named(tmp_path, uri, message):
    with pytest.raises(MihcError, match=message):
        locate(uri, None, tmp_path)


def wrap(kind, **settings):
    return lambda record: record.update(
        serverBuilder={"builderType": kind, "builder": record["serverBuilder"], **settings}
    )


def test_nested_wrappers_are_listed_innermost_first(project):
    edit_record(project, 4, wrap("rotated", rotation="ROTATE_270"))
    assert edit_record(project, 4, wrap("pyramidize")).transforms == (Crop(64, 32, 200, 160), Rotation(270))


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (wrap("affine"), "'affine'"),
        (lambda record: record["serverBuilder"]["metadata"].update(sizeZ=5), "z-stack"),
        (lambda record: record["serverBuilder"]["metadata"].update(sizeT=2), "time series"),
    ],
)
def test_what_could_be_misplaced_is_refused_by_name_for_that_entry_only(project, change, name):
    entry = edit_record(project, 0, change)
    with pytest.raises(MihcError, match=name):
        _ = entry.image_path
    assert open_project(project.path).entries[1].image_path.exists()


def test_oblong_pixels_are_refused(project):
    def stretch(record):
        record["serverBuilder"]["metadata"]["pixelCalibration"]["pixelHeight"]["value"] = 0.5

    with pytest.raises(MihcError, match="square"):
        _ = edit_record(project, 0, stretch).mpp


def test_finding_a_project(project):
    (project.folder / "._project.qpproj").touch()
    assert find_project(project.folder) == find_project(project.path) == project.path
    assert find_project(project.folder / "images") is None
    (project.folder / "other.qpproj").touch()
    with pytest.raises(MihcError, match="several"):
        find_project(project.folder)


@pytest.mark.parametrize("text", ["", "[]", json.dumps({"images": [{"path": "a.svs"}]})])
def test_an_unreadable_project_file(project, text):
    project.path.write_text(text)
    with pytest.raises(MihcError, match="not a readable project"):
        open_project(project.path)


def test_opening_a_project_leaves_java_alone(project):
    code = "import sys, pathlib, mihc_cli.qupath.project as p; p.open_project(pathlib.Path()); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=project.folder, text=True).split()
    assert "jpype" not in modules


def test_a_wrong_qupath_folder_is_an_error_and_not_absence(monkeypatch, tmp_path):
    monkeypatch.setenv(java.QUPATH_VARIABLE, str(tmp_path))
    with pytest.raises(MihcError, match="not a QuPath installation"):
        java.find_qupath()


@pytest.mark.parametrize("size", [25_400 / 72, 25_400 / 96, 0])
def test_a_print_resolution_that_qupath_stored_is_no_pixel_size(project, size):
    def calibrate(record):
        for side in ("pixelWidth", "pixelHeight"):
            record["serverBuilder"]["metadata"]["pixelCalibration"][side]["value"] = size

    assert edit_record(project, 0, calibrate).mpp is None


RECORDS = json.loads((HERE / "projects" / "0.6.0" / "project.qpproj").read_bytes())["images"]


@settings(max_examples=150)
@given(mutated_json([RECORDS[0], RECORDS[4]]))
def test_a_mutated_record_gives_its_facts_or_one_line(tmp_path_factory, records):
    path = tmp_path_factory.getbasetemp() / "mutated.qpproj"
    path.write_text(json.dumps({"images": records}))
    for fact in ("mpp", "size", "file_size", "transforms", "reader_args", "provider", "image_path"):
        try:
            assert all(repr(getattr(entry, fact)) for entry in open_project(path).entries)
        except MihcError as error:
            assert len(str(error).splitlines()) == 1 or "a\nb" in str(error)
