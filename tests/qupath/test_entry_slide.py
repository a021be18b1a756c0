import numpy as np
import pytest
from PIL import Image
from qupath.support import edit_record
from slide_files import textured, write_leica, write_project

from mihc_cli.errors import MihcError
from mihc_cli.qupath.entry_slide import open_entry, open_file
from mihc_cli.qupath.image_server import QuPathReader
from mihc_cli.qupath.project import open_project
from mihc_cli.slides.slide import Slide

OPENSLIDE = "qupath.lib.images.servers.openslide.OpenslideServerBuilder"
PIXELS = textured(192, 128)


def whole(slide):
    return slide.read(0, 0, slide.width, slide.height)


def test_rotated_and_cropped_entries_are_views_of_the_file(project):
    plain, _, _, rotated, cropped = (whole(open_entry(entry)) for entry in project.entries)
    assert np.array_equal(rotated, np.rot90(plain, -1))
    assert np.array_equal(cropped, plain[32:192, 64:264])


def test_every_entry_has_the_pixels_that_qupath_shows(qupath, project):
    for entry in project.entries:
        shown = Slide(entry.name, QuPathReader(entry.name, entry.builder))
        assert np.array_equal(whole(open_entry(entry)), whole(shown))


def test_qupath_too_ignores_an_orientation_tag(qupath, tmp_path):
    exif, path = Image.Exif(), tmp_path / "turned.jpg"
    exif[0x0112] = 6
    Image.fromarray(PIXELS).save(path, exif=exif, subsampling=0)
    shown = Slide(path.name, QuPathReader(path.name, {"uri": path.as_uri()}))
    assert np.abs(whole(open_file(path)).astype(int) - whole(shown)).max() <= 4


@pytest.mark.parametrize(("args", "corner"), [([], (0, 0)), (["--no-crop"], (70, 30))])
def test_openslide_bounds_are_the_frame_unless_cropping_is_off(tmp_path, args, corner):
    scan = write_leica(tmp_path / "scan.scn", PIXELS, (70, 30))
    project = open_project(write_project(tmp_path, {scan: {"providerClassName": OPENSLIDE, "args": args}}))
    slide = open_entry(project.entries[0])
    assert (slide.width, slide.height) == (192 + 2 * corner[0], 128 + 2 * corner[1])
    assert np.array_equal(slide.read(*corner, 192, 128), PIXELS)
    assert np.abs(slide.read(corner[0] - 20, 0, 20, 100) - np.array(slide.white)).max() <= 0.5


def test_a_file_of_another_size_is_refused(project):
    entry = edit_record(project, 0, lambda record: record["serverBuilder"]["metadata"].update(width=999))
    with pytest.raises(MihcError, match="999 × 256 pixels in the project but 320 × 256"):
        open_entry(entry)


def test_a_format_that_only_qupath_reads_says_how_to_convert_it(tmp_path):
    (tmp_path / "slide.vsi").write_bytes(b"II*\0")
    with pytest.raises(MihcError, match=r"slide\.vsi .* OME-TIFF"):
        open_file(tmp_path / "slide.vsi")


def test_a_format_that_only_qupath_reads_goes_through_its_server(qupath, tmp_path):
    picture = Image.fromarray(textured(1100, 70))
    picture.save(tmp_path / "slide.pnm")
    project = open_project(write_project(tmp_path, {tmp_path / "slide.pnm": {"args": []}}))
    assert np.array_equal(whole(open_entry(project.entries[0])), picture)
