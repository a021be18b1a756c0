from collections import Counter

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from mihc_cli.networks.cell_net import GRID
from mihc_cli.networks.model import ModelInfo
from mihc_cli.stains.panel import Panel, Stain
from mihc_cli.training.canvas import DOUBTFUL
from mihc_cli.training.classes import model_classes
from mihc_cli.training.patches import Patch
from mihc_cli.training.regions import Region, hold_out
from mihc_cli.training.sampling import DottedCrops, SimulatedCrops
from mihc_cli.training.targets import CROP, Targets

PATTERNS = ["membrane", "cytoplasm", "granular", "nuclear", "any"]
seeds = st.integers(0, 10**6)


def info_of(*stains):
    panel = Panel(stains=stains or [Stain(name="A", rgb=(120, 60, 40)), Stain(name="B", rgb=(40, 140, 150))])
    return ModelInfo(panel=panel, classes=model_classes(panel, (), ()))


@settings(max_examples=25)
@given(st.sampled_from(PATTERNS), st.floats(3, 40), st.tuples(*[st.integers(0, 200)] * 3), seeds)
def test_any_stain_simulates_to_finite_targets_whose_centres_lie_in_cells(pattern, diameter, rgb, seed):
    info = info_of(Stain(name="A", rgb=rgb, pattern=pattern, cell_diameter_um=diameter))
    example = SimulatedCrops(info, [info.panel.densities()], seed).draw(0, np.random.default_rng(seed))
    assert all(np.isfinite(field).all() for field in example)
    at_centres = example.inside.max(axis=-1)[example.heat > 0.85]
    assert at_centres.sum() >= 0.8 * len(at_centres) - 2


@given(seeds)
def test_a_dot_stays_on_its_cell_through_any_augmentation(seed):
    rgb = np.full((200, 200, 3), 230, np.uint8)
    rgb[77:83, 117:123] = 40
    patch = Patch(rgb, (230,) * 3, np.array([[120.0, 80]]), np.array([1]), np.array([True]), np.zeros((200, 200), "u1"))
    example = DottedCrops(info_of(), [patch]).draw(np.random.default_rng(seed))
    dark = np.argwhere(example.density.sum(axis=-1) > 1.5).mean(axis=0) + 0.5
    peak = (np.array(np.unravel_index(example.heat.argmax(), example.heat.shape)) + 0.5) * GRID
    assert np.abs(dark - peak).max() < 1.6


@pytest.mark.parametrize("complete", [0, 1])
def test_only_a_fully_dotted_region_says_where_no_cell_is(complete):
    dots, classes = np.array([[20.0, 20], [60, 60]]), np.array([0, DOUBTFUL])
    mask, dotted = np.full((CROP, CROP), complete, np.uint8), np.array([1, 0, 0], np.float32)
    example = Targets(info_of()).dotted(np.zeros((CROP, CROP, 3), np.float32), dots, classes, mask, dotted)
    assert example.heat_weight[[10, 30, 45], [10, 30, 5]].tolist() == [1, 0, complete]
    assert example.class_weight[45, 5] == 0  # it may still be an unstained nucleus


class OneMicron:
    mpp = 1.0


@given(st.lists(st.dictionaries(st.sampled_from("abc"), st.integers(1, 30)), max_size=12), seeds)
def test_holding_out_leaves_every_class_half_of_its_dots(counts, seed):
    regions = [Region(OneMicron(), shapely.box(0, 0, 99, 99), Counter(each), True) for each in counts]
    totals = sum(map(Counter, counts), Counter())
    held = sum((region.counts for region in hold_out(regions, totals, np.random.default_rng(seed))), Counter())
    assert all(2 * held[name] <= total for name, total in totals.items())
