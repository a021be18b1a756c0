import json
from xml.etree import ElementTree

import numpy as np
import pytest
import shapely
import tifffile
from slide_files import on_glass, simulated, write_project, write_pyramid

from mihc_cli.errors import MihcError
from mihc_cli.inference.detector import Detector
from mihc_cli.objects.geojson import write_objects
from mihc_cli.objects.path_object import PathObject
from mihc_cli.workflows.models import choose_model
from mihc_cli.workflows.sources import open_sources
from mihc_cli.workflows.unmix import unmix


@pytest.fixture
def slide(tmp_path, monkeypatch):
    """Tissue across the edge between the first two of three tiles."""
    monkeypatch.setenv("PAQUO_QUPATH_DIR", "none")
    pixels = on_glass(2101, 256)
    pixels[:, 896:1152] = simulated(256)
    return write_pyramid(tmp_path / "côlon.tif", pixels, mpp=0.55)


def test_maps_equal_one_pass_over_the_tissue_and_describe_themselves(slide, tmp_path):
    written = unmix([slide], panel="pdac7", out=tmp_path / "out").done[0]
    model, _ = choose_model(tmp_path, None, "pdac7")
    opened, detector = open_sources([slide]).images[0].open(), Detector(model)
    maps = detector.maps(opened.read(832, -64, 384, 384)[None], opened.white)[0]
    with tifffile.TiffFile(written.concentrations) as tiff:
        levels = [level.asarray() for level in tiff.series[0].levels]
        pixels = ElementTree.fromstring(tiff.ome_metadata).find("{*}Image/{*}Pixels")
    assert [level.shape for level in levels] == [(7, 256, 2101), (7, 128, 1051), (7, 64, 526)]
    assert levels[0].max() > 0.5
    assert np.abs(levels[0][..., 896:1152] - detector.concentrations(maps)[:, 64:-64, 64:-64].numpy()).max() < 0.005
    assert np.allclose(levels[2][..., :525], levels[0][..., :2100].reshape(7, 64, 4, 525, 4).mean(axis=(2, 4)))
    assert float(pixels.get("PhysicalSizeX")) == pytest.approx(0.55)
    colours = {
        each.get("Name"): int(each.get("Color")).to_bytes(4, signed=True) for each in pixels.iterfind("{*}Channel")
    }
    assert colours == {dye.name: bytes([*dye.rgb, 255]) for dye in model.panel.dyes}
    stains = tifffile.imread(written.segmentation)
    assert (stains[:, 896:1152] == detector.segmentation(maps)[64:-64, 64:-64].numpy()).mean() > 0.999
    assert np.array_equal(tifffile.imread(written.segmentation, level=1), stains[::2, ::2])
    assert unmix([slide], panel="pdac7", out=tmp_path / "out").done[0].reused


def test_maps_are_zero_outside_the_chosen_area(slide, tmp_path):
    write_objects(tmp_path / "côlon.geojson", [PathObject(shapely.box(1000, 20, 1100, 200), class_name="Tumour")])
    total = tifffile.imread(unmix([slide], panel="pdac7", within=["Tumour"]).done[0].concentrations).sum(axis=0)
    rows, columns = np.nonzero(total)
    assert (columns.min(), rows.min(), columns.max(), rows.max()) == (1000, 20, 1099, 199)


def test_maps_join_the_project_once_and_are_never_taken_for_slides(slide, tmp_path):
    project = write_project(tmp_path, {slide: {}})
    (tmp_path / "data" / "2").mkdir(parents=True)
    before = json.loads(project.read_bytes())
    for _ in range(2):
        assert len(unmix([project], panel="pdac7", add_to_project=True).done) == 1
    after = json.loads(project.read_bytes())
    assert after["images"][0] == before["images"][0]
    assert ([each["entryID"] for each in after["images"]], after["lastID"]) == ([1, 3, 4], 4)
    with pytest.raises(MihcError, match="needs every source to be a QuPath project"):
        unmix([slide], panel="pdac7", add_to_project=True)
