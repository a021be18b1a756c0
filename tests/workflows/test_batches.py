"""What `annotate` makes of other staining runs, of artefacts and of controls."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import shapely
from slide_files import GLASS, simulated, write_pyramid

from mihc_cli.errors import MihcError
from mihc_cli.networks.model import ModelClass, save_model
from mihc_cli.objects.artefacts import read_artefacts, store_artefacts
from mihc_cli.objects.geojson import read_header, read_objects
from mihc_cli.objects.labels import Labels
from mihc_cli.objects.path_object import PathObject
from mihc_cli.stains.optics import hues, optical_density, transmitted
from mihc_cli.training.classes import DottedClass, model_classes
from mihc_cli.training.new_panel import is_new_panel
from mihc_cli.training.patches import Patch
from mihc_cli.training.pigment import Deposits
from mihc_cli.training.targets import Targets
from mihc_cli.workflows.annotate import annotate
from mihc_cli.workflows.models import choose_model

MPP = 0.55
BAND = np.s_[200:340]
INSIDE = shapely.box(40, 230, 720, 310)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return choose_model(tmp_path_factory.getbasetemp(), None, "pdac7")[0]


@pytest.fixture(scope="module")
def density(model):
    """760 × 560 pixels of pale stroma with a nucleus every 20 pixels, and glass below."""
    rng = np.random.default_rng(0)
    nuclei = np.zeros((560, 760), np.float32)
    for x, y in np.mgrid[10:760:20, 10:520:20].reshape(2, -1).T + rng.integers(-4, 5, (38 * 26, 2)):
        cv2.circle(nuclei, (int(x), int(y)), 5, (1,), -1)
    amount = cv2.GaussianBlur(nuclei * rng.uniform(0.5, 1.3, nuclei.shape), (0, 0), 0.6) + 0.2
    amount[520:] = 0
    return amount[..., None] * (0.6 * hues(model.panel.densities()[-1]) + 0.4 / 3)


def run(folder, pixels, **options):
    slide = folder / "slide.tif"
    write_pyramid(slide, pixels, mpp=MPP)
    [done] = annotate([slide], panel="pdac7", **options).done
    return done, read_objects(done.path)


def count(cells, area):
    return sum(area.contains(cell.geometry.centroid) for cell in cells)


def spoiled(density, kind):
    density = density.copy()
    if kind == "Pen mark":
        density[BAND] += optical_density((40, 150, 95), GLASS)
    elif kind == "Fold":
        density[BAND] += density[7:147, ::-1] + density[370:510]
    else:
        density[BAND] = cv2.GaussianBlur(density, (0, 0), 5)[BAND]
    return transmitted(density, GLASS)


def test_counterstain_alone_gives_no_positives_and_no_artefacts(density, tmp_path):
    done, cells = run(tmp_path, transmitted(density * 2, GLASS))
    assert len(cells) > 800 and {cell.class_name for cell in cells} == {"Unstained"} and not done.left_out
    calls = [value for cell in cells for name, value in cell.measurements.items() if name.endswith(": Positive")]
    assert calls == [0] * 6 * len(cells)


@pytest.mark.parametrize("kind", ["Pen mark", "Fold", "Blur"])
def test_an_artefact_has_no_cells_and_its_area_is_stored(density, tmp_path, kind):
    done, cells = run(tmp_path, spoiled(density, kind))
    [area] = read_artefacts(done.path)
    assert area.class_name == kind and area.geometry.covers(INSIDE)
    assert 0.5 < done.left_out[kind] / (760 * 140 * MPP**2 / 1e6) < 1.8
    assert count(cells, INSIDE) == 0 and count(cells, shapely.box(0, 0, 760, 120)) > 0.9 * 38 * 6


@pytest.mark.parametrize("objects", ["cells", "stains"])
def test_ink_is_left_out_alike_at_any_tile_size_unless_it_is_kept(density, tmp_path, objects):
    pixels = spoiled(density, "Pen mark")[160:416, :256]
    pixels[200:] = GLASS
    (whole, found), (tiled, again) = (
        run(tmp_path, pixels, objects=objects, tile_side=side, out=tmp_path / str(side)) for side in (64, 256)
    )
    assert whole.left_out == tiled.left_out and len(found) == len(again)
    kept, more = run(tmp_path, pixels, objects=objects, keep_artefacts=True, out=tmp_path / "64")
    assert not kept.left_out and not count(found, shapely.box(0, 50, 256, 170)) and len(more) > len(found)


def test_a_smooth_sheet_of_the_tumour_stain_is_not_ink(density, model, tmp_path):
    sheet = density[300:].copy()
    sheet[40:180] += model.panel.densities()[-2]
    assert not run(tmp_path, transmitted(sheet, GLASS))[0].left_out


def test_a_run_within_an_area_keeps_the_artefacts_outside_it(tmp_path):
    results = tmp_path / "cells.geojson"
    store_artefacts(results, {"Blur": shapely.box(0, 0, 100, 10)}, None)
    store_artefacts(results, {"Fold": shapely.box(0, 0, 5, 10)}, shapely.box(0, 0, 40, 40))
    assert {each.class_name: each.geometry.area for each in read_artefacts(results)} == {"Blur": 600, "Fold": 50}


def test_a_weak_slide_measures_weak_and_a_tinted_one_the_same(tmp_path):
    pixels = simulated(360).copy()
    pixels[:40] = GLASS

    def stain(image):
        _, cells = run(tmp_path, image)
        stained = [cell for cell in cells if cell.class_name != "Unstained"]
        return np.mean([cell.measurements[f"{cell.class_name}: Mean"] for cell in stained])

    usual = stain(pixels)
    assert stain(transmitted(optical_density(pixels, GLASS) * 0.75, GLASS)) == pytest.approx(0.75 * usual, rel=0.1)
    assert stain((pixels * (1, 0.96, 0.92)).round().astype(np.uint8)) == pytest.approx(usual, rel=0.03)


def test_double_positives_get_derived_classes_on_request_and_results_name_their_model(density, model, tmp_path):
    ring = np.zeros((260, 300), np.float32)
    for x in range(30, 280, 40):
        cv2.circle(ring, (x, 100), 6, (1,), 4)
    yellow, teal = model.panel.densities()[:2]
    ring = cv2.GaussianBlur(ring, (0, 0), 0.7)[..., None]
    pixels = transmitted(density[300:, :300] * 0.5 + ring * (yellow + teal) * 0.7, GLASS)
    plain, cells = run(tmp_path, pixels)
    both = sum(cell.measurements["CD3: Positive"] * cell.measurements["CD4: Positive"] for cell in cells)
    assert both >= 6 and "CD3: CD4" not in plain.counts
    assert read_header(plain.path)["runs"][0]["provenance"]["model"] == model.fingerprint
    [derived] = annotate([tmp_path / "slide.tif"], panel="pdac7", derived_classes=True).done
    assert derived.counts["CD3: CD4"] == both and ("CD3", "CD8") in [pair[:2] for pair in derived.unclear]
    with pytest.raises(MihcError, match="--derived-classes"):
        annotate([tmp_path / "slide.tif"], panel="pdac7", derived_classes=True, objects="stains")


@pytest.mark.parametrize("name", ["Carbon", "pigment*", "Pigment: melanin"])
def test_pigment_is_learned_as_a_class_of_no_stain(model, name):
    assert list(Labels.of([PathObject(shapely.Point(1, 1), class_name=name)]).dots) == [name]
    black = DottedClass(name, None, 3, np.full((3, 49, 49, 3), 2, np.float32))
    classes = model_classes(model.panel, [black], ())
    assert classes[0].stain is None and "CD16" in [each.name for each in classes]
    assert not Targets(model.info.model_copy(update={"classes": classes})).dye_classes[:, 0].any()


def test_pigment_is_not_among_the_results(model, tmp_path):
    before, _ = run(tmp_path, simulated(360))
    classes = [each.model_copy(update={"name": each.name.replace("CD16", "Carbon")}) for each in model.info.classes]
    save_model(replace(model, info=model.info.model_copy(update={"classes": tuple(classes)})), tmp_path / "m")
    after, cells = run(tmp_path, simulated(360), model=tmp_path / "m")
    assert before.counts.pop("CD16") > 10 and after.counts == pytest.approx(before.counts, abs=2)
    assert len(cells) == sum(after.counts.values())


def test_a_panel_is_new_unless_it_has_all_of_a_shipped_ones_colours(model):
    stains = model.panel.stains
    assert not is_new_panel(model.panel.model_copy(update={"stains": stains[::-1]}))
    assert is_new_panel(model.panel.model_copy(update={"stains": stains[:4]}))


def test_dotted_pigment_is_copied_onto_other_crops_with_a_dot(model):
    rgb = np.full((64, 64, 3), 200, np.uint8)
    rgb[30:35, 30:35] = 20
    patch = Patch(rgb, (200,) * 3, np.array([[32.0, 32.0]]), np.array([0]), np.array([True]), np.empty(0))
    info = model.info.model_copy(update={"classes": (ModelClass(name="Carbon", color=(0, 0, 0)), *model.info.classes)})
    blank = np.zeros((96, 96, 3), np.float32), np.empty((0, 2)), np.empty(0, int)
    assert not Deposits(model.info, [patch]).scattered(*blank, np.random.default_rng(0))[0].any()
    density, dots, classes = Deposits(info, [patch]).scattered(*blank, np.random.default_rng(0))
    assert len(dots) and (classes == 0).all() and (density[tuple(dots.astype(int).T[::-1])] > 1).all()
