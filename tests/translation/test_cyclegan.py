import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from translation.translation_files import SCALE, spots, untrained

from mihc_cli.errors import MihcError
from mihc_cli.translation.domains import StainScale, absorbed, brightfield
from mihc_cli.translation.fit import trainer_for
from mihc_cli.translation.networks import CycleGan
from mihc_cli.translation.objective import losses
from mihc_cli.translation.recipe import PRESETS, Recipe
from mihc_cli.translation.sampling import Batches

PATCHES = np.random.default_rng(0).integers(0, 255, (2, 3, 48, 48, 3), np.uint8)
UNGUIDED = {"adversarial", "critics", "cycle", "identity", "embedding"}


@given(st.floats(0, 1), st.floats(0, 1))
def test_virtual_ihc_and_stain_isolation_undo_each_other(marker, nuclear):
    fluorescence = np.array([0, marker, nuclear], np.float32)
    assert SCALE.pseudo_if(SCALE.pseudo_ihc(fluorescence))[1] == pytest.approx(marker, abs=1e-4)


def test_the_scale_is_fitted_to_the_reference_and_knows_what_dab_hides():
    nuclei, elsewhere = spots()[0], spots(seed=1)[0] * (spots()[0] < 0.01)
    membrane, nuclear = np.dstack([0 * nuclei, elsewhere, nuclei]), np.dstack([0 * nuclei, spots()[1], nuclei])
    fitted = StainScale.of(SCALE.pseudo_ihc(membrane), membrane)
    assert (*fitted.dab, *fitted.hematoxylin, fitted.hidden_nuclei) == pytest.approx((0, 1.5, 0, 1, 0), abs=0.02)
    assert StainScale.of(SCALE.pseudo_ihc(nuclear), nuclear).hidden_nuclei > 0.8
    with pytest.raises(MihcError, match="next to no DAB"):
        StainScale.of(SCALE.pseudo_ihc(membrane * (0, 0, 1)), membrane)


@given(st.tuples(*[st.integers(0, 220)] * 3))
def test_colours_survive_the_networks_view(rgb):
    white = (230, 225, 220)
    assert tuple(brightfield(absorbed(np.array(rgb, np.uint8), white), white)) == rgb


@pytest.mark.parametrize(
    ("guidance", "added"),
    [
        ("none", set()),
        ("virtual-ihc", {"virtual-ihc"}),
        ("stain-isolation", {"stain-isolation", "nuclei"}),
        ("both", {"virtual-ihc", "stain-isolation", "nuclei"}),
    ],
)
def test_the_four_configurations(guidance, added):
    recipe = Recipe(guidance=guidance)
    assert set(losses(CycleGan("compact"), Batches(*PATCHES, SCALE, recipe)(0), recipe)) == UNGUIDED | added


def test_each_loss_trains_only_its_own_side():
    gan, recipe = CycleGan("compact"), Recipe(guidance="both")
    for name, term in losses(gan, Batches(*PATCHES, SCALE, recipe)(0), recipe).items():
        gan.zero_grad()
        term.backward(retain_graph=True)
        reached = {path.split(".")[0] for path, weight in gan.named_parameters() if weight.grad is not None}
        assert reached == {"critics" if name == "critics" else "generators"}, name


def test_the_papers_recipe(tmp_path):
    recipe, paper = Recipe("paper", "both"), PRESETS["paper"]
    assert (recipe.total_steps, paper.crop, paper.batch) == (100_000, 256, 1)
    assert (paper.cycle, paper.identity, paper.embedding, paper.guidance, paper.guides_nuclei) == (10, 2, 10, 10, False)
    gan = CycleGan("paper")
    trainer = trainer_for(gan, recipe, tmp_path / "none")
    assert [rate * trainer.schedule(0.9) for rate in trainer.rates] == [1e-4, 5e-4]
    assert [(type(each), each.defaults["betas"]) for each in trainer.optimizers] == [
        (torch.optim.Adam, (0.5, 0.999))
    ] * 2
    batch = {name: torch.rand(1, 3, 32, 32) for name in ("ihc", "if", "pseudo_if", "pseudo_ihc")}
    with torch.no_grad():
        assert all(term.isfinite() for term in losses(gan, batch, recipe).values())


@pytest.mark.parametrize("preset", PRESETS)
def test_nothing_beyond_the_halo_reaches_a_pixel(preset):
    generator = untrained(preset).generators.to_if.requires_grad_(False)
    halo = generator.halo
    image = torch.rand(1, 3, 8, 2 * halo + 20, requires_grad=True)
    generator(image)[0][..., halo + 8 : halo + 12].sum().backward()
    reached = image.grad.abs().sum(dim=(0, 1, 2)).nonzero()
    assert 8 <= reached.min() < halo < reached.max() < 2 * halo + 12
