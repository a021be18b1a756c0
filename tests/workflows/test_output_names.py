import shutil

import pytest
from slide_files import on_glass, simulated, write_project, write_pyramid

from mihc_cli.workflows.annotate import annotate
from mihc_cli.workflows.output_names import claim_stem, stem_in
from mihc_cli.workflows.report import report
from mihc_cli.workflows.sources import open_sources
from mihc_cli.workflows.unmix import unmix


@pytest.fixture
def cases(tmp_path, monkeypatch):
    """Two cases, each with a `slide.tif`. The second has half the tissue."""
    monkeypatch.setenv("PAQUO_QUPATH_DIR", "none")
    slides = []
    for name, width in (("first", 192), ("second", 96)):
        pixels = on_glass(256, 192)
        pixels[:, :width] = simulated(192)[:, :width]
        (tmp_path / name).mkdir()
        slides.append(write_pyramid(tmp_path / name / "slide.tif", pixels, mpp=0.55))
    return slides


def test_a_later_run_keeps_the_cells_of_another_slide_of_that_name_and_the_report_tells_them_apart(cases, tmp_path):
    out = tmp_path / "out"
    first, second, again = (annotate([slide], panel="pdac7", out=out).done[0] for slide in (*cases, cases[0]))
    assert (first.path.name, second.path.name) == ("slide.geojson", "slide-2.geojson")
    assert again.reused and again.path == first.path and first.counts != second.counts
    reported = report(cases[::-1], results=out, out=tmp_path / "report").cohorts[0].rows("image")
    assert [row["cells"] for row in reported] == [sum(each.counts.values()) for each in (second, first)]


def test_maps_of_two_slides_of_one_name_are_both_kept(cases, tmp_path):
    maps = [unmix([slide], panel="pdac7", out=tmp_path / "out").done[0].concentrations for slide in cases]
    assert [path.name for path in maps] == ["slide.concentrations.ome.tif", "slide-2.concentrations.ome.tif"]


def test_an_image_keeps_its_name_when_moved_rescanned_or_added_to_a_project(cases, tmp_path):
    def image(path):
        return open_sources([path]).images[0]

    out = tmp_path / "out"
    assert [claim_stem(out, image(slide)) for slide in cases] == ["slide", "slide-2"]
    moved = shutil.move(cases[1].parent, tmp_path / "moved") / "slide.tif"
    assert stem_in(out, image(moved)) == "slide-2"
    assert stem_in(out, image(write_project(tmp_path, {moved: {}}))) == "slide-2"
    write_pyramid(cases[0], on_glass(64, 64), mpp=0.55)
    assert stem_in(out, image(cases[0])) == "slide"


def test_two_entries_of_the_same_pixels_get_a_name_each(cases, tmp_path):
    copy = shutil.copytree(cases[1].parent, tmp_path / "copy") / "slide.tif"
    project = write_project(tmp_path, {cases[1]: {}, copy: {}})
    images = open_sources([cases[0]]).images + open_sources([project]).images
    for _ in range(2):
        assert [claim_stem(tmp_path / "out", image) for image in images] == ["slide", "slide-2", "slide-3"]
