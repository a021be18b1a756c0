import pytest
import shapely
from PIL import Image
from qupath.support import copy_project, edit_record
from slide_files import textured, write_project, write_pyramid

from mihc_cli.errors import MihcError
from mihc_cli.objects.geojson import write_objects
from mihc_cli.objects.path_object import PathObject
from mihc_cli.workflows.sources import open_sources


@pytest.fixture(autouse=True)
def without_qupath(monkeypatch):
    monkeypatch.setenv("PAQUO_QUPATH_DIR", "none")


def touch_images(folder, *names):
    folder.mkdir(exist_ok=True)
    for name in names:
        (folder / name).touch()
    return folder


def test_stray_files_and_our_own_maps_are_passed_over(tmp_path):
    touch_images(tmp_path, "b.PNG", "a.svs", "._b.PNG", ".DS_Store", "Thumbs.db", "a.concentrations.ome.tif")
    sources = open_sources([tmp_path, tmp_path / "a.svs"])
    assert [image.name for image in sources.images] == ["a.svs", "b.PNG"]
    assert sources.folder == tmp_path / "mihc" and not sources.folder.exists()


def test_stems_are_numbered_only_when_they_collide(tmp_path):
    folders = [touch_images(tmp_path / "x", "a-2.png", "a.png", "b.1.png"), touch_images(tmp_path / "y", "A.ome.tif")]
    assert [image.stem for image in open_sources(folders).images] == ["a-2", "a", "b.1", "A-3"]
    assert [image.stem for image in open_sources(folders, images=["A.ome.tif"]).images] == ["A-3"]


def test_the_files_of_one_dicom_slide_count_once(tmp_path, shared_data):
    for name in ("level-0.dcm", "level-1.dcm"):
        (tmp_path / name).write_bytes((shared_data / "formats" / "sm_image.dcm").read_bytes())
    assert len(open_sources([tmp_path]).images) == 1


def test_pixel_size_is_qupaths_then_the_files_then_the_given_one(tmp_path):
    size = {"value": 0.3, "unit": "µm"}
    set_in_qupath = {"width": 64, "height": 64, "pixelCalibration": {"pixelWidth": size, "pixelHeight": size}}
    Image.fromarray(textured(64, 64)).save(tmp_path / "c.png")
    images = {
        write_pyramid(tmp_path / "a.tif", textured(64, 64), mpp=0.5): {"metadata": set_in_qupath},
        write_pyramid(tmp_path / "b.tif", textured(64, 64), mpp=0.5): {},
        tmp_path / "c.png": {},
    }
    project = write_project(tmp_path, images)
    a, b, c = open_sources([project]).images
    assert (a.mpp, b.mpp) == (0.3, 0.5)
    with pytest.raises(MihcError, match=r"c\.png has no pixel size.*--mpp"):
        _ = c.mpp
    a, b, c = open_sources([project], mpp=0.499).images
    assert (b.mpp, c.mpp) == (0.5, 0.499)
    with pytest.raises(MihcError, match="contradicts"):
        _ = a.mpp


def test_labels_come_from_beside_the_image(tmp_path):
    touch_images(tmp_path, "a.ome.tif", "b.png")
    dot = shapely.Point(1, 2)
    write_objects(tmp_path / "a.geojson", [PathObject(dot, name="CD8"), PathObject(dot.buffer(2), kind="detection")])
    a, b = open_sources([tmp_path]).images
    assert ([each.name for each in a.annotations()], b.annotations()) == (["CD8"], [])


def test_with_no_source_the_project_here_is_used_even_after_a_move(tmp_path, monkeypatch):
    project = copy_project(tmp_path, moved=True)
    monkeypatch.chdir(project.folder)
    sources = open_sources([])
    assert sources.folder == project.mihc_folder
    assert [image.open().width for image in sources.images] == [320, 320, 320, 256, 200]


@pytest.mark.parametrize(
    ("paths", "options", "message"),
    [
        ([], {}, "no QuPath project in this folder"),
        (["gone.svs"], {}, "no file or folder"),
        (["empty"], {}, "no images"),
        (["a.png"], {"images": ["b"]}, "no image called b"),
        (["a.png"], {"mpp": 0}, "not a pixel size"),
        (["a.png"], {"mpp": float("nan")}, "not a pixel size"),
    ],
)
def test_bad_sources_are_named(tmp_path, monkeypatch, paths, options, message):
    monkeypatch.chdir(touch_images(tmp_path, "a.png"))
    touch_images(tmp_path / "empty")
    with pytest.raises(MihcError, match=message):
        open_sources(paths, **options)


def classes(image):
    return [each.class_name for each in image.annotations()]


def test_label_files_are_found_however_they_are_named(tmp_path):
    touch_images(tmp_path, "a.svs", "b [1].PNG", "ce\u0301lula.ome.tif")
    for name in ("a.svs-points.tsv", "B [1].CSV", "célula.csv"):
        (tmp_path / name).write_text(f"x,y,class\n1,2,{name[0]}")
    assert [classes(image) for image in open_sources([tmp_path]).images] == [["a"], ["B"], ["c"]]
    assert len(open_sources([tmp_path], images=["célula"]).images) == 1


def test_dots_that_fit_two_images_are_given_to_neither(tmp_path):
    touch_images(tmp_path, "a.svs", "a.png")
    (tmp_path / "a.csv").write_text("x,y,class\n1,2,CD8")
    with pytest.raises(MihcError, match=r"could belong to a\.png.*as in a\.png\.csv"):
        open_sources([tmp_path]).images[0].annotations()
    assert classes(open_sources([tmp_path / "a.svs"]).images[0]) == ["CD8"]
    (tmp_path / "a.csv").rename(tmp_path / "a.svs.csv")
    assert [classes(image) for image in open_sources([tmp_path]).images] == [[], ["CD8"]]


def test_a_shells_star_names_only_the_images(tmp_path):
    touch_images(tmp_path, "a.png", "a.geojson", "Thumbs.db", "._a.png")
    assert [image.name for image in open_sources(sorted(tmp_path.iterdir())).images] == ["a.png"]
    with pytest.raises(MihcError, match=r"a\.geojson is not an image"):
        open_sources([tmp_path / "a.geojson"])


def test_any_name_in_a_project_gives_a_file_name(tmp_path):
    project = copy_project(tmp_path)
    for index, name in enumerate(["../C:\\a?", "é" * 300, "é", "e\u0301"]):
        edit_record(project, index, lambda record, name=name: record.update(imageName=name))
    assert [image.stem for image in open_sources([project.path]).images][:4] == ["_C__a_", "é" * 100, "é", "e\u0301-2"]


def test_what_mihc_made_is_a_source_only_when_asked_for(tmp_path):
    touch_images(tmp_path, "a.synthetic-ihc.ome.tif", "a.synthetic-if.ome.tif")
    with pytest.raises(MihcError, match="only images that mihc made"):
        open_sources([tmp_path])
    assert [image.name for image in open_sources([tmp_path], synthetic=True).images] == ["a.synthetic-ihc.ome.tif"]
    assert len(open_sources([tmp_path / "a.synthetic-if.ome.tif"]).images) == 1
