"""The report's figures against known truth. Only the tests of the page draw it, since that is the slow part."""

import csv
import json
from base64 import b64decode
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pyarrow.parquet as pq
import pytest
import shapely
from constructed_study import CLASSES, MPP, TISSUE, mm2, scattered, squares, write_image, write_slide
from pytest import approx
from scipy.spatial.distance import cdist
from typer.testing import CliRunner

from mihc_cli.analysis import page, pictures
from mihc_cli.analysis.agreement import limits_of_agreement
from mihc_cli.cli.main import app
from mihc_cli.errors import MihcError
from mihc_cli.objects.artefacts import store_artefacts
from mihc_cli.objects.cells import CellClass, Cells
from mihc_cli.objects.geojson import write_cells
from mihc_cli.objects.path_object import PathObject
from mihc_cli.workflows import report as workflow
from mihc_cli.workflows.report import Questions, report

RING = shapely.box(200, 200, 600, 600).difference(shapely.box(300, 300, 400, 400))
OVERLAPPING = shapely.box(500, 40, 800, 400)  # reaches over the ring, the glass and the tissue's hole
CELLS = scattered()
XY = CELLS.centroids()


@pytest.fixture(autouse=True)
def plain_page(monkeypatch):
    monkeypatch.setattr(workflow, "write_page", lambda path, *_: path.write_text(page.GENERATOR))
    monkeypatch.setattr(pictures, "GALLERY_CELLS", 1)
    monkeypatch.setattr(pictures, "MAP_SIDE", pictures.DENSITY_SIDE)


def rows(result, table="regions", **wanted):
    found = pq.read_table(result.page.with_name(f"{table}.parquet")).to_pylist()
    return [row for row in found if all(row[key] == value for key, value in wanted.items())]


def inside(area):
    return shapely.intersects_xy(area, *XY.T)


def assert_figures(row, area, counted=True):
    here, tissue = inside(area), mm2(area & TISSUE)
    denominator = here & counted
    assert (row["cells"], row["denominator_cells"], row["tissue_mm2"]) == (
        here.sum(),
        denominator.sum(),
        approx(tissue),
    )
    for place, each in enumerate(CLASSES):
        count = (here & (CELLS.class_index == place)).sum()
        assert row[f"Class {each.name}: count"] == count
        assert row[f"Class {each.name}: per mm2"] == approx(count / tissue)
    calls = {stain: CELLS.measurements[f"{stain}: Positive"] > 0 for stain in ("CD3", "CD8")}
    for stain, positive in calls.items():
        means = CELLS.measurements[f"{stain}: Mean"][denominator & positive]
        levels = len(means) + (means >= 0.4).sum() + (means >= 0.6).sum()
        assert row[f"Marker {stain}: percent"] == approx(100 * len(means) / denominator.sum())
        assert row[f"Marker {stain}: H-score"] == approx(100 * levels / denominator.sum())
        assert row[f"Marker {stain}: positive cell area mm2"] == approx((here & positive).sum() * 16e-6)
    assert row["Pair CD3+CD8: count"] == (here & calls["CD3"] & calls["CD8"]).sum()


def test_regions_with_holes_and_overlaps(tmp_path):
    ignored, pen = shapely.box(950, 0, 1200, 250), shapely.box(0, 696, 300, 800)
    annotations = [
        PathObject(RING, class_name="Stroma", name="ring"),
        PathObject(OVERLAPPING, class_name="stroma", name="over"),
        PathObject(ignored, class_name="Ignore*"),
    ]
    path = write_image(tmp_path, "a", CELLS[~inside(pen)], annotations)
    store_artefacts(path, {"Pen mark": pen}, replaced=None)

    result = report([tmp_path])

    assert_figures(*rows(result, region_kind="image"), TISSUE - ignored - pen)
    assert_figures(*rows(result, region="ring"), RING)
    assert_figures(*rows(result, region="over"), OVERLAPPING)
    assert_figures(*rows(result, region_kind="annotation class"), RING | OVERLAPPING)
    assert rows(result, region="over")[0]["area_mm2"] == approx(mm2(OVERLAPPING))
    assert len(rows(result, "cells", annotation="over")) == inside(OVERLAPPING).sum()  # the smaller of the two
    assert len(rows(result, "cells", annotation="ring")) == inside(RING - OVERLAPPING).sum()


@pytest.mark.parametrize(
    ("questions", "name", "counted"),
    [
        (Questions(exclude=("unstained",)), "all cells except unstained", CELLS.class_index < 2),
        (Questions(denominator=("CD3+",)), "CD3+ cells", CELLS.measurements["CD3: Positive"] > 0),
        (Questions(denominator=("CD3", "CD8")), "CD3 or CD8 cells", CELLS.class_index < 2),
    ],
)
def test_the_denominator_is_chosen_and_named(tmp_path, questions, name, counted):
    write_image(tmp_path, "a", CELLS)
    [row] = rows(report([tmp_path], questions=questions))
    assert_figures(row, TISSUE, counted)
    assert row["denominator"] == name
    assert row["Class CD8: percent"] == approx(100 * (counted & (CELLS.class_index == 1)).sum() / counted.sum())
    assert row["Class Unstained: percent"] == (0 if "+" in name else None)


def test_densities_are_of_the_area_that_was_annotated(tmp_path):
    annotations = [PathObject(RING, name="ring"), PathObject(shapely.box(950, 550, 1000, 600), name="elsewhere")]
    write_image(tmp_path, "a", CELLS[inside(RING)], annotations, area=RING)
    result = report([tmp_path])
    assert_figures(*rows(result, region_kind="image"), RING)
    assert not rows(result, region="elsewhere")


def test_distances_and_bands_of_a_drawn_tumour(tmp_path):
    tumor = shapely.box(-20, 0, 640, 800)  # only its right side is a border: the rest is the image's edge
    write_image(tmp_path, "a", CELLS, [PathObject(tumor, class_name="Tumour")])

    result = report([tmp_path], questions=Questions(bands=(50, 100)))

    cells = rows(result, "cells")
    assert [row["distance_to_tumor_um"] for row in cells] == approx((XY[:, 0] - 640) * MPP, abs=0.006)
    bands = rows(result, region_kind="margin band")
    assert [row["region"] for row in bands[:3]] == ["inside over 100 µm", "inside 50 to 100 µm", "inside 0 to 50 µm"]
    edges = [0, 440, 540, 640, 740, 840, 1200]
    for row, left, right in zip(bands, edges[:-1], edges[1:], strict=True):
        assert_figures(row, shapely.box(left, 0, right, 800))


def test_with_none_drawn_the_border_follows_the_tumour_cells(tmp_path):
    nest = np.mgrid[200:501:20, 200:601:20].reshape(2, -1).T
    classes = (CellClass("K17", (9, 9, 9)), CLASSES[1])
    write_image(tmp_path, "a", squares([*nest, (604, 400), (350, 410)], [0] * len(nest) + [1, 1], classes))
    result = report([tmp_path], questions=Questions(tumor="k17"))
    distances = [row["distance_to_tumor_um"] for row in rows(result, "cells", **{"class": "CD8"})]
    assert distances == approx([50, -77], abs=4)
    assert rows(result)[0]["tumor_border"] == "k17 cells"


def test_tma_cores_have_their_own_rows_and_neighbours(tmp_path):
    areas = [shapely.box(120, 120, 400, 680), shapely.box(400, 120, 680, 680), shapely.box(920, 120, 1080, 680)]
    cores = [
        PathObject(area, "tmaCore", name=f"A-{n}", missing=n == 2, metadata={"Case ID": f"P{n}"})
        for n, area in enumerate(areas)
    ]
    write_image(tmp_path, "a", CELLS, cores)

    result = report([tmp_path])

    assert [row["TMA Case ID"] for row in result.cohorts[0].samples] == ["P0", "P1"]
    for number, area in enumerate(areas[:2]):
        assert_figures(*rows(result, region=f"A-{number}"), area)
        apart = cdist(*(XY[inside(area) & (CELLS.class_index == place)] for place in (0, 1))) * MPP
        [row] = rows(result, "neighbours", tma_core=f"A-{number}", from_class="CD3", to_class="CD8")
        assert (row["median_nearest_um"], row["pairs"]) == (approx(np.median(apart.min(axis=1))), (apart <= 30).sum())
        own = rows(result, "cells", tma_core=f"A-{number}", **{"class": "CD3"})
        assert [cell["Nearest CD8 um"] for cell in own] == approx(apart.min(axis=1), abs=0.006)


def test_stained_area_is_cut_to_each_region(tmp_path):
    write_image(tmp_path, "a", CELLS, [PathObject(RING, name="ring")])
    stain = shapely.box(150, 250, 450, 450).difference(shapely.box(220, 260, 240, 280))
    header = {"version": 1, "runs": [{"area": None, "provenance": {"model": "aaaa"}}]}
    write_cells(tmp_path / "mihc/stains/a.geojson", [Cells(CLASSES, np.array([stain]), np.array([1]), {})], header)
    whole, ring = rows(report([tmp_path]))
    assert (whole["Marker CD8: stained area mm2"], whole["Marker CD3: stained area mm2"]) == (approx(mm2(stain)), 0)
    assert ring["Marker CD8: stained area percent of tissue"] == approx(100 * (stain & RING).area / RING.area)


def test_results_of_the_first_release_with_no_model_calls_or_pixel_size(tmp_path):
    old = replace(CELLS, measurements={k: v for k, v in CELLS.measurements.items() if "Positive" not in k})
    write_image(tmp_path, "a", old[inside(RING)], [PathObject(RING, class_name="Stroma")], None, calibrated=False)
    row = rows(report([tmp_path], within=["stroma"]))[0]
    assert (row["model"], row["tissue_mm2"]) == ("not recorded", approx(mm2(RING)))
    assert row["Marker CD3: count"] == row["Class CD3: count"] == (inside(RING) & (CELLS.class_index == 0)).sum()
    assert "Pair CD3+CD8: count" not in row


def test_models_are_pooled_only_when_asked(tmp_path):
    write_image(tmp_path, "a", CELLS[:20])
    write_image(tmp_path, "b", squares(XY[:5], 0, (CellClass("Mitosis", (1, 2, 3)),)))
    write_image(tmp_path, "c", CELLS[:30], model="bbbb")
    apart, pooled = report([tmp_path]), report([tmp_path], pool_models=True)
    assert [sum(cohort.counts.values()) for cohort in apart.cohorts] == [25, 30]
    assert [sum(cohort.counts.values()) for cohort in pooled.cohorts] == [55]
    assert [row["Class Mitosis: count"] for row in rows(pooled)] == [0, 5, None]


def test_folders_annotated_apart_are_reported_together(tmp_path):
    write_image(tmp_path / "one", "a", CELLS[:20])
    write_image(tmp_path / "two", "a", CELLS[:30])
    result = report([tmp_path / "one", tmp_path / "two"])
    assert [(row["image_id"], row["cells"]) for row in rows(result)] == [("a", 20), ("a-2", 30)]


def test_agreement_counts_the_dots_of_reviewed_regions_and_examples(tmp_path):
    regions = [shapely.box(200, 200, 400, 400), shapely.box(400, 200, 600, 400)]
    found = [(250, 250), (300, 300), (350, 350), (450, 250), (1000, 600)]
    dots = [(252, 250), (450, 253), (500, 300), (550, 350), (1000, 603), (1000, 200)]
    annotations = [PathObject(area, class_name="Region*", metadata={"mihc.draft": "1"}) for area in regions]
    write_image(
        tmp_path, "a", squares(found, 1), [*annotations, PathObject(shapely.MultiPoint(dots), class_name="cd8")]
    )
    result = report([tmp_path])
    figures = [(row["dotted_region"], row["dots"], row["cells"], row["matched"]) for row in rows(result, "agreement")]
    assert figures == [(1, 1, 3, 1), (2, 3, 1, 1), (None, 2, None, 1)]
    assert limits_of_agreement(result.cohorts[0].comparisons[:2]) == approx((0, -1.96 * 8**0.5, 1.96 * 8**0.5))


def test_a_refused_report_leaves_the_earlier_one_and_the_users_files(tmp_path):
    write_image(tmp_path, "a", CELLS[:20])
    folder = report([tmp_path]).page.parent
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(MihcError, match=r"--exclude Unstianed names nothing.*CD8"):
        report([tmp_path], questions=Questions(exclude=("Unstianed",)))
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == before
    (tmp_path / "cells.csv").write_text("mine")
    with pytest.raises(MihcError, match="would be lost"):
        report([tmp_path], out=tmp_path)
    with pytest.raises(MihcError, match="Run mihc annotate"):
        report([tmp_path], results=folder)


@pytest.mark.parametrize("bad", [{"bands": (100, 50)}, {"bands": (np.nan,)}, {"intensity": (0.4,)}, {"radius": 1e6}])
def test_impossible_questions_are_refused(bad):
    with pytest.raises(MihcError, match=f"--{next(iter(bad))}"):
        Questions(**bad)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), set(), ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *(name for name, _ in attributes)}
        self.links |= {value for name, value in attributes if name in ("src", "href")}

    def handle_data(self, data):
        self.text += data


def test_the_command_keeps_names_as_text_and_goes_on_past_bad_images(tmp_path, monkeypatch):
    monkeypatch.setattr(workflow, "write_page", page.write_page)
    name = '=1+1<script>"$x^$ 細胞/'
    annotations = [PathObject(RING, class_name="Tumor", name='@SUM(A1)"><iframe onload=x>')]
    write_image(tmp_path, "-a & b", replace(CELLS, classes=(CellClass(name, (9, 9, 9)), *CLASSES[1:])), annotations)
    write_image(tmp_path, "blank", CELLS[:0])
    write_slide(tmp_path / "blank.tif", color=(240, 240, 240))
    write_image(tmp_path, "cut", CELLS).write_bytes(b"{")
    write_image(tmp_path, "unreadable", CELLS)
    (tmp_path / "unreadable.tif").write_bytes(b"II*\0")
    write_slide(tmp_path / "later.tif")

    run = CliRunner().invoke(app, ["report", str(tmp_path), "--json", "--out", str(tmp_path / "out")])

    printed = json.loads(run.stdout)
    assert isinstance(run.exception, MihcError) and "cut.geojson" in printed["failed"][0]
    assert printed["skipped"] == ["later.tif has no cells yet."]
    assert [(row["cells"], row["tissue_mm2"]) for row in printed["samples"]] == [
        (400, approx(0.14)),
        (0, 0),
        (400, None),
    ]
    shown = Page(tmp_path / "out" / "report.html")
    assert not shown.tags & {"script", "iframe", "onload", "link"}
    assert all(link.startswith(("data:image/", "#")) for link in shown.links)
    assert all(text in shown.text for text in (name, "no tissue was found", "cannot be read", "later.tif", "aaaa"))
    plots = [b64decode(link.partition(",")[2]) for link in shown.links if link.startswith("data:image/svg")]
    assert len(plots) == 3 and all(name in "".join(ElementTree.fromstring(plot).itertext()) for plot in plots)
    with (tmp_path / "out" / "cells.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = list(csv.DictReader(file))
    assert len(cells) == 800 and cells[0]["image"] == "'-a & b.tif"
    assert f"'{name}" in {row["class"] for row in cells}
    assert {row["annotation"][:5] for row in cells} == {"", "'@SUM"}
    assert min(float(row["distance_to_tumor_um"] or 0) for row in cells) < 0  # numbers get no apostrophe
    assert name in pq.read_table(tmp_path / "out" / "cells.parquet")["class"].to_pylist()


def test_anndata_holds_the_table_of_cells(tmp_path):
    anndata = pytest.importorskip("anndata")
    write_image(tmp_path, "a", CELLS, [PathObject(RING, name="ring")])
    write_image(tmp_path, "b", squares(XY[:5], 0, (CellClass("B/T", (1, 2, 3)),)))
    result = report([tmp_path], anndata=True)
    data = anndata.read_h5ad(result.page.with_name("cells.h5ad"))
    assert data.shape == (405, 3) and data.obs_names.is_unique
    np.testing.assert_allclose(data[:400, "CD8"].X[:, 0], CELLS.measurements["CD8: Mean"], rtol=1e-6)
    np.testing.assert_allclose(data.obsm["spatial"][:400], XY * MPP, atol=0.011)
    assert list(data.obs["class"]) == [row["class"] for row in rows(result, "cells")]
    assert (data.obs["annotation"] == "ring").sum() == inside(RING).sum()
    assert not report([tmp_path]).page.with_name("cells.h5ad").exists()
