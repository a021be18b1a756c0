import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from slide_files import GLASS, on_glass, textured, write_pyramid

from mihc_cli.slides.formats import open_reader
from mihc_cli.slides.patches import tissue_patches
from mihc_cli.slides.reader import Box
from mihc_cli.slides.slide import Slide

PIXELS = textured(301, 203)


@pytest.fixture(scope="module")
def pyramid(tmp_path_factory):
    return Slide("pyramid", open_reader(write_pyramid(tmp_path_factory.mktemp("slide") / "a.ome.tif", PIXELS)))


def slide_of(pixels, folder):
    Image.fromarray(pixels).save(folder / "field.png", compress_level=0)
    return Slide("field.png", open_reader(folder / "field.png"))


@given(
    corner=st.tuples(st.integers(-20, 60), st.integers(-20, 60)),
    size=st.tuples(st.integers(1, 70), st.integers(1, 70)),
    downsample=st.sampled_from([0.6, 1.0, 1.58, 2.0, 2.007, 3.0, 4.0, 5.3]),
    turns=st.integers(0, 3),
)
def test_a_window_equals_the_same_part_of_a_larger_one(pyramid, corner, size, downsample, turns):
    slide = Slide("view", pyramid.reader, pyramid.frame.cropped(Box(3, 6, 290, 200)).turned(turns))
    whole = slide.read(-20, -20, 150, 150, downsample)
    (x, y), (width, height) = corner, size
    assert np.array_equal(slide.read(x, y, width, height, downsample), whole[y + 20 :, x + 20 :][:height, :width])


@given(st.lists(st.integers(0, 3) | st.tuples(*[st.integers(0, 15)] * 4), max_size=4))
def test_crops_and_turns_compose_as_they_do_on_an_array(pyramid, steps):
    frame, expected = pyramid.frame, PIXELS
    for step in steps:
        if isinstance(step, int):
            frame, expected = frame.turned(step), np.rot90(expected, -step)
        else:
            box = Box(step[0], step[1], frame.size[0] - step[2], frame.size[1] - step[3])
            frame, expected = frame.cropped(box), expected[box.y0 : box.y1, box.x0 : box.x1]
    slide = Slide("view", pyramid.reader, frame)
    assert np.array_equal(slide.read(0, 0, slide.width, slide.height), expected)


@pytest.mark.parametrize(("enlarge", "reduce"), [(1, 2), (1, 3), (2, 3), (2, 5)])
def test_downsampling_averages_areas(tmp_path, enlarge, reduce):
    fine = PIXELS.repeat(enlarge, 0).repeat(enlarge, 1)[: 40 * reduce, : 50 * reduce]
    expected = fine.reshape(40, reduce, 50, reduce, 3).mean(axis=(1, 3))
    assert np.abs(slide_of(PIXELS, tmp_path).read(0, 0, 50, 40, reduce / enlarge) - expected).max() <= 0.51


def test_reads_come_from_the_nearest_level_with_enough_detail(pyramid, monkeypatch):
    slide, levels, block = Slide("fresh", pyramid.reader), [], pyramid.reader.block
    assert slide.white
    monkeypatch.setattr(pyramid.reader, "block", lambda level, *place: levels.append(level) or block(level, *place))
    for x, downsample in ((0, 1.5), (0, 1.97), (40, 3.5), (0, 9)):
        slide.read(x, 0, 4, 4, downsample)
    assert levels == [0, 1, 1, 2]


def test_only_a_near_downsample_is_snapped(pyramid):
    assert [pyramid.snapped(value) for value in (2.007, 0.99, 1.58, 0.4, 5.9)] == [2, 1, 1.58, 0.4, 5.9]


def test_transparent_and_off_slide_pixels_are_glass(tmp_path):
    pixels = np.dstack([on_glass(200, 160), np.full((160, 200), 255, np.uint8)])
    pixels[40:90, 50:120] = 0
    window = slide_of(pixels, tmp_path).read(-30, -30, 200, 200, 1.58)
    assert np.abs(window.astype(int) - GLASS).max() <= 3


@pytest.mark.parametrize("padding", [0, 255])
def test_scanner_padding_is_neither_glass_level_nor_tissue(tmp_path, padding):
    pixels = on_glass(640, 480)
    pixels[:, 250:] = padding
    pixels[100:200, 50:150] = textured(100, 100)
    slide = slide_of(pixels, tmp_path)
    assert slide.white == pytest.approx(GLASS, abs=1.5)
    assert slide.overview.tissue.at(np.array([[100, 150], [400, 150], [100, 400]])).tolist() == [True, False, False]
    assert slide.read(200, 0, 100, 100).min() > 220


def test_black_stain_at_the_edge_is_not_padding(tmp_path):
    pixels = on_glass(640, 480)
    pixels[:40, 100:140] = 0
    assert slide_of(pixels, tmp_path).read(100, 0, 40, 40).max() == 0


def test_pale_stroma_is_tissue_and_patches_fall_on_it(tmp_path):
    pixels = on_glass(800, 600)
    pixels[300:500, 400:700] -= np.array([10, 9, 4], np.uint8)
    slide = slide_of(pixels, tmp_path)
    assert slide.overview.tissue.pixels[75:125, 100:175].all()
    centres = (tissue_patches(slide, 2.0, 32, 200, np.random.default_rng(0)) + 16) * 2
    assert (centres.min(axis=0) >= (385, 285)).all() and (centres.max(axis=0) <= (715, 515)).all()
    assert (np.ptp(centres, axis=0) > (280, 180)).all()


def test_bare_glass_has_no_patches(tmp_path):
    assert len(tissue_patches(slide_of(on_glass(200, 200), tmp_path), 1.0, 32, 5, np.random.default_rng(0))) == 0


def test_saturated_glass_is_the_glass_level_when_only_stain_is_left(tmp_path):
    pixels = np.full((200, 200, 3), 255, np.uint8)
    pixels[50:100, 50:100] = (120, 60, 150)
    assert slide_of(pixels, tmp_path).white == (255, 255, 255)
