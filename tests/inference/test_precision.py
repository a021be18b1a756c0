import numpy as np
import pytest
import torch
from scipy.spatial import KDTree
from slide_files import GLASS, simulated

from mihc_cli.inference.detector import Detector
from mihc_cli.networks.device import best_device
from mihc_cli.networks.int8 import runs_int8
from mihc_cli.networks.model import load_model
from mihc_cli.shipped import shipped_folder

CPU = torch.device("cpu")
SIDE = 384


def results(detector):
    maps = detector.maps(simulated(SIDE)[None], GLASS)[0]
    return detector.cells(maps, (0, 0, SIDE, SIDE), 0.55), detector.concentrations(maps).cpu().numpy()


@pytest.mark.parametrize(
    ("device", "dtype"),
    [
        pytest.param(CPU, torch.uint8, marks=pytest.mark.skipif(not runs_int8(CPU), reason="needs an x86 processor")),
        pytest.param(CPU, torch.float16, id="a GPU's precision on the CPU"),
        pytest.param(best_device(), None, marks=pytest.mark.skipif(best_device() == CPU, reason="needs a GPU")),
    ],
)
def test_fast_arithmetic_agrees_with_float32(device, dtype):
    model = load_model(shipped_folder("models") / "pdac7.safetensors")
    exact, exact_amounts = results(Detector(model, CPU, torch.float32))
    fast, fast_amounts = results(Detector(model, device, dtype))
    distances, nearest = KDTree(fast.centroids()).query(exact.centroids())
    matched = (distances < 5) & (fast.class_index[nearest] == exact.class_index)
    assert len(exact) > 50
    assert 2 * matched.sum() / (len(fast) + len(exact)) > 0.94
    assert np.abs(fast_amounts - exact_amounts).sum() < 0.05 * exact_amounts.sum()
