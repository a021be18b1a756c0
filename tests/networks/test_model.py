import math
import pickle

import pytest
import torch

from mihc_cli.errors import MihcError
from mihc_cli.networks.cell_net import concentrations
from mihc_cli.networks.losses import inverse_error, label_error, reconstruction_error
from mihc_cli.networks.model import load_model, save_model
from mihc_cli.stains.panel import read_panel
from mihc_cli.workflows.models import shipped_models

DYES = torch.tensor([[1.0, 0, 0], [0, 1, 1]])


def pixel(*values):
    return torch.tensor(values, dtype=torch.float32).view(1, -1, 1, 1)


@pytest.mark.parametrize("name", ["pdac7", "h-dab"])
def test_shipped_models_have_their_panel_and_saw_no_image(name):
    path = shipped_models()[name]
    model = load_model(path)
    assert model.panel == read_panel(path.with_suffix(".toml"))
    assert (model.info.provenance["images"], model.info.provenance["dots"]) == (0, {})
    assert model.fingerprint in path.with_suffix(".md").read_text(encoding="utf-8")


def test_a_saved_model_is_the_same_model(tmp_path):
    model = load_model(shipped_models()["pdac7"])
    save_model(model, tmp_path / "copy.safetensors")
    copy = load_model(tmp_path / "copy.safetensors")
    assert (copy.info, copy.fingerprint) == (model.info, model.fingerprint)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: pickle.dumps({"weights": []}), "not a mihc model"),
        (lambda data: data.replace(b'\\"version\\":1', b'\\"version\\":9', 1), "newer mihc"),
    ],
)
def test_a_bad_model_file_is_refused(tmp_path, damage, cause):
    (tmp_path / "bad").write_bytes(damage(shipped_models()["pdac7"].read_bytes()))
    with pytest.raises(MihcError, match=cause):
        load_model(tmp_path / "bad")


@pytest.mark.parametrize("filler", [b"\0", b"\xff"])
def test_a_copy_that_stopped_early_at_full_length_is_refused(tmp_path, filler):
    save_model(load_model(shipped_models()["pdac7"]), path := tmp_path / "copy.safetensors")
    path.write_bytes(path.read_bytes()[:-1000] + filler * 1000)
    with pytest.raises(MihcError, match="damaged"):
        load_model(path)


def test_folding_normalisation_changes_no_output():
    network = load_model(shipped_models()["pdac7"]).network
    density = torch.rand(1, 3, 32, 40, generator=torch.Generator().manual_seed(0))
    for plain, folded in zip(network(density), network.folded()(density), strict=True):
        torch.testing.assert_close(plain, folded, atol=1e-3, rtol=1e-3)


def test_concentrations_split_the_measured_density():
    assert concentrations(pixel(0.25, 0.75), pixel(1, 1.5, 1.5), DYES).flatten().tolist() == [1, 1.5]


def test_losses_against_values_worked_by_hand():
    amounts, density = pixel(1, 0.5), pixel(1, 1, 1)
    assert reconstruction_error(amounts, density, DYES).item() == pytest.approx((0 + 0.25 + 0.25) / 3)
    assert label_error(amounts, density, DYES, pixel(1, 0)).item() == pytest.approx((0 + 1 + 1) / 3)
    # Glass passes 4/5 of the light and the dye 1/5, so half a dye passes 2/5; their complements are 1/5, 4/5, 3/5.
    dye, half, white = torch.full((1, 3), math.log(4)), pixel(*[math.log(2)] * 3), torch.full((3,), 204.0)
    expected = (-0.5 * math.log(4 / 5) - 0.5 * math.log(1 / 5) + math.log(3 / 5)) ** 2
    assert inverse_error(pixel(0.5), half, dye, white).item() == pytest.approx(expected, rel=1e-4)
