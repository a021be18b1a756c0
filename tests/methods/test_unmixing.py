import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mihc_cli.inference.splitter import cell_centres, split_cells
from mihc_cli.inference.stain_masks import NONE, above, anchored_union, strongest, tidied
from mihc_cli.stains import unmixing
from mihc_cli.stains.panel import read_panel
from mihc_cli.stains.unmixing import ColourTable, absorbance, inverse_absorbance, stain_colours
from mihc_cli.training.canvas import DOUBTFUL
from mihc_cli.training.paper_crops import UNKNOWN, pseudo_labels
from mihc_cli.training.patches import Patch
from mihc_cli.workflows.panel_store import shipped_panels

PANEL = read_panel(shipped_panels()["pdac7"])
STAINS = stain_colours(PANEL)
colours = st.tuples(*[st.integers(0, 255)] * 3).map(lambda rgb: np.array([rgb], float))
quick = settings(derandomize=True, deadline=None, max_examples=40)


def assert_is_minimum(amounts, slope):
    """At the minimum of a convex cost over c ≥ 0, no slope is negative, and those of the stains in use are zero."""
    assert (amounts >= 0).all() and (slope > -2e-5).all() and np.allclose(slope[amounts > 0], 0, atol=2e-5)


@quick
@given(colours)
def test_the_table_is_the_minimum_of_both_losses(colour):
    amounts = unmixing.inverse_table(colour, STAINS)
    slopes = ((amounts @ od(STAINS) - od(colour)) @ od(STAINS).T for od in (absorbance, inverse_absorbance))
    assert_is_minimum(amounts, sum(slopes))


@quick
@given(colours)
def test_the_lasso_is_the_minimum_of_its_cost(colour):
    amounts = unmixing.lasso(colour, STAINS)
    assert_is_minimum(amounts, (amounts @ absorbance(STAINS) - absorbance(colour)) @ absorbance(STAINS).T + 1e-3)


@quick
@given(colours)
def test_the_pseudo_inverse_gives_back_the_colour(colour):
    assert np.allclose(unmixing.pseudo_inverse(colour, STAINS) @ absorbance(STAINS), absorbance(colour), atol=1e-4)


@pytest.mark.parametrize("method", ["nearest", "inverse-table"])
def test_each_stains_own_colour_is_that_stain(method):
    table = ColourTable(PANEL, method)
    for _ in range(2):  # the second time, nothing is left to solve
        assert table(STAINS.astype(np.uint8)).argmax(axis=1).tolist() == list(range(len(STAINS)))


def test_hysteresis_keeps_weak_stain_only_beside_strong_stain():
    amounts = np.array([[[0.3, 0.6, 0.1, 0.4]], [[0.5, 0.0, 0.0, 0.0]]])
    allowed = [above(amounts[0], 0.2, 0.5), above(amounts[1], 0.2, 0.9)]
    assert strongest(amounts, allowed).tolist() == [[0, 0, NONE, NONE]]


def test_tidying_fills_holes_drops_specks_and_dilates():
    mask, expected = np.zeros((2, 20, 20), bool)
    mask[2:7, 2:7] = mask[12:16, 12:17] = expected[1:8, 1:8] = True
    mask[3:6, 3:6] = False
    assert (tidied(mask) == expected).all()


def test_an_ensemble_adds_only_the_segments_that_overlap_its_anchor():
    anchor, other = np.array([[[1, 1, 0, 0, 0, 0, 1]], [[0, 1, 1, 0, 1, 0, 0]]], bool)
    assert anchored_union(anchor, other).tolist() == [[1, 1, 1, 0, 0, 0, 1]]


def test_touching_cells_are_split():
    y, x = np.mgrid[:40, :60] + 0.5
    mask = (np.hypot(x - 23, y - 20) < 7.5) | (np.hypot(x - 37, y - 20) < 7.5)
    assert np.allclose(sorted(cell_centres(split_cells(mask, 14, 0.2)).tolist()), [(23, 20), (37, 20)], atol=1)


def test_a_dot_labels_its_superpixel_and_only_a_fully_dotted_area_has_background():
    rgb, complete = np.full((64, 64, 3), 220, np.uint8), np.zeros((64, 64), np.uint8)
    complete[:, :32] = 1
    dots, classes = np.array([(8.0, 8), (8, 56)]), np.array([0, DOUBTFUL])
    labels = pseudo_labels(Patch(rgb, (220,) * 3, dots, classes, classes >= 0, complete), np.array([3]), 7, 10)
    assert [labels[8, 8], labels[56, 8], labels[32, 24], labels[32, 56]] == [3, UNKNOWN, 7, UNKNOWN]
    assert 100 < np.count_nonzero(labels == 3) < 400
