import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from slide_files import GLASS, simulated

from mihc_cli.inference.co_expression import MarkerCaller, clear_pairs, with_derived_classes
from mihc_cli.inference.detector import Detector
from mihc_cli.networks.cell_net import GRID
from mihc_cli.networks.model import Model, ModelClass, ModelInfo, load_model
from mihc_cli.objects.cells import CellClass, Cells, positive
from mihc_cli.stains.panel import Panel, Stain
from mihc_cli.training.simulator import simulate_tissue
from mihc_cli.training.targets import CROP, Targets
from mihc_cli.training.warm_start import adapted_network
from mihc_cli.workflows.models import shipped_models

PANEL = Panel(
    stains=(
        Stain(name="CD3", rgb=(179, 183, 49), pattern="membrane", classes=("T cell",)),
        Stain(name="CD8", rgb=(67, 190, 195), pattern="membrane"),
        Stain(name="CK", rgb=(150, 125, 42), pattern="cytoplasm"),
    )
)
CLASSES = {"T cell": "CD3", "CD8": "CD8", "CK": "CK", "CK:T cell": "CK", "Unstained": None}
INFO = ModelInfo(panel=PANEL, classes=[ModelClass(name=n, color=(9, 9, 9), stain=s) for n, s in CLASSES.items()])
CALLER = MarkerCaller(INFO)
T_CELL, CD8, CK, DOTTED_DOUBLE, UNSTAINED = range(5)


def positives(kind, **amounts):
    quarters = np.zeros((1, 4, 4))
    for row, stain in enumerate(PANEL.stains):
        quarters[0, :, row] = amounts.get(stain.name, 0)
    calls = CALLER.calls(np.array([kind]), CALLER.all_round(quarters))
    return {name.partition(":")[0] for name, call in calls.items() if call[0]}


def test_a_second_stain_must_be_strong_enough_and_lie_all_round():
    assert positives(T_CELL, CD3=0.6, CD8=0.4) == positives(CD8, CD3=[0.4, 0.4, 0.4, 0], CD8=0.6) == {"CD3", "CD8"}
    assert positives(T_CELL, CD3=0.6, CD8=[1, 1, 0, 0]) == {"CD3"}
    assert positives(T_CELL, CD3=0.03, CD8=0.02) == {"CD3"}  # the same shares, on a very weak slide


def test_a_pair_that_colour_cannot_show_is_called_only_if_it_was_dotted():
    assert not clear_pairs(PANEL)[0, 2]
    assert positives(CK, CK=1, CD3=1) == {"CK"}
    assert positives(DOTTED_DOUBLE, CK=1) == {"CK", "CD3"}


@given(arrays(float, 3, elements=st.floats(-9, 9), unique=True))
def test_a_cell_has_its_own_stain_and_an_unstained_one_has_none(evidence):
    calls = np.array(list(CALLER.calls(np.array([T_CELL, UNSTAINED]), np.stack([evidence] * 2)).values()))
    assert calls[0, 0] == 1 and calls[:, 0].sum() <= 2 and not calls[:, 1].any()


@pytest.mark.parametrize("strength", [0.3, 1, 2.5])
def test_a_cell_of_the_counterstains_hue_is_unstained_however_dark(strength):
    *_, teal, _, plain = PANEL.densities() * strength
    colours = np.array([[plain] * 4, [plain, plain, plain, plain + teal]])
    assert CALLER.checked(np.array([CD8, CD8]), colours).tolist() == [UNSTAINED, CD8]


def test_a_pair_gets_one_derived_class_whichever_stain_is_stronger():
    kinds = np.array([T_CELL, CD8, CD8, DOTTED_DOUBLE, UNSTAINED])
    calls = {positive("CD3"): [1, 1, 0, 1, 0], positive("CD8"): [1, 1, 1, 0, 0], positive("CK"): [0, 0, 0, 1, 0]}
    classes = tuple(CellClass(name, (9, 9, 9)) for name in CLASSES)
    cells = Cells(
        classes, shapely.buffer(shapely.points(np.ones((5, 2))), 1), kinds, {k: np.array(v) for k, v in calls.items()}
    )
    derived = with_derived_classes(cells, INFO)
    names = [derived.classes[index].name for index in derived.class_index]
    assert names == ["T cell: CD8", "T cell: CD8", "CD8", "CK:T cell", "Unstained"]
    assert len(with_derived_classes(cells[:0], INFO)) == 0


def test_a_simulated_double_positive_is_taught_as_positive_for_both_its_stains():
    tissue = simulate_tissue(PANEL, CROP, np.random.default_rng(2))
    row = np.flatnonzero(tissue.stain_index == 0)[0]
    tissue.second_stain[row] = 1
    example = Targets(INFO.model_copy(update={"version": 2})).simulated(np.zeros((CROP, CROP, 3)), tissue)
    x, y = (tissue.centres[row] // GRID).astype(int)
    assert example.positive[y, x].tolist() == [1, 1, 0] and example.positive_weight[y, x] > 1


@pytest.mark.parametrize("logit", [-3, 3])
def test_a_model_with_calling_outputs_follows_them_for_the_pairs_that_colour_can_show(logit):
    shipped = load_model(shipped_models()["pdac7"])
    info = shipped.info.model_copy(update={"version": 2})
    network = adapted_network(shipped, info)
    network.head.weight.data[-6:], network.head.bias.data[-6:] = 0, logit
    detector = Detector(Model(info, network))
    cells = detector.cells(detector.maps(simulated(256)[None], GLASS)[0], (0, 0, 256, 256), info.mpp)
    called = sum(cells.measurements[positive(stain.name)] for stain in info.panel.stains)
    assert set(called[cells.class_index == 0]) == {2 if logit > 0 else 1}  # CD3, which can be seen with CD4
    assert set(called[cells.class_index == 2]) == {1}  # CD8, which can with none


def test_simulated_double_positives_carry_both_stains_and_change_no_other_cell():
    plain, mixed = (
        simulate_tissue(PANEL, 224, np.random.default_rng(2), pairs) for pairs in (None, clear_pairs(PANEL))
    )
    assert (plain.second_stain == plain.stain_index).all() and (plain.cell_map == mixed.cell_map).all()
    doubles = np.flatnonzero(mixed.second_stain != mixed.stain_index)
    assert len(doubles) and clear_pairs(PANEL)[mixed.stain_index[doubles], mixed.second_stain[doubles]].all()
    for row in doubles:
        assert mixed.layers[mixed.cell_map == row + 1][:, mixed.second_stain[row]].mean() > 0.4
    assert (plain.layers == mixed.layers)[~np.isin(mixed.cell_map, doubles + 1)].all()
