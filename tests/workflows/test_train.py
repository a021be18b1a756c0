import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import shapely
from PIL import Image
from typer.testing import CliRunner

from mihc_cli.cli.main import app
from mihc_cli.errors import MihcError
from mihc_cli.networks.model import load_model
from mihc_cli.objects.geojson import read_objects, write_objects
from mihc_cli.objects.labels import Labels
from mihc_cli.objects.path_object import PathObject
from mihc_cli.progress import Progress
from mihc_cli.stains.optics import hue_angle
from mihc_cli.stains.panel import read_panel
from mihc_cli.training import fit, loop
from mihc_cli.training.fit import Recipe
from mihc_cli.training.simulated_fields import write_field
from mihc_cli.workflows.demo import demo
from mihc_cli.workflows.models import choose_model, shipped_models
from mihc_cli.workflows.prefill import prefill
from mihc_cli.workflows.train import train

PANEL = read_panel(shipped_models()["pdac7"].with_suffix(".toml"))
QUICK = Recipe(steps=2)


class Listener(Progress):
    def __init__(self, interrupt_at=None):
        self.notes, self.done, self.interrupt_at = [], 0, interrupt_at

    def note(self, text):
        self.notes.append(text)

    @contextmanager
    def task(self, description, total):
        def advance(amount):
            self.done += amount
            if self.done == self.interrupt_at:
                raise KeyboardInterrupt

        yield advance

    def said(self, words):
        return [note for note in self.notes if words in note]


@pytest.fixture(autouse=True)
def little_tissue(monkeypatch):
    monkeypatch.setattr(fit, "UNLABELLED_PATCHES", 6)
    monkeypatch.setattr("mihc_cli.training.sampling.SCENES_IN_USE", 4)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fields")
    for seed in range(6):
        write_field(folder / f"{seed}.tif", PANEL, 288, seed)
    return folder


@pytest.fixture
def fields(originals, tmp_path):
    return shutil.copytree(originals, tmp_path / "lot [été]")


def edit(folder, change):
    for path in folder.glob("*.geojson"):
        write_objects(path, [kept for each in read_objects(path) if (kept := change(each))])


def only_regions(each):
    return each if each.geometry.area else None


def test_with_no_options_a_panel_is_derived_shown_and_used(fields):
    result = CliRunner().invoke(app, ["train", str(fields), "--steps", "2"])
    assert (
        "Panel derived" in result.output and "Held-out F1" in result.output and "Next: mihc annotate" in result.output
    )
    derived = read_panel(fields / "mihc" / "panel.toml")
    found = dict(zip((stain.name for stain in derived.stains), derived.densities(), strict=False))
    for stain, density in zip(PANEL.stains, PANEL.densities(), strict=False):
        assert hue_angle(found[stain.name], density) < 20, stain.name
    assert choose_model(fields / "mihc", None, None)[0].panel == derived


def test_earlier_models_and_panels_are_kept_and_out_changes_nothing(fields):
    first = train([fields], recipe=QUICK)
    second = train([fields], panel="pdac7", recipe=QUICK)
    train([fields], recipe=Recipe(2, seed=1), out=fields.parent / "other.safetensors")
    kept = [load_model(path).fingerprint for path in sorted((fields / "mihc" / "models").iterdir())]
    assert kept == [first.model.fingerprint, second.model.fingerprint]
    assert load_model(second.path).fingerprint == second.model.fingerprint
    assert read_panel(fields / "mihc" / "panel-earlier.toml") == first.model.panel


def test_an_interrupted_run_resumes_to_the_model_that_its_seed_gives(fields, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY", 2)
    whole = train([fields], panel="pdac7", recipe=Recipe(8)).model
    for step in (3, 7):  # before and after validation
        with pytest.raises(KeyboardInterrupt):
            train([fields], recipe=Recipe(8), progress=Listener(interrupt_at=step))
    listener = Listener()
    assert train([fields], recipe=Recipe(8), progress=listener).model.fingerprint == whole.fingerprint
    assert listener.said("Resuming from step 6")
    assert train([fields], recipe=Recipe(8, seed=1)).model.fingerprint != whole.fingerprint


def test_classes_are_the_users_and_undotted_stains_remain(fields):
    names = {"CD8": "Killer", "Tumor": "k17", "Region*": "Region*"}
    edit(fields, lambda each: each.class_name in names and replace(each, class_name=names[each.class_name]))
    first = train([fields], panel="pdac7", recipe=QUICK)
    expected = {"Killer": "CD8", "k17": "Tumor", "Unstained": None} | {n: n for n in ("CD3", "CD4", "CD16", "CD20")}
    assert {entry.name: entry.stain for entry in first.model.info.classes} == expected
    refined = train([fields], labels=False, start=first.path, recipe=QUICK).model
    assert refined.classes == first.model.classes
    assert refined.info.provenance["started_from"] == first.model.fingerprint


def test_a_class_need_not_be_a_stain(tmp_path):
    dab = read_panel(shipped_models()["h-dab"].with_suffix(".toml"))
    dab = dab.model_copy(update={"stains": (dab.stains[0].model_copy(update={"pattern": "nuclear"}),)})
    for seed in range(3):
        tissue = write_field(tmp_path / f"{seed}.tif", dab, 256, seed)
        negative = PathObject(shapely.multipoints(tissue.centres[tissue.stain_index == 1]), class_name="Negative")
        write_objects(tmp_path / f"{seed}.geojson", [*read_objects(tmp_path / f"{seed}.geojson"), negative])
    classes = train([tmp_path], recipe=QUICK).model.info.classes
    assert [(entry.name, entry.stain) for entry in classes] == [("DAB", "DAB"), ("Negative", None), ("Unstained", None)]


def test_a_region_with_a_few_dots_is_not_taken_as_fully_dotted(fields):
    path = fields / "0.geojson"
    objects = read_objects(path)
    write_objects(path, [e if e.geometry.area else replace(e, geometry=e.geometry.geoms[0]) for e in objects])
    listener = Listener()
    train([fields], panel="pdac7", recipe=QUICK, progress=listener)
    assert [note[:5] for note in listener.said("taken as examples")] == ["0.tif"]
    assert len(listener.said("fully dotted regions")) == 5


def test_a_damaged_image_stops_training_only_if_it_has_dots(fields):
    (fields / "0.tif").write_bytes(b"II*")
    with pytest.raises(MihcError, match=r"0\.tif"):
        train([fields], recipe=QUICK)
    listener = Listener()
    assert train([fields], panel="pdac7", labels=False, recipe=QUICK, progress=listener).path.is_file()
    assert listener.said("Skipped: 0.tif")


def test_with_no_dots_and_no_panel_it_says_how_to_start(fields):
    edit(fields, only_regions)
    for command in (train, prefill):
        with pytest.raises(MihcError, match="Points tool"):
            command([fields])
    assert not (fields / "mihc").exists()


def test_drafts_fill_small_regions_and_count_only_once_reviewed(fields, tmp_path):
    edit(fields, only_regions)
    result = prefill([fields], panel="pdac7", out=tmp_path / "drafts")
    assert [image.areas[0].bounds for image in result.images] == [(0, 0, 288, 288)] * 6
    assert "Unstained" not in result.dots and not (fields / "mihc").exists()
    shutil.copytree(tmp_path / "drafts", fields, dirs_exist_ok=True)
    listener = Listener()
    assert train([fields], panel="pdac7", recipe=QUICK, progress=listener).dots == {}
    assert listener.said("Left out 6 drafts")
    edit(fields, lambda each: replace(each, class_name="Region*") if each.geometry.area else each)
    assert train([fields], recipe=QUICK).dots == {name: count for name, count in result.dots.items() if count}


def test_prefill_samples_inside_a_large_region_away_from_dots(tmp_path):
    write_field(tmp_path / "large.tif", PANEL, 900, 1, dotted=False)
    region, dot = shapely.box(0, 0, 900, 600), shapely.MultiPoint([(450, 300)])
    write_objects(tmp_path / "large.geojson", [PathObject(region, class_name="Region*"), PathObject(dot, name="CD8")])
    [image] = prefill([tmp_path], panel="pdac7").images
    drafted = shapely.union_all(Labels.of(read_objects(image.path)).drafts)
    assert region.covers(drafted) and not drafted.intersects(dot)
    assert drafted.area == sum(area.area for area in image.areas) > 0
    assert prefill([tmp_path]).images[0].path != image.path


def test_prefill_fits_a_model_for_a_new_panel_and_chooses_different_slides(fields, monkeypatch):
    monkeypatch.setattr("mihc_cli.workflows.prefill.train", lambda *a, **k: train(*a, **k, recipe=QUICK))
    edit(fields, lambda each: None)
    (fields / "own.toml").write_text('stains = [{name = "Purple", rgb = "#763E97"}, {name = "Black", rgb = "#202020"}]')
    result = prefill([fields], panel=str(fields / "own.toml"))
    assert result.model_path == fields / "mihc" / "model.safetensors"
    assert set(result.dots) == {"Purple", "Black"} and len(result.images) >= 5


def test_a_new_panel_trains_longer_and_keeps_its_calling_outputs_when_refined(fields, monkeypatch):
    monkeypatch.setattr(fit, "USUAL_STEPS", 1)
    monkeypatch.setattr(fit, "NEW_PANEL_STEPS", 3)
    (fields / "own.toml").write_text('stains = [{name = "CD3", rgb = "#A5A82D"}, {name = "CD4", rgb = "#3E9397"}]')
    first = load_model(train([fields], panel=fields / "own.toml").path)
    refined = train([fields], start=fields / "mihc" / "model.safetensors").model
    shipped_kind = train([fields], panel="pdac7", start=fields / "mihc" / "model.safetensors").model
    facts = [(each.info.version, each.info.provenance["steps"]) for each in (first, refined, shipped_kind)]
    assert facts == [(2, 3), (2, 1), (1, 1)]
    calls, later_calls = (each.network.head.weight[-2:].detach() for each in (first, refined))
    assert (calls - later_calls).abs().max() < 0.01


def test_the_demo_learns_and_leaves_an_overlay(tmp_path):
    (tmp_path / "demo").mkdir()
    (tmp_path / "demo" / "mine.txt").touch()
    result = demo(tmp_path / "demo", steps=10)
    assert result.folder.name == "demo-2" and Image.open(result.overlay).width == 960
    assert np.mean([tally.f1 for tally in result.training.validation.values() if tally.dots >= 10]) > 0.7
    assert sum(result.counts.values()) > 100


def test_help_loads_neither_torch_nor_java():
    code = "import sys, mihc_cli.cli.main; print(sorted({'torch', 'numpy', 'jpype', 'paquo'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
