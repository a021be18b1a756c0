"""Awkward images, names and dots, through whole commands."""

import os
import subprocess
import sys

import pytest
from PIL import Image
from slide_files import simulated

from mihc_cli.cli import terminal
from mihc_cli.errors import MihcError
from mihc_cli.objects.geojson import read_objects
from mihc_cli.training.fit import Recipe
from mihc_cli.workflows.annotate import annotate
from mihc_cli.workflows.models import shipped_models
from mihc_cli.workflows.train import train

OPTIONS = {"panel": "pdac7", "mpp": 0.55}


@pytest.fixture(scope="module")
def field():
    return Image.fromarray(simulated(192)[:131, :177])


def test_a_mixed_folder_gives_what_the_clean_image_does(field, tmp_path):
    folder = tmp_path / "étude [red] 1"
    folder.mkdir()
    field.save(folder / "clean.png")
    field.convert("RGBA").save(folder / "[bold] é.png", dpi=(72, 72))
    field.save(folder / "clean.tif", dpi=(96, 96))
    field.crop((0, 0, 1, 1)).save(folder / "dot.png")
    field.convert("L").convert("RGB").save(folder / "grey.png")
    for stray in (".DS_Store", "._clean.png", "Thumbs.db"):
        (folder / stray).write_bytes(b"\0")

    result = annotate([folder], out=tmp_path / "cells", **OPTIONS)

    cells = {slide.path.stem: read_objects(slide.path) for slide in result.done}
    assert cells["clean"] and cells["clean"] == cells["clean-2"] == cells["[bold] é"]
    assert (cells["dot"], result.failed) == ([], [])
    assert result.skipped == ["grey.png is a greyscale image, not colour brightfield."]


def test_training_takes_one_dot_and_leaves_out_those_outside(field, tmp_path):
    field.save(tmp_path / "a.png")
    (tmp_path / "a.csv").write_text("x;y;class\n20,5;30;CD8\n90;90;cd8 \n-5;3;CD8\n60;60;Rare\n999;3;Gone\n")
    result = train([tmp_path], recipe=Recipe(1), **OPTIONS)
    assert result.dots == {"CD8": 2, "Rare": 1}


def test_an_image_too_coarse_for_cells_is_refused(field, tmp_path):
    field.save(tmp_path / "a.png")
    [failure] = annotate([tmp_path], panel="pdac7", mpp=5).failed
    assert "single cells need 2.5 µm or finer" in failure


@pytest.mark.parametrize("ending", [b"", b"\xff" * 100_000], ids=["cut", "overwritten"])
def test_a_damaged_model_is_named(field, tmp_path, ending):
    field.save(tmp_path / "a.png")
    (model := tmp_path / "m.safetensors").write_bytes(shipped_models()["pdac7"].read_bytes()[:-100_000] + ending)
    with pytest.raises(MihcError, match=r"m\.safetensors"):
        annotate([tmp_path], model=model, mpp=0.55)


def test_names_are_printed_as_text_in_any_encoding():
    code = "from mihc_cli.cli.terminal import print_counts; print_counts({'[/b] :cat: \\u03b3': 1})"
    printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert rb"[/b] :cat: \u03b3" in printed


@pytest.mark.parametrize(("system", "line"), [("linux", r"'C:\a b' 'D:\c' 0.5"), ("win32", r'"C:\a b" D:\c 0.5')])
def test_a_next_step_is_quoted_for_the_systems_shell(monkeypatch, system, line):
    monkeypatch.setattr(sys, "platform", system)
    assert terminal.typed(r"C:\a b", r"D:\c", 0.5) == line
