import shutil
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import shapely
from PIL import Image
from qupath.support import mihc
from slide_files import on_glass, simulated, write_project, write_pyramid

from mihc_cli.networks.model import save_model
from mihc_cli.objects.geojson import read_objects, write_objects
from mihc_cli.objects.path_object import PathObject
from mihc_cli.progress import Progress
from mihc_cli.workflows.annotate import annotate
from mihc_cli.workflows.models import choose_model


@pytest.fixture(autouse=True)
def without_qupath(monkeypatch):
    monkeypatch.setenv("PAQUO_QUPATH_DIR", "none")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Tissue that runs off the left and top edges, and glass to the right, at a size that needs resampling."""
    pixels = on_glass(701, 450)
    pixels[:, :450] = Image.fromarray(simulated(360)).resize((450, 450))
    return write_pyramid(tmp_path_factory.mktemp("original") / "slide.tif", pixels, mpp=0.44)


@pytest.fixture(scope="module")
def everything(original, tmp_path_factory):
    return found(original, tmp_path_factory.mktemp("everything"))


@pytest.fixture
def slide(original, tmp_path):
    return shutil.copy(original, tmp_path / "slide.tif")


def run(source, out, **options):
    result = annotate([source], panel="pdac7", out=out, **options)
    assert not result.failed
    return result.done[0]


def found(source, out, **options):
    objects = read_objects(run(source, out, **options).path)
    return sorted(objects, key=lambda each: (each.geometry.bounds, each.class_name))


def assert_same(objects, expected):
    assert [each.class_name for each in objects] == [each.class_name for each in expected]
    for one, other in zip(objects, expected, strict=True):
        assert one.geometry.hausdorff_distance(other.geometry) < 0.02
        assert one.measurements == pytest.approx(other.measurements, abs=1e-3)


class Counting(Progress):
    def __init__(self, stop_after=None):
        self.tiles, self.stop_after = 0, stop_after

    @contextmanager
    def task(self, description, total):
        yield self.advance

    def advance(self, amount):
        self.tiles += 1
        if self.tiles == self.stop_after:
            raise KeyboardInterrupt


def test_cells_are_valid_measured_and_on_the_tissue(everything):
    outlines = np.array([each.geometry for each in everything])
    assert len(outlines) > 50 and shapely.is_valid(outlines).all()
    assert shapely.covers(shapely.box(0, 0, 465, 450), outlines).all()
    areas = [each.measurements["Area µm^2"] for each in everything]
    assert shapely.area(outlines) * 0.44**2 == pytest.approx(areas, rel=0.02)


@pytest.mark.parametrize("objects", ["cells", "stains"])
@pytest.mark.parametrize("tile_side", [64, 192])
def test_tile_size_does_not_change_the_result(original, tmp_path, objects, tile_side):
    expected = found(original, tmp_path / "whole", objects=objects)
    assert len(expected) > 10
    assert_same(found(original, tmp_path / "tiled", objects=objects, tile_side=tile_side), expected)


def test_batches_as_large_as_a_gpus_do_not_change_the_result(original, tmp_path, everything, monkeypatch):
    monkeypatch.setattr("mihc_cli.inference.pools._batch_pixels", lambda threads: 5 * 256 * 256)
    assert_same(found(original, tmp_path, tile_side=128), everything)


def test_only_cells_within_the_chosen_areas_and_outside_ignored_ones_are_kept(slide, tmp_path, everything):
    tumour, core, hole = (
        shapely.Point(140, 150).buffer(130),
        shapely.Point(350, 350).buffer(90),
        shapely.box(0, 0, 99, 450),
    )
    drawn = [
        PathObject(tumour, class_name="Tumour"),
        PathObject(hole, class_name="Ignore*"),
        PathObject(core, kind="tmaCore", name="A-1"),
        PathObject(shapely.box(300, 0, 450, 150), kind="tmaCore", name="A-2", missing=True),
    ]
    write_objects(tmp_path / "slide.geojson", drawn)
    frame = shapely.box(0, 0, 701, 450)
    for within, area in [([], frame), (["tumour "], tumour), (["TMA"], core), (["a-1", "Tumour"], tumour | core)]:
        expected = [each for each in everything if (area - hole).contains(each.geometry.centroid)]
        assert expected
        assert_same(found(slide, tmp_path / "out", within=within, tile_side=128), expected)
    for segment in found(slide, tmp_path / "out", within=["Tumour"], objects="stains"):
        assert (tumour - hole).buffer(0.02).covers(segment.geometry)
    assert "no area or TMA core called Stroma" in annotate([slide], panel="pdac7", within=["Stroma"]).skipped[0]


def test_an_interrupted_run_resumes_and_gives_the_same_file(slide, tmp_path):
    whole, resumed = Counting(), Counting()
    expected = run(slide, tmp_path / "whole", tile_side=128, progress=whole)
    with pytest.raises(KeyboardInterrupt):
        run(slide, tmp_path / "out", tile_side=128, progress=Counting(stop_after=5))
    assert not list((tmp_path / "out").glob("*.geojson"))
    assert run(slide, tmp_path / "out", tile_side=128, progress=resumed).path.read_bytes() == expected.path.read_bytes()
    assert resumed.tiles == whole.tiles - 5
    assert not list(tmp_path.rglob("*.npz"))


def test_a_finished_slide_is_skipped_until_something_changes(slide, tmp_path):
    out = tmp_path / "out"
    first, second = run(slide, out), run(slide, out)
    assert (first.reused, second.reused, second.counts) == (False, True, first.counts)
    write_objects(tmp_path / "slide.geojson", [PathObject(shapely.Point(5, 5), class_name="CD8")])
    assert run(slide, out).reused
    write_objects(tmp_path / "slide.geojson", [PathObject(shapely.box(0, 0, 400, 400), class_name="Ignore*")])
    assert not run(slide, out).reused
    assert not run(slide, out, objects="stains").reused
    assert not run(slide, out).reused
    first.path.unlink()
    assert not run(slide, out).reused
    model, _ = choose_model(tmp_path, None, "pdac7")
    save_model(replace(model, network=model.info.new_network()), tmp_path / "other.safetensors")
    assert not run(slide, out, model=tmp_path / "other.safetensors").reused


def test_labels_are_never_overwritten(slide, tmp_path):
    write_objects(tmp_path / "slide.geojson", [PathObject(shapely.Point(5, 5), class_name="CD8")])
    before = (tmp_path / "slide.geojson").read_bytes()
    assert "holds annotations" in annotate([slide], panel="pdac7", out=tmp_path).failed[0]
    assert (tmp_path / "slide.geojson").read_bytes() == before


def test_bare_glass_gives_an_empty_result(tmp_path):
    glass = write_pyramid(tmp_path / "glass.tif", on_glass(40, 30))
    assert found(glass, tmp_path / "cells") == found(glass, tmp_path / "stains", objects="stains") == []


def test_results_wait_in_a_project_without_qupath(slide, tmp_path, everything):
    project = write_project(tmp_path, {slide: {}})
    before = project.read_bytes()
    first, second = run(project, None), run(project, None)
    assert (first.delivery.outcome, second.delivery.outcome, second.reused) == ("waiting", "waiting", True)
    assert len(read_objects(first.path)) == sum(first.counts.values()) == len(everything)
    assert project.read_bytes() == before


def test_a_corrupt_slide_is_reported_and_the_rest_finish(original, tmp_path):
    folder = tmp_path / "lot [1] été"
    folder.mkdir()
    content = original.read_bytes()
    (folder / "a [red].tif").write_bytes(content[: len(content) // 3])
    (folder / "b.tif").write_bytes(content)
    Image.new("L", (50, 50), 200).save(folder / "c.png")
    before = sorted(folder.rglob("*"))
    done = mihc("annotate", folder, "--panel", "pdac7", "--out", tmp_path / "out")
    assert done.returncode == 1
    assert [line.split(":")[0] for line in done.stderr.splitlines()] == ["Failed", "Error"]
    assert "a [red].tif cannot be read" in done.stderr and "c.png is a greyscale image" in done.stdout
    assert [path.name for path in (tmp_path / "out").glob("*.geojson")] == ["b.geojson"]
    assert sorted(folder.rglob("*")) == before
