import imagecodecs
import numpy as np
import openslide
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from slide_files import textured, write_pyramid

from mihc_cli.errors import MihcError
from mihc_cli.slides.formats import open_reader
from mihc_cli.slides.reader import NotBrightfieldError
from mihc_cli.slides.slide import Slide

PIXELS = textured(150, 101)
PLANES = PIXELS.transpose(2, 0, 1)
WITH_ALPHA = np.dstack([PIXELS, np.full(PIXELS.shape[:2], 255, np.uint8)])


def read_all(path, series=None):
    slide = Slide(path.name, open_reader(path, series))
    return slide.read(0, 0, slide.width, slide.height)


@pytest.mark.parametrize(
    ("name", "pixels", "options"),
    [
        ("strips.tif", PIXELS, {"rowsperstrip": 7, "compression": "lzw"}),
        ("tiles.tif", PIXELS, {"tile": (32, 48), "compression": "zlib", "predictor": True}),
        ("planar.tif", PLANES, {"planarconfig": "separate", "photometric": "rgb", "tile": (32, 32)}),
        ("channels.ome.tif", PLANES, {"photometric": "minisblack", "metadata": {"axes": "CYX"}}),
        ("alpha.tif", WITH_ALPHA, {}),
        ("16-bit.tif", PIXELS * np.uint16(257), {"byteorder": ">"}),
        ("12-bit.tif", np.rint(PIXELS * (4095 / 255)).astype(np.uint16), {}),
    ],
)
def test_every_tiff_layout_gives_the_same_pixels(tmp_path, name, pixels, options):
    tifffile.imwrite(tmp_path / name, pixels, **options)
    assert np.array_equal(read_all(tmp_path / name), PIXELS)


@pytest.mark.parametrize("pixels", [PIXELS, WITH_ALPHA], ids=["rgb", "rgba"])
@pytest.mark.parametrize("bits", [8, 12, 16])
def test_every_png_depth_gives_the_same_pixels(tmp_path, pixels, bits):
    stored = np.rint(pixels * ((2**bits - 1) / 255)).astype(np.uint8 if bits == 8 else np.uint16)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(stored))
    assert np.array_equal(read_all(tmp_path / "a.png"), PIXELS)


@pytest.mark.parametrize("name", ["palette.png", "palette.tif"])
def test_palettes_are_looked_up(tmp_path, name):
    picture = Image.fromarray(PIXELS).quantize(64)
    picture.save(tmp_path / name)
    assert np.abs(read_all(tmp_path / name) - np.asarray(picture.convert("RGB"), int)).max() <= 1


def test_an_orientation_tag_is_not_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(PIXELS).save(tmp_path / "turned.jpg", exif=exif)
    assert read_all(tmp_path / "turned.jpg").shape == PIXELS.shape


def test_a_jpeg_pyramid_agrees_with_openslide(tmp_path):
    path = write_pyramid(tmp_path / "pyramid.tif", textured(512, 384), compression="jpeg")
    slide, oracle = Slide(path.name, open_reader(path)), openslide.OpenSlide(path)
    assert slide.mpp == pytest.approx(0.25)
    for level, downsample in enumerate((1, 2, 4)):
        expected = np.asarray(oracle.read_region((40, 80), level, (70, 60)), int)[..., :3]
        assert np.abs(slide.read(40 // downsample, 80 // downsample, 70, 60, downsample) - expected).max() <= 1


def test_an_aperio_pyramid_agrees_with_openslide(tmp_path):
    path, pixels = tmp_path / "slide.svs", textured(514, 387)
    options = {"compression": "jpeg", "description": "Aperio Image Library|AppMag = 40|MPP = 0.2527", "metadata": None}
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(pixels, tile=(240, 240), **options)
        tiff.write(pixels[::8, ::8], **options)
        tiff.write(pixels[:384:4, :512:4], tile=(240, 240), **options)
    slide, oracle = Slide(path.name, open_reader(path)), openslide.OpenSlide(path)
    assert (slide.mpp, [level.downsample for level in slide.reader.levels]) == (0.2527, [1, 4])
    assert np.array_equal(slide.read(0, 0, 128, 96, 4), np.asarray(oracle.read_region((0, 0), 1, (128, 96)))[..., :3])


def test_each_czi_scene_is_a_series_and_unscanned_parts_are_glass(tmp_path):
    czi = pytest.importorskip("pylibCZIrw.czi", reason="the czi extra is not installed")
    path, bgr = tmp_path / "scenes.czi", np.ascontiguousarray(PIXELS[..., ::-1])
    with czi.create_czi(str(path)) as writer:
        writer.write(bgr, location=(-900, 40), scene=0)
        writer.write(bgr, location=(0, 0), scene=1)
        writer.write(bgr, location=(150, 101), scene=1)
        writer.write_metadata(scale_x=0.22e-6, scale_y=0.22e-6)
    assert np.array_equal(read_all(path, series=0), PIXELS)
    slide = Slide(path.name, open_reader(path, series=1))
    assert slide.mpp == pytest.approx(0.22)
    assert np.array_equal(slide.read(150, 101, 150, 101), PIXELS)
    assert np.abs(slide.read(150, 0, 150, 101) - np.array(slide.white)).max() <= 0.5
    with pytest.raises(MihcError, match="2 scenes"):
        open_reader(path)


def test_a_series_has_its_own_pixels_and_pixel_size(tmp_path):
    with tifffile.TiffWriter(tmp_path / "two.ome.tif") as tiff:
        tiff.write(textured(64, 64, seed=5), metadata={"PhysicalSizeX": 2.0})
        tiff.write(PIXELS, metadata={"PhysicalSizeX": 500, "PhysicalSizeXUnit": "nm"})
    assert np.array_equal(read_all(tmp_path / "two.ome.tif", series=1), PIXELS)
    assert [open_reader(tmp_path / "two.ome.tif", series).mpp for series in (0, 1)] == [2.0, 0.5]


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
@pytest.mark.parametrize(("dpi", "mpp"), [(72, None), (96, None), (300, None), (50_800, pytest.approx(0.5))])
def test_a_print_resolution_is_not_a_pixel_size(tmp_path, name, dpi, mpp):
    Image.fromarray(PIXELS).save(tmp_path / name, dpi=(dpi, dpi))
    assert open_reader(tmp_path / name).mpp == mpp


def test_imagej_calibration_is_a_pixel_size(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, imagej=True, resolution=(4, 4), metadata={"unit": "micron"})
    assert open_reader(tmp_path / "a.tif").mpp == 0.25


@pytest.mark.parametrize(
    ("name", "pixels", "axes", "named"),
    [
        ("grey.png", PLANES[0], None, "greyscale"),
        ("grey-as-rgb.jpg", np.dstack([PLANES[0]] * 3), None, "greyscale"),
        ("dark.png", PIXELS // 8, None, "fluorescence"),
        ("grey.ome.tif", PLANES[0], "YX", "greyscale"),
        ("five.ome.tif", np.stack([PLANES[0]] * 5), "CYX", "fluorescence"),
        ("stack.ome.tif", np.stack([PIXELS] * 2), "ZYXS", "z-stack"),
        ("film.ome.tif", np.stack([PIXELS] * 2), "TYXS", "time series"),
    ],
)
def test_other_kinds_of_image_are_refused_by_name(tmp_path, name, pixels, axes, named):
    if axes:
        tifffile.imwrite(tmp_path / name, pixels, metadata={"axes": axes})
    else:
        Image.fromarray(pixels).save(tmp_path / name)
    with pytest.raises(MihcError, match=named):
        read_all(tmp_path / name)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
@pytest.mark.parametrize("kept", [0, 0.001, 0.5])
def test_a_truncated_file_gets_one_line(tmp_path, name, kept):
    path = tmp_path / name
    Image.fromarray(PIXELS).save(path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(MihcError, match=f"^{name} [^\n]*$"):
        read_all(path)


@pytest.mark.parametrize(
    ("name", "mpp"), [("cmu-1-small-region.svs", 0.499), ("jpeg2000-no-pixel-size.svs", None), ("sm_image.dcm", 0.499)]
)
def test_scanner_files_agree_with_openslide(shared_data, name, mpp):
    path = shared_data / "formats" / name
    slide = Slide(name, open_reader(path))
    x, y = slide.width // 2, slide.height // 2
    size = min(x, y, 300)
    expected = np.asarray(openslide.OpenSlide(path).read_region((x, y), 0, (size, size)))[..., :3]
    assert np.array_equal(slide.read(x, y, size, size), expected)
    assert slide.mpp == pytest.approx(mpp)


def test_an_absurd_size_is_refused_before_any_decoding(tmp_path):
    for name, options, named in [("strip.tif", {}, "too large"), ("tiles.tif", {"tile": (16, 16)}, "limit")]:
        tifffile.imwrite(tmp_path / name, PIXELS, metadata=None, **options)
        with tifffile.TiffFile(tmp_path / name, mode="r+") as tiff:
            tiff.pages.first.tags["ImageWidth"].overwrite(2_000_000_000)
        with pytest.raises(MihcError, match=named):
            read_all(tmp_path / name)


@given(
    st.sampled_from(["a.png", "a.jpg", "a.tif", "a.ome.tif"]), st.lists(st.integers(0, 2**16), min_size=1, max_size=4)
)
def test_a_damaged_header_gives_pixels_or_one_line(tmp_path_factory, name, damage):
    path = tmp_path_factory.mktemp("damaged") / name
    write_pyramid(path, PIXELS, compression="jpeg") if name.endswith("tif") else Image.fromarray(PIXELS).save(path)
    content = bytearray(path.read_bytes())
    for number in damage:
        content[number % 251] = number >> 8 & 255
    path.write_bytes(content)
    try:
        assert Slide(name, open_reader(path)).read(0, 0, 40, 30, 2).shape == (30, 40, 3)
    except MihcError as error:
        assert name in str(error) and "\n" not in str(error)


def test_real_fluorescence_is_named(shared_data):
    with pytest.raises(NotBrightfieldError, match="fluorescence"):
        read_all(shared_data / "formats" / "five-channel-float.tif")
