import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from slide_files import write_project
from translation.translation_files import counts, spots, write_ome

from mihc_cli.errors import MihcError
from mihc_cli.slides.signal_range import signal_range
from mihc_cli.workflows.sources import open_sources
from mihc_cli.workflows.translate_sources import FluorescenceImage

PLANES = spots()
NUCLEI, MARKER = counts(PLANES)
OTHER = counts(spots(seed=1))[0]


def read(path, nuclear="DAPI", marker="Ki67"):
    slide = FluorescenceImage.of(open_sources([path]).images[0], nuclear, marker).open()
    return slide.read(0, 0, slide.width, slide.height).astype(int)


def write_qptiff(path):
    with tifffile.TiffWriter(path) as tiff:
        for plane, name, biomarker in ((NUCLEI, "DAPI", ""), (OTHER, "Opal 520", "CD8"), (MARKER, "Opal 570", "Ki-67")):
            description = (
                '<?xml version="1.0" encoding="utf-16"?><PerkinElmer-QPI-ImageDescription><ImageType>FullResolution'
                f"</ImageType><Name>{name}</Name><Biomarker>{biomarker}</Biomarker></PerkinElmer-QPI-ImageDescription>"
            )
            tiff.write(plane, description=description, software="PerkinElmer-QPI", tile=(32, 32), metadata=None)
        tiff.write(np.zeros((8, 12, 3), np.uint8), software="PerkinElmer-QPI", metadata=None)


WRITERS = {
    "8-bit": lambda path: write_ome(path, np.rint(PLANES * 240).astype(np.uint8) + 5),
    "16-bit strips": lambda path: write_ome(path, counts(PLANES), rowsperstrip=10),
    "float tiles": lambda path: write_ome(path, PLANES.astype(np.float32) * 7.5 - 0.1, tile=(48, 80)),
    "more channels": lambda path: write_ome(path, np.stack([MARKER, OTHER, NUCLEI]), ("KI 67", "CD8", "dapi")),
    "QPTIFF": write_qptiff,
    "ImageJ": lambda path: tifffile.imwrite(
        path, counts(PLANES), imagej=True, metadata={"axes": "CYX", "Labels": ["DAPI", "Ki67"]}
    ),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_every_way_of_saving_gives_the_same_pixels(kind, tmp_path):
    WRITERS[kind](tmp_path / "a.tif")
    expected = np.dstack([0 * PLANES[0], PLANES[1], PLANES[0]]) * 255
    assert np.abs(read(tmp_path / "a.tif") - expected).max() <= 2


@pytest.mark.parametrize("planar", ["contig", "separate"])
def test_fluorescence_saved_as_rgb_has_colours_for_names(planar, tmp_path):
    pixels = np.stack([OTHER, MARKER, NUCLEI], axis=2 if planar == "contig" else 0)
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb", planarconfig=planar, tile=(32, 32))
    assert np.array_equal(
        read(tmp_path / "a.tif", "blue", "green"), read(write_ome(tmp_path / "b.tif", counts(PLANES)))
    )


def test_a_real_qptiff_lists_its_channels(shared_data):
    path = shared_data / "formats" / "five-channel-float.tif"
    assert read(path, marker="Cy3")[..., 2].max() == 255
    with pytest.raises(MihcError, match=r"no channel called Ki67\. Its channels are: Alexa 594, Cy3, Cy5, DAPI, FITC"):
        read(path)


def test_a_project_gives_its_own_names_and_frame(tmp_path):
    path = write_ome(tmp_path / "a.tif", counts(PLANES), ("Ki67", "DAPI"))  # mislabelled, and put right in QuPath
    stated = {"width": 96, "height": 64, "channels": [{"name": "DAPI"}, {"name": "Ki67"}]}
    inner = {"builderType": "uri", "uri": path.as_uri(), "metadata": stated}
    turned = {"builderType": "rotated", "rotation": "ROTATE_90", "builder": inner}
    assert np.array_equal(read(write_project(tmp_path, {path: turned})), np.rot90(read(path, "Ki67", "DAPI"), -1))


def test_a_negative_slide_stays_dark_and_missing_values_are_black(tmp_path):
    planes = np.stack([NUCLEI, np.random.default_rng(0).normal(100, 10, NUCLEI.shape)]).astype(np.float32)
    planes[:, :4] = np.nan
    pixels = read(write_ome(tmp_path / "a.tif", planes))
    assert (pixels[..., 1].max() < 8, pixels[..., 2].max(), pixels[:4].max()) == (True, 255, 0)


def test_unusable_files_name_the_cause(tmp_path):
    noise = np.random.default_rng(0).normal(100, 10, PLANES.shape).astype(np.uint16)
    tifffile.imwrite(tmp_path / "z.tif", np.stack([counts(PLANES)] * 2), ome=True, metadata={"axes": "ZCYX"})
    whole = write_ome(tmp_path / "whole.tif", counts(PLANES))
    (tmp_path / "cut.tif").write_bytes(whole.read_bytes()[:9000])
    for path, cause in (
        (write_ome(tmp_path / "noise.tif", noise), "shows no nuclei in DAPI"),
        (write_ome(tmp_path / "empty.tif", 0 * noise), "shows no nuclei in DAPI"),
        (write_ome(tmp_path / "twice.tif", counts(PLANES), ("DAPI", "DAPI")), "2 channels called DAPI"),
        (tmp_path / "z.tif", "z-stack"),
        (tmp_path / "cut.tif", "cut.tif"),
    ):
        with pytest.raises(MihcError, match=cause):
            read(path)
    with pytest.raises(MihcError, match="the same channel"):
        read(whole, marker="dapi")


@given(st.integers(0, 200_000), st.floats(0.01, 1000), st.floats(-100, 100))
def test_the_range_follows_gain_and_offset_but_not_empty_glass(glass, gain, offset):
    low, high = signal_range(np.append(PLANES[0], np.zeros(glass)) * gain + offset)
    assert ((low - offset) / gain, (high - offset) / gain) == pytest.approx((0, 1), abs=0.02)
