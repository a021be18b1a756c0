import math

import numpy as np
import pytest
import torch

from mihc_cli.methods import Method
from mihc_cli.networks.paper_autoencoder import WIDTHS, PaperAutoencoder
from mihc_cli.training.paper_crops import UNKNOWN
from mihc_cli.training.paper_objective import PaperObjective, Variant, autoencoder_loss, unet_loss

# Greys that pass 1/5 and 4/5 of the light are each other's complement. The pixel passes 2/5, its complement 3/5.
STAINS = torch.tensor([[[51.0] * 3, [204.0] * 3]])
DARK, PALE = math.log(5), math.log(5 / 4)
FOUND = torch.tensor([0.5, 0.25]).view(1, 2, 1, 1)
RECONSTRUCTION = (0.5 * DARK + 0.25 * PALE - math.log(5 / 2)) ** 2
INVERSE = (0.5 * PALE + 0.25 * DARK - math.log(5 / 3)) ** 2
LABEL = (0.5 * DARK - math.log(5 / 2)) ** 2


def batch(*labels):
    known = torch.tensor(labels)
    return {"rgb": torch.full((len(labels), 3, 1, 1), 102.0), "labels": known.view(-1, 1, 1), "labelled": known >= 0}


@pytest.mark.parametrize(
    ("method", "labels", "variant", "expected"),
    [
        (Method.INVERSE_AE, [UNKNOWN], {}, RECONSTRUCTION + INVERSE),
        (Method.INVERSE_AE, [UNKNOWN], {"inverse_weight": 0}, RECONSTRUCTION),
        (Method.INVERSE_AE, [UNKNOWN], {"inverse_weight": 0, "sparsity": 2}, RECONSTRUCTION + 0.75),
        (Method.COLOR_AE, [0], {}, RECONSTRUCTION + LABEL),
        (Method.COLOR_AE, [1], {}, RECONSTRUCTION + (0.25 * PALE - math.log(5 / 2)) ** 2),
        (Method.SEMI_UNMIX_AE, [0, UNKNOWN], {}, (2 * RECONSTRUCTION + LABEL + INVERSE) / 2),
        (Method.SEMI_UNMIX_AE, [0], {"labelled_inverse_weight": 0.25}, RECONSTRUCTION + LABEL + INVERSE / 4),
    ],
)
def test_losses_against_values_worked_by_hand(method, labels, variant, expected):
    found, stains = FOUND.repeat(len(labels), 1, 1, 1), STAINS.repeat(len(labels), 1, 1)
    assert autoencoder_loss(found, batch(*labels), stains, method, Variant(**variant)) == pytest.approx(expected, 1e-4)


def test_inversion_as_augmentation_inverts_the_image_and_the_stains_of_every_other_crop():
    variant = Variant(inverse_weight=0, inverted_copies=True)
    objective = PaperObjective(Method.INVERSE_AE, variant, STAINS[0].numpy(), np.ones(2), torch.device("cpu"))
    loss = objective(lambda rgb, stains: FOUND.repeat(2, 1, 1, 1), batch(UNKNOWN, UNKNOWN))
    assert loss == pytest.approx((INVERSE + RECONSTRUCTION) / 2, 1e-4)


def test_the_unet_weighs_classes_and_skips_unknown_pixels():
    logits = torch.tensor([math.log(3), 0]).view(1, 2, 1, 1).expand(1, 2, 1, 3)
    loss = unet_loss(logits, torch.tensor([[[0, 1, UNKNOWN]]]), torch.tensor([1.0, 3]))
    assert loss == pytest.approx((math.log(4 / 3) + 3 * math.log(4)) / 4)


def test_the_autoencoder_has_the_papers_size():
    assert sum(weights.numel() for weights in PaperAutoencoder().parameters()) == 206_465


@pytest.mark.parametrize("network", [*map(PaperAutoencoder, WIDTHS), PaperAutoencoder(unconditioned=2)])
def test_every_configuration_gives_the_same_map_a_stain_in_training_and_after(network):
    rgb = torch.rand(2, 3, 8, 16, generator=torch.Generator().manual_seed(0)) * 255
    together, in_turn = network.train()(rgb, STAINS.repeat(2, 1, 1)), network.eval()(rgb, STAINS.repeat(2, 1, 1))
    assert together.shape == (2, 2, 8, 16)
    torch.testing.assert_close(together, in_turn, atol=1e-4, rtol=1e-3)
