import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mihc_cli.stains.chromogens import CHROMOGENS, GLASS, built_in
from mihc_cli.stains.colour_fit import colour_fit
from mihc_cli.stains.optics import optical_density, transmitted
from mihc_cli.stains.panel import Panel, Stain
from mihc_cli.stains.separability import alike_pairs, unclear_mixtures

EOSIN = np.array([0.22, 0.8, 0.56])


def panel_of(*names, **patterns):
    return Panel(stains=[Stain(name=n, rgb=built_in(n, CHROMOGENS).rgb, pattern=patterns.get(n, "any")) for n in names])


def with_stain(panel, name, density):
    return Panel(stains=[*panel.stains, Stain(name=name, rgb=transmitted(density, GLASS).tolist())])


def test_a_paler_shade_is_too_alike_and_so_is_the_counterstain():
    panel = panel_of("dab", "teal", "purple")
    assert alike_pairs(panel) == []
    assert [pair[:2] for pair in alike_pairs(with_stain(panel, "tan", panel.densities()[0] / 2))] == [("dab", "tan")]
    [pair] = alike_pairs(with_stain(panel, "navy", panel.densities()[-1] * 1.5))
    assert str(pair).startswith("navy and Hematoxylin are too alike")


def test_a_mixture_with_a_third_stains_colour_is_unclear():
    panel = panel_of("yellow", "teal")
    assert unclear_mixtures(panel) == []
    unclear = unclear_mixtures(with_stain(panel, "lime", panel.densities()[:2].mean(axis=0)))
    assert ("yellow", "teal", ("lime",)) in unclear


def test_a_nuclear_stain_does_not_mix_with_one_in_the_cytoplasm():
    def pairs(**patterns):
        return [each[:2] for each in unclear_mixtures(panel_of("yellow", "purple", "dab", **patterns))]

    assert ("yellow", "purple") in pairs(yellow="nuclear")
    assert ("yellow", "purple") in pairs(yellow="nuclear", purple="membrane")
    assert ("yellow", "purple") not in pairs(yellow="nuclear", purple="cytoplasm")


def tissue(panel, extra=None):
    """Mostly counterstain, a tenth of each stain, and a twentieth of any `extra`."""
    dyes = panel.densities()
    rows = [dyes[-1] * 0.3 + 0.03] * 14 + [dye + dyes[-1] * 0.1 for dye in dyes[:-1]] * 2
    rows += [] if extra is None else [extra]
    return np.repeat(rows, 40, axis=0) * np.random.default_rng(0).uniform(0.5, 1.1, (40 * len(rows), 1))


@given(
    st.lists(st.sampled_from([dye.name for dye in CHROMOGENS]), min_size=1, max_size=8, unique=True),
    st.floats(0.3, 1.5),
)
def test_a_panel_explains_its_own_tissue_at_any_strength(names, strength):
    assert colour_fit(panel_of(*names), tissue(panel_of(*names)) * strength).problem is None


def test_a_foreign_chromogen_is_flagged_with_its_colour():
    panel = panel_of("dab")
    fit = colour_fit(panel, tissue(panel, optical_density((190, 50, 160), GLASS)))
    assert "colours that the panel lacks" in fit.problem
    assert fit.colour == pytest.approx((190, 50, 160), abs=15)


def test_eosin_is_flagged_even_if_the_panel_has_a_red():
    panel = panel_of("red", "purple")
    assert "H&E" in colour_fit(panel, np.repeat([EOSIN * 0.6] * 9 + [panel.densities()[-1]], 40, axis=0)).problem


def test_glass_fits_any_panel():
    assert colour_fit(panel_of("dab"), np.zeros((30, 30, 3))).problem is None
