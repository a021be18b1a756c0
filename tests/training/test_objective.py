import numpy as np
import pytest
import torch

from mihc_cli.networks.cell_net import Heads
from mihc_cli.networks.model import ModelClass, ModelInfo
from mihc_cli.stains.panel import Panel, Stain
from mihc_cli.training.objective import Objective
from mihc_cli.training.sampling import stacked
from mihc_cli.training.targets import CROP, SIDE, Targets

CLASSES = [("Positive", "DAB"), ("Negative", None), ("Unstained", None)]
INFO = ModelInfo(
    panel=Panel(stains=[Stain(name="DAB", rgb=(120, 60, 40))]),
    classes=[ModelClass(name=name, color=(0, 0, 0), stain=stain) for name, stain in CLASSES],
)


@pytest.mark.parametrize(("dotted", "loses_its_centre"), [((1, 0, 0), True), ((0, 1, 0), False)])
def test_an_undotted_nucleus_is_taught_to_be_unstained_and_not_to_vanish(dotted, loses_its_centre):
    image, complete = np.zeros((CROP, CROP, 3), np.float32), np.ones((CROP, CROP), np.uint8)
    example = Targets(INFO).dotted(image, np.empty((0, 2)), np.empty(0, int), complete, np.array(dotted))
    heads = Heads(*(torch.zeros(1, size, SIDE, SIDE, requires_grad=True) for size in INFO.new_network().head_sizes))
    Objective(INFO, torch.device("cpu"))(lambda density: heads, stacked([example])).backward()
    assert bool(heads.centre.grad.sum() > 0) == loses_its_centre
    assert heads.classes.grad[0, -1].sum() < 0
