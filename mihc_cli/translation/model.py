"""A translation model and its file."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from mihc_cli.networks.weights_file import fingerprint_of, read_weights, write_weights
from mihc_cli.stains.panel import Rgb, Settings
from mihc_cli.translation.domains import StainScale
from mihc_cli.translation.networks import Generators
from mihc_cli.translation.recipe import MPP, PresetName


class TranslationInfo(Settings):
    """`marker_ratio` is the marker's full signal over the nuclei's, and `white` the glass of the training IHC."""

    version: Literal[1] = 1
    kind: Literal["translation"] = "translation"
    preset: PresetName
    mpp: float = Field(default=MPP, gt=0)
    nuclear: str
    marker: str
    marker_ratio: float = Field(gt=0)
    white: Rgb
    scale: StainScale
    provenance: dict[str, Any] = Field(default_factory=dict)


@dataclass(frozen=True)
class TranslationModel:
    info: TranslationInfo
    generators: Generators

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint_of(self.info, self.generators)

    def with_info(self, **changes: object) -> "TranslationModel":
        return TranslationModel(self.info.model_copy(update=changes), self.generators)

    def save(self, path: Path) -> None:
        write_weights(path, self.info, self.generators)


def load_translation(path: Path) -> TranslationModel:
    def build(header: str) -> tuple[TranslationModel, Generators]:
        info = TranslationInfo.model_validate_json(header)
        generators = Generators(info.preset)
        return TranslationModel(info, generators), generators

    return read_weights(path, build)
