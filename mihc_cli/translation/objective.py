"""The losses of a guided CycleGAN."""

import torch
from torch import Tensor, nn
from torch.nn.functional import l1_loss

from mihc_cli.training.loop import Batch
from mihc_cli.translation.domains import MARKER, NUCLEAR, opacity
from mihc_cli.translation.networks import CycleGan
from mihc_cli.translation.recipe import PRESETS, Recipe

LEAD_IN = 0.25  # of the steps


def losses(gan: CycleGan, batch: Batch, recipe: Recipe) -> dict[str, Tensor]:
    """Return the weighted terms. `critics` reaches only the critics and the rest only the generators, so one
    backward pass over their sum serves both sides.
    """
    weights, to_if, to_ihc = PRESETS[recipe.preset], gan.generators.to_if, gan.generators.to_ihc
    ihc, fluorescence = batch["ihc"], batch["if"]
    (made_if, ihc_code), (made_ihc, if_code) = to_if(ihc), to_ihc(fluorescence)
    (ihc_again, made_if_code), (if_again, made_ihc_code) = to_ihc(made_if), to_if(made_ihc)
    one_ihc, one_if = ihc[:1], fluorescence[:1]  # the identity is easy, and costs a third less on one crop
    terms = {
        "adversarial": _fooling(gan.critics["if"], made_if) + _fooling(gan.critics["ihc"], made_ihc),
        "critics": _telling(gan.critics["if"], fluorescence, made_if) + _telling(gan.critics["ihc"], ihc, made_ihc),
        "cycle": weights.cycle * (l1_loss(ihc_again, ihc) + l1_loss(if_again, fluorescence)),
        "identity": weights.identity * (l1_loss(to_ihc(one_ihc)[0], one_ihc) + l1_loss(to_if(one_if)[0], one_if)),
        "embedding": weights.embedding * (l1_loss(made_if_code, ihc_code) + l1_loss(made_ihc_code, if_code)),
    }
    if recipe.guidance in ("virtual-ihc", "both"):
        terms["virtual-ihc"] = weights.guidance * l1_loss(made_ihc, batch["pseudo_ihc"])
    if recipe.guidance in ("stain-isolation", "both"):
        errors = weights.guidance * (made_if - batch["pseudo_if"]).abs()
        terms["stain-isolation"] = errors[:, MARKER].mean()
        if weights.guides_nuclei:
            # At first everywhere, as the cycle loss would hold on to a wrong first guess for longer than a short run
            # lasts. Then only under dark DAB, where the image says nothing and the critic has few examples.
            trust = torch.maximum(1 - batch["done"] / LEAD_IN, opacity(batch["pseudo_if"][:, MARKER]) ** 2)
            terms["nuclei"] = (trust * errors[:, NUCLEAR]).mean()
    return terms


def _fooling(critic: nn.Module, made: Tensor) -> Tensor:
    """Least squares, as in CycleGAN."""
    critic.requires_grad_(False)
    scores = critic(made)
    critic.requires_grad_(True)
    return (scores - 1).square().mean()


def _telling(critic: nn.Module, real: Tensor, made: Tensor) -> Tensor:
    real_scores, made_scores = critic(torch.cat([real, made.detach()])).chunk(2)
    return ((real_scores - 1).square().mean() + made_scores.square().mean()) / 2
