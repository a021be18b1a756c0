import re
import subprocess
import sys
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from mihc_cli.cli.main import app
from mihc_cli.errors import MihcError
from mihc_cli.methods import Method
from mihc_cli.stains.panel import read_panel
from mihc_cli.training.simulated_fields import write_field
from mihc_cli.workflows.annotate import annotate
from mihc_cli.workflows.evaluate import evaluate
from mihc_cli.workflows.folds import folds
from mihc_cli.workflows.panel_store import shipped_panels
from mihc_cli.workflows.sources import SourceImage


@pytest.fixture(scope="module")
def fields(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fields")
    for seed in range(3):
        write_field(folder / f"{seed}.tif", read_panel(shipped_panels()["h-dab"]), 160, seed)
    return folder


def test_the_command_prints_scores_and_draws_each_region(fields, tmp_path):
    printed = CliRunner().invoke(app, ["evaluate", str(fields), "--panel", "h-dab", "--out", str(tmp_path)]).output
    assert float(re.search(r"Mean +(\S+) 0\.\d\d–", printed)[1]) > 0.7
    assert "No dot" in printed and "flatter" not in printed
    assert len(list(tmp_path.glob("*.jpg"))) == 3


def test_held_out_images_are_never_learned_from(fields, tmp_path):
    result = evaluate([fields], panel="h-dab", method=Method.NEAREST, hold_out="image", out=tmp_path)
    assert [(region.image, region.seen) for region in result.scores.regions] == [(f"{n}.tif", False) for n in range(3)]
    assert not (fields / "mihc").exists()


def test_a_case_is_held_out_whole():
    cases = {"a": "P1", "b": "p1 ", "c": "P2", "d": "P3"}
    images = [SourceImage(name, entry=SimpleNamespace(metadata={"Case": case})) for name, case in cases.items()]
    groups = folds(images, [images[0], images[2]], "case")
    assert {label: [image.name for image in own] for label, own in groups.items()} == {"p1": ["a", "b"], "p2": ["c"]}
    with pytest.raises(MihcError, match=r"no value for patient.*image, Case"):
        folds(images, images, "patient")
    with pytest.raises(MihcError, match="two groups"):
        folds(images, images[:2], "Case")


def test_without_a_region_it_says_how_to_make_one(tmp_path):
    write_field(tmp_path / "a.tif", read_panel(shipped_panels()["h-dab"]), 64, 0, dotted=False)
    with pytest.raises(MihcError, match="no fully dotted region"):
        evaluate([tmp_path], panel="h-dab")


@pytest.mark.parametrize(("method", "objects"), [(None, "cells"), (Method.INVERSE_TABLE, "stains")])
def test_it_agrees_with_the_independent_scorer(shared_data, tmp_path, method, objects):
    truth, scorer = shared_data / "pdac7/test", shared_data.parent / "tools/score"
    options = {"panel": "pdac7", "method": method, "mpp": 0.274}
    annotate([truth], objects=objects, out=tmp_path, **options)
    printed = subprocess.check_output([sys.executable, scorer, tmp_path, truth, "--mpp", "0.274"], text=True)
    cell, segment = map(float, re.search(r"mean cell F1 (\S+), segment F (\S+)", printed).groups())
    mean = evaluate([truth], out=tmp_path, **options).scores.figures()["mean"]
    assert mean["segment_f"] == pytest.approx(segment, abs=0.005)  # evaluate cuts a huge segment short
    assert objects == "stains" or mean["cell_f1"] == pytest.approx(cell, abs=0.002)
