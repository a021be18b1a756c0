"""How a translation model is trained: the two presets and the paper's four kinds of guidance."""

from dataclasses import dataclass
from typing import Literal

PresetName = Literal["compact", "paper"]
Guidance = Literal["none", "virtual-ihc", "stain-isolation", "both"]
Direction = Literal["ihc", "if"]  # what is made
MPP = 0.5


@dataclass(frozen=True)
class Preset:
    """Each kind of image gives `patches` squares of side `patch`, from which every step cuts `batch` crops."""

    steps: int
    patches: int
    patch: int
    batch: int
    crop: int
    generator_rate: float
    critic_rate: float
    # Weights of the losses. The adversarial ones have 1.
    cycle: float = 10
    identity: float = 2
    embedding: float = 10
    guidance: float = 10
    guides_nuclei: bool = False  # the paper's stain isolation guides only the marker


PRESETS: dict[PresetName, Preset] = {
    "compact": Preset(
        steps=800,
        patches=400,
        patch=96,
        batch=6,
        crop=40,
        generator_rate=5e-3,
        critic_rate=4e-3,
        embedding=1,
        guides_nuclei=True,
    ),
    "paper": Preset(steps=100_000, patches=2000, patch=288, batch=1, crop=256, generator_rate=1e-4, critic_rate=5e-4),
}


@dataclass(frozen=True)
class Recipe:
    """Without `steps`, the preset's own number is taken."""

    preset: PresetName = "compact"
    guidance: Guidance = "stain-isolation"
    steps: int | None = None
    seed: int = 0

    @property
    def total_steps(self) -> int:
        return self.steps or PRESETS[self.preset].steps
