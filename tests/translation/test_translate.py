import json
import sys
from contextlib import contextmanager

import numpy as np
import pytest
import shapely
import tifffile
import torch
from slide_files import on_glass, textured, write_project, write_pyramid
from translation.translation_files import counts, spots, untrained, write_ome

from mihc_cli.cli.main import main
from mihc_cli.errors import MihcError
from mihc_cli.objects.geojson import read_objects, write_objects
from mihc_cli.objects.path_object import PathObject
from mihc_cli.progress import SILENT, Progress
from mihc_cli.shipped import shipped_folder
from mihc_cli.translation.domains import brightfield, glowing
from mihc_cli.translation.model import load_translation
from mihc_cli.translation.recipe import Recipe
from mihc_cli.translation.simulated import simulate_pair
from mihc_cli.translation.tiles import networks_view
from mihc_cli.workflows.sources import open_sources
from mihc_cli.workflows.training_set import training_images
from mihc_cli.workflows.translate import translate
from mihc_cli.workflows.translate_sources import FluorescenceImage
from mihc_cli.workflows.translate_train import train_translation

DOTS = PathObject(shapely.MultiPoint([(20, 30), (50, 11)]), class_name="Positive")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.safetensors"
    untrained().save(path)
    return path


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """One folder with both kinds of image."""
    folder = tmp_path_factory.mktemp("lab")
    simulate_pair("nuclear", 128, 1, 0).write_ihc(folder / "ihc.ome.tif")
    simulate_pair("nuclear", 128, 1, 1).write_fluorescence(folder / "if.ome.tif")
    return folder


def trained(lab, out, recipe, **options):
    return train_translation([lab], [lab], nuclear="DAPI", marker="Marker", out=out, recipe=recipe, **options)


def test_a_short_training_finds_the_marker_and_the_nuclei(lab, tmp_path):
    result = trained(lab, tmp_path / "model", Recipe(steps=60))
    assert load_translation(result.path).info == result.model.info
    assert [path.suffix for path in result.samples.iterdir()] == [".png"] * 10
    pair = simulate_pair("nuclear", 128, 1, 2)
    made = tifffile.imread(translate([pair.write_ihc(tmp_path / "new.tif")], model=result.path).done[0].path)
    nuclear, marker = (np.corrcoef(made[n].ravel(), pair.signal[n].ravel())[0, 1] for n in (0, 1))
    assert nuclear > 0.5
    assert marker > 0.85


def test_a_pixel_size_for_one_kind_leaves_the_other_its_own(lab, tmp_path):
    tifffile.imwrite(tmp_path / "unsized.tif", tifffile.imread(lab / "ihc.ome.tif"))
    options = {"nuclear": "DAPI", "marker": "Marker", "out": tmp_path / "model", "recipe": Recipe(steps=1)}
    with pytest.raises(MihcError, match="has no pixel size"):
        train_translation([tmp_path / "unsized.tif"], [lab], **options)
    assert train_translation([tmp_path / "unsized.tif"], [lab], mpp=0.25, **options).path.is_file()


def test_an_interrupted_training_resumes_to_the_same_model(lab, tmp_path):
    class Interrupting(Progress):
        def __init__(self, after):
            self.left, self.notes = after, []

        def note(self, text):
            self.notes.append(text)

        @contextmanager
        def task(self, description, total):
            def advance(amount):
                self.left -= amount * description.startswith("Training")
                if not self.left:
                    raise KeyboardInterrupt

            yield advance

    recipe, resumed = Recipe(steps=4), Interrupting(99)
    with pytest.raises(KeyboardInterrupt):
        trained(lab, tmp_path / "a", recipe, progress=Interrupting(2))
    fingerprint = trained(lab, tmp_path / "a", recipe, progress=resumed).model.fingerprint
    assert "Resuming from step 2 of 4." in resumed.notes
    assert fingerprint == trained(lab, tmp_path / "b", recipe).model.fingerprint


@pytest.mark.parametrize("kind", ["ihc", "if"])
def test_a_slide_of_several_tiles_equals_one_pass(kind, model, tmp_path):
    """The tissue lies across the edge between the first two of three tiles."""
    if kind == "if":
        pixels = on_glass(2101, 64)
        pixels[:, 976:1072] = textured(96, 64)
        path = write_pyramid(tmp_path / "côlon.tif", pixels, mpp=0.5)
    else:
        path = write_ome(tmp_path / "côlon.tif", counts(np.pad(spots(), ((0, 0), (0, 0), (976, 1029)))), tile=(64, 64))
    written = translate([path], model=model, out=tmp_path / "out").done[0].path
    assert written.name == f"côlon.synthetic-{kind}.ome.tif"
    with tifffile.TiffFile(written) as tiff:
        levels = [level.asarray() for level in tiff.series[0].levels]
        assert "Synthetic" in tiff.ome_metadata
    loaded, image = load_translation(model), open_sources([path]).images[0]
    slide = (image if kind == "if" else FluorescenceImage.of(image, "DAPI", "Ki67")).open()
    whole = torch.from_numpy(networks_view(slide, slide.extent(1)._replace(x0=940, x1=1108).grown(16), 1))
    with torch.no_grad():
        once = getattr(loaded.generators, f"to_{kind}")(whole.permute(2, 0, 1)[None])[0][0].permute(1, 2, 0).numpy()
    if kind == "if":
        levels, expected, empty = [np.moveaxis(level, 0, 2) for level in levels], glowing(once)[..., [2, 1]], (0, 0)
    else:
        expected, empty = brightfield(once, loaded.info.white), loaded.info.white
    assert [level.shape[:2] for level in levels] == [(64, 2101), (32, 1051), (16, 526)]
    assert levels[0][:, 976:1072].std() > 10
    assert np.abs(levels[0][:, 976:1072].astype(int) - expected[16:-16, 52:-52]).max() <= 1
    assert (levels[0][:, :850] == empty).all()
    assert np.abs(levels[2][:, :525] - levels[0][:, :2100].reshape(16, 4, 525, 4, -1).mean(axis=(1, 3))).max() <= 1
    assert translate([path], model=model, out=tmp_path / "out").done[0].reused


def test_dots_follow_the_image_to_its_new_pixel_size_and_edits_are_kept(model, tmp_path):
    path = write_ome(tmp_path / "a.ome.tif", counts(spots()), mpp=0.25)
    write_objects(tmp_path / "a.geojson", [DOTS])
    out = tmp_path / "out"
    translate([path], model=model, out=out)
    [(source, image)] = training_images(open_sources([out], synthetic=True), True, SILENT)
    assert (source.mpp, image.synthetic, image.labels.dots["Positive"].tolist()) == (0.5, True, [[10, 15], [25, 5.5]])
    with pytest.raises(MihcError, match="only images that mihc made"):
        open_sources([out])
    write_objects(out / "a.synthetic-ihc.geojson", [PathObject(shapely.Point(1, 2), class_name="Mine")])
    translate([path], model=model, out=out)
    assert [each.class_name for each in read_objects(out / "a.synthetic-ihc.geojson")] == ["Mine"]


def test_a_mixed_project_goes_both_ways_and_gains_no_patients(lab, model, tmp_path):
    project = write_project(tmp_path, {lab / "ihc.ome.tif": {}, lab / "if.ome.tif": {}})
    before = json.loads(project.read_bytes())["images"]
    for _ in range(2):
        assert len(translate([project], model=model, marker="Marker", add_to_project=True).done) == 2
    after = json.loads(project.read_bytes())["images"]
    assert after[:2] == before
    assert [each["imageName"] for each in after[2:]] == ["ihc.synthetic-if.ome.tif", "if.synthetic-ihc.ome.tif"]
    assert [image.name for image in open_sources([project]).images] == ["ihc.ome.tif", "if.ome.tif"]
    used = training_images(open_sources([project], synthetic=True), True, SILENT)
    assert [source.name for source, _ in used] == ["ihc.ome.tif"]
    one_way = translate([project], model=model, marker="Marker", to="ihc")
    assert ([each.name for each in one_way.done], len(one_way.skipped)) == (["if.ome.tif"], 1)


def test_three_bright_channels_are_not_taken_for_colours(model, tmp_path):
    planes = np.rint(np.vstack([spots(), spots(seed=1)[:1]]) * 100 + 120).astype(np.uint8)
    path = write_ome(tmp_path / "a.tif", planes, ("DAPI", "Ki67", "CD8"))
    assert translate([path], model=model).done[0].path.name == "a.synthetic-ihc.ome.tif"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train --ihc {ihc} --if {fl} --marker CD8 --out {new}", "Its channels are: DAPI, Marker."),
        ("train --ihc {fl} --if {fl} --marker Marker --out {new}", "--ihc: if.ome.tif is a fluorescence"),
        ("train --ihc {ihc} --if {fl} --marker Marker --out {ihc}", "exists and is not a translation model"),
        ("train --ihc {ihc} --if {fl} --marker Marker --out {new} --mpp 0.25", "contradicts"),
        ("apply {fl} --model {model} --out {new}", "no channel called Ki67. Its channels are: DAPI, Marker."),
        ("apply {fl} --model {cells} --out {new}", "of another kind"),
        ("apply {ihc} --model {model} --add-to-project", "needs every source to be a QuPath project"),
    ],
)
def test_bad_input_gets_one_line(command, cause, lab, model, tmp_path, monkeypatch, capsys):
    cells = shipped_folder("models") / "h-dab.safetensors"
    paths = {
        "ihc": lab / "ihc.ome.tif",
        "fl": lab / "if.ome.tif",
        "new": tmp_path / "new",
        "model": model,
        "cells": cells,
    }
    monkeypatch.setattr(sys, "argv", ["mihc", "translate", *(word.format(**paths) for word in command.split())])
    monkeypatch.setattr("signal.signal", lambda *_: None)
    with pytest.raises(SystemExit, match="1"):
        main()
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not any(tmp_path.iterdir())
