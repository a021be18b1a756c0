import json
import shutil

import pytest
import tifffile
from typer.testing import CliRunner

from mihc_cli.cli.main import app
from mihc_cli.errors import MihcError
from mihc_cli.methods import Method
from mihc_cli.networks.model import load_any_model
from mihc_cli.stains.panel import Panel, Stain, write_panel
from mihc_cli.training.paper_fit import PLANS, PaperRecipe, Plan
from mihc_cli.training.paper_objective import Variant
from mihc_cli.training.simulated_fields import write_field
from mihc_cli.workflows.annotate import annotate
from mihc_cli.workflows.evaluate import evaluate
from mihc_cli.workflows.train_method import train_method

STAINS = (Stain(name="Red", rgb=(174, 38, 75), pattern="nuclear"), Stain(name="Green", rgb=(60, 160, 60)))
PANEL = Panel(name="two", stains=STAINS)


def run(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def folder_with(folder, size, seed):
    write_field(folder / "field.tif", PANEL, size, seed)
    write_panel(PANEL, folder / "mihc" / "panel.toml")
    return folder


@pytest.fixture(autouse=True)
def small(monkeypatch):
    monkeypatch.setattr("mihc_cli.training.paper_fit.UNLABELLED_PATCHES", 2)
    monkeypatch.setattr("mihc_cli.training.patches.TILE", 64)


@pytest.fixture
def field(tmp_path):
    return folder_with(tmp_path / "lab", 40, 1)


@pytest.mark.parametrize("method", [method for method in list(Method)[1:] if not method.networks])
def test_a_method_with_no_training_needs_only_a_panel(method, field):
    assert "Red" in run("annotate", field, "--method", method)
    run("unmix", field, "--method", method)
    assert tifffile.imread(field / "mihc/unmixed/field.concentrations.ome.tif").shape == (3, 40, 40)


@pytest.mark.parametrize("method", [Method.INVERSE_AE, Method.UNION_ANCHOR_AE, Method.SEMI_UNMIX_AE])
def test_a_trained_method_is_found_again_and_never_becomes_the_current_model(method, field):
    assert f"--method {method}" in run("train", field, "--method", method, "--steps", 1)
    assert not (field / "mihc/model.safetensors").exists()
    path = field / "mihc/methods" / method / "model.safetensors"
    assert list(load_any_model(path).network) == list(method.networks)
    figures = json.loads(run("evaluate", field, "--method", method, "--json"))
    assert (figures["model"], figures["regions_seen_in_training"]) == (str(path), 1)


def test_fitted_thresholds_find_the_cells_of_another_field(tmp_path):
    model = train_method(Method.INVERSE_TABLE, [folder_with(tmp_path / "a", 256, 1)]).path
    scores = evaluate([folder_with(tmp_path / "b", 256, 2)], model=model).scores
    assert scores.figures()["mean"]["cell_f1"] > 0.5
    assert [region.seen for region in scores.regions] == [False]


def test_cells_do_not_depend_on_the_tiles(tmp_path):
    source = folder_with(tmp_path, 256, 3)
    counts = [
        annotate([source], method=Method.INVERSE_TABLE, out=tmp_path / str(side), tile_side=side).done[0].counts
        for side in (64, 1024)
    ]
    assert counts[0] == counts[1] and all(counts[0].values())


def test_each_mistake_is_named(field):
    with pytest.raises(MihcError, match="run mihc train --method unet"):
        annotate([field], method=Method.UNET)
    with pytest.raises(MihcError, match="learns from dots"):
        train_method(Method.COLOR_AE, [field], labels=False, recipe=PaperRecipe(1))
    table = train_method(Method.INVERSE_TABLE, [field]).path
    with pytest.raises(MihcError, match="of the method inverse-table, not lasso"):
        annotate([field], model=table, method=Method.LASSO)
    with pytest.raises(MihcError, match="--from needs a lasso model"):
        train_method(Method.LASSO, [field], start=table)
    shutil.rmtree(field / "mihc")
    with pytest.raises(MihcError, match="give --panel"):
        annotate([field], method=Method.LASSO)


@pytest.mark.parametrize(
    "change",
    [
        {"inverse_weight": 0},
        {"sparsity": 0.01},
        {"inverted_copies": True},
        {"conditioned": False},
        {"labelled_inverse_weight": 0.5},
        {"compactness": 0.1},
        {"configuration": "D"},
    ],
)
def test_each_ablation_trains_another_model(change, field, monkeypatch):
    monkeypatch.setitem(PLANS, Method.SEMI_UNMIX_AE, Plan(1, 1, 16, 2))
    monkeypatch.setattr("mihc_cli.training.calibration.MOST_MM2", 0)
    usual, changed = (
        load_any_model(train_method(Method.SEMI_UNMIX_AE, [field], recipe=PaperRecipe(variant=variant)).path)
        for variant in (Variant(), Variant(**change))
    )
    assert usual.fingerprint != changed.fingerprint
