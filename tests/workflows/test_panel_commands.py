import json
import subprocess
import sys

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image
from qupath.support import copy_project
from typer.testing import CliRunner

from mihc_cli.cli.main import app
from mihc_cli.errors import MihcError
from mihc_cli.objects.geojson import write_objects
from mihc_cli.objects.path_object import PathObject
from mihc_cli.stains.optics import hue_angle, optical_density, transmitted
from mihc_cli.stains.panel import read_panel
from mihc_cli.workflows.panel import check_panel
from mihc_cli.workflows.panel_pick import pick_panel

WHITE, SIDE, MPP = (236, 232, 228), 240, 0.55
TRUE = {"CD8": np.array([0.55, 1.5, 0.6]), "CK": np.array([0.4, 0.95, 1.5]), "CD4": np.array([1.75, 0.4, 0.35])}
HEMATOXYLIN, METHYL_GREEN = np.array([0.7, 0.5, 0.3]), np.array([1.0, 0.15, 0.14])
CELLS = [(x, y) for x in range(20, SIDE - 20, 24) for y in range(20, SIDE - 20, 24)]
PLACES = {name: CELLS[turn::4] for turn, name in enumerate([*TRUE, "Bare"])}


def slide(path, stains=TRUE, counterstain=HEMATOXYLIN, strength=1.0):
    """A grid of nuclei on pale stroma, with a ring round those of each stain given, and glass at the right."""
    y, x = np.indices((SIDE, SIDE))
    density = (x < SIDE - 16)[..., None] * 0.15 * counterstain
    for name, places in PLACES.items():
        distance = np.min([np.hypot(x - cx, y - cy) for cx, cy in places], axis=0)[..., None]
        density = density + (distance < 4) * counterstain + ((distance >= 4) & (distance < 8)) * stains.get(name, 0)
    path.parent.mkdir(exist_ok=True)
    rgb = transmitted(density * strength, WHITE)
    tifffile.imwrite(path, rgb, resolution=(1e4 / MPP,) * 2, resolutionunit="CENTIMETER")
    return path


@pytest.fixture
def scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return slide(tmp_path / "scans" / "a [1].tif")


def line(x, y):
    return shapely.LineString([(x - 9, y), (x + 9, y)])


def mark(path, shape, *others, names=PLACES):
    marks = [PathObject(shape(x, y), class_name=name) for name in names for x, y in PLACES[name][:3]]
    write_objects(path.with_suffix(".geojson"), [*marks, *others])


def worst_error(panel, true=TRUE):
    assert {stain.name for stain in panel.stains} == set(true)
    return max(hue_angle(density, true[s.name]) for s, density in zip(panel.stains, panel.densities(), strict=False))


def mihc(*words):
    return CliRunner().invoke(app, ["panel", *map(str, words)], env={"COLUMNS": "200"})


@pytest.mark.parametrize("shape", [line, shapely.Point, lambda x, y: shapely.Point(x, y).buffer(10)])
def test_lines_dots_and_brush_strokes_give_the_stains_and_not_the_bare_nuclei(scan, shape):
    mark(scan, shape, PathObject(shapely.box(0, 0, SIDE, SIDE), class_name="Tumor"))
    result = mihc("pick", scan.parent)
    panel = read_panel(scan.parent / "mihc" / "panel.toml")
    assert worst_error(panel) < 4 and panel.background == WHITE
    assert hue_angle(panel.densities()[-1], HEMATOXYLIN) < 2
    assert "Left out Bare" in result.output and "outlines of Tumor" in result.output
    assert (scan.parent / "mihc" / "panel-preview.png").is_file()


def test_strokes_can_show_a_counterstain_that_is_not_blue(scan):
    true = {name: TRUE[name] for name in ("CD8", "CK")}
    nuclei = [PathObject(shapely.Point(xy).buffer(3), name="Methyl green") for xy in PLACES["Bare"][:3]]
    mark(slide(scan, true, METHYL_GREEN), line, *nuclei)
    panel = pick_panel([scan]).panel
    assert worst_error(panel, true) < 5
    assert panel.counterstain.name == "Methyl green" and hue_angle(panel.densities()[-1], METHYL_GREEN) < 2


def test_controls_give_their_stains_and_a_blank_one_is_named(scan):
    controls = {name: slide(scan.with_name(f"{name}.tif"), {name: TRUE[name]}) for name in TRUE}
    assert worst_error(pick_panel(controls=controls).panel) < 4
    assert worst_error(pick_panel([scan.parent], controls={name: name for name in TRUE}).panel) < 4
    with pytest.raises(MihcError, match=r"blank\.tif, the control for CD3"):
        pick_panel(controls={"CD3": slide(scan.with_name("blank.tif"), {})})


def test_chromogens_move_to_the_tissues_colours_and_an_absent_one_stays(scan):
    picked = pick_panel([scan], stains={"CD8": "Purple", "CK": "brown", "CD4": "#43A0A5", "CD20": "red"})
    *present, absent = picked.panel.stains
    assert worst_error(picked.panel.model_copy(update={"stains": present})) < 4
    assert hue_angle(optical_density(absent.rgb, WHITE), optical_density((189, 41, 82), 240)) < 1
    assert "too rare" in picked.origins["CD20"] and absent.pattern == "any"
    assert [stain.pattern for stain in present] == ["membrane"] * 3


def test_a_vector_keeps_its_hue_and_takes_its_strength_from_the_tissue(scan):
    panel = pick_panel([slide(scan, strength=0.7)], vectors=["CK: 0.27 0.57 0.78"]).panel
    assert worst_error(panel, {"CK": np.array([0.27, 0.57, 0.78])}) < 1
    assert panel.densities()[0].sum() == pytest.approx(0.7 * (TRUE["CK"] + 0.15 * HEMATOXYLIN).sum(), abs=0.1)


def test_a_projects_own_vectors_outrank_qupaths_defaults(tmp_path):
    panel = pick_panel([copy_project(tmp_path).path], vectors=["project"]).panel
    assert worst_error(panel, {"Purple": np.array([0.4, 0.88, 0.25]), "Yellow": np.array([0.09, 0.17, 0.98])}) < 1
    assert hue_angle(panel.densities()[-1], np.array([0.7, 0.62, 0.35])) < 1


@pytest.mark.parametrize("rgb", ["#123456", "not a colour"])
def test_the_panel_that_was_there_is_kept_with_its_corrections(scan, rgb):
    typed = f"# mine\n[[stains]]\nname = cd8\nrgb = {rgb}\npattern = nuclear\nclasses = Killer\n"
    (scan.parent / "mihc").mkdir()
    (scan.parent / "mihc" / "panel.toml").write_text(typed)
    picked = pick_panel([scan], stains={"CD8": "purple"})
    assert picked.earlier.read_text() == typed
    [stain] = read_panel(picked.path).stains
    assert (stain.pattern == "nuclear") == (stain.classes == ("Killer",)) == (rgb == "#123456")
    assert pick_panel([scan], stains={"CD8": "purple"}).earlier is None


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["pick", "scans"], "no strokes or dots"),
        (["pick", "--stain", "CD8"], "CD8=purple"),
        (["pick", "--stain", "CD8=mauve"], "mauve is neither"),
        (["pick", "--stain", "CD8=#FFFFFF"], "not darker"),
        (["pick", "--stain", "CD8=red", "--stain", "cd8=dab"], "twice"),
        (["pick", "--stain", "CD8=red", "--out", "scans/a [1].tif"], ".toml"),
        (["pick", "--control", "CD8=gone.tif"], "gone.tif"),
        (["pick", "scans", "--vectors", "project"], "No image of a project"),
        (["pick", "--vectors", "x" * 999], "no stain vectors"),
        (["pick", "--vectors", "Hematoxylin: 0.6 0.7 0.3"], "no stain"),
        (["show"], "no panel here"),
        (["check", "gone.toml"], "gone.toml"),
    ],
)
def test_bad_input_names_the_cause_and_writes_nothing(scan, tmp_path, words, cause):
    error = mihc(*words).exception
    assert isinstance(error, MihcError) and cause in str(error)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [scan]


def test_check_flags_a_foreign_chromogen_and_passes_a_weak_slide(scan):
    slide(scan.with_name("weak.tif"), {"CK": TRUE["CK"]}, strength=0.4)
    result = mihc("check", "h-dab", scan.parent, "--json")
    flagged = {image["name"]: bool(image["problem"]) for image in json.loads(result.stdout)["images"]}
    assert flagged == {scan.name: True, "weak.tif": False} and result.exit_code == 1
    assert mihc("check", "h-dab", scan.parent, "--image", "weak").exit_code == 0


def test_check_does_not_pass_when_it_could_judge_no_image(scan):
    tifffile.imwrite(scan, np.random.default_rng(0).integers(4, 30, (64, 64, 3), np.uint8))
    assert "fluorescence" in str(mihc("check", "h-dab", scan, "--mpp", 0.5).exception)


def test_check_names_stains_that_are_too_alike(scan):
    mihc("pick", "--stain", "[b]CD3=red", "--stain", "CD20=fast-red", "--out", "reds.toml")
    result = mihc("check", "reds.toml")
    assert "[b]CD3 and CD20 are too alike" in result.output and result.exit_code == 1


def test_the_preview_puts_each_stain_in_its_own_picture_and_overwrites_nothing(scan, tmp_path):
    pick_panel([scan], stains={"CD8": "purple", "CK": "dab"})
    (tmp_path / "p.png").write_bytes(b"mine")
    picture = json.loads(mihc("show", scan, "--out", "p.png", "--json").stdout)["picture"]
    assert (tmp_path / "p.png").read_bytes() == b"mine"
    darkness = 255 - np.asarray(Image.open(picture)).mean(axis=-1)
    for column, name in enumerate(("CD8", "CK"), 1):
        rings = {each: darkness[26 + y, 10 + column * (SIDE + 10) + x + 6] for each, [(x, y), *_] in PLACES.items()}
        assert rings[name] > 100 and rings["CK" if name == "CD8" else "CD8"] < 40


def test_list_gives_shipped_and_own_panels_without_loading_torch(scan):
    own = pick_panel([scan], stains={"CD8": "purple"}).path
    code = "import sys; from mihc_cli.cli.main import app; app(standalone_mode=False); sys.exit('torch' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code, "panel", "list", scan.parent, "--json"])
    listed = json.loads(output)
    assert list(listed["panels"]) == ["h-dab", "pdac7", str(own)] and listed["chromogens"]["dab"] == [125, 72, 42]


def test_real_h_and_e_is_flagged_and_real_ihc_is_not(shared_data):
    [(_, eosin)] = check_panel([shared_data / "formats" / "cmu-1-small-region.svs"], panel="pdac7").slides
    dab = check_panel([shared_data / "h-dab"], panel="h-dab", mpp=0.5).slides
    assert eosin.problem and [fit.problem for _, fit in dab] == [None] * 4
