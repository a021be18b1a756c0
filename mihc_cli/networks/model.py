"""A model and its file: safetensors weights, with everything else as JSON in the header."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import safetensors
import safetensors.torch
from pydantic import Field, ValidationError

from mihc_cli.errors import MihcError
from mihc_cli.files import replacing
from mihc_cli.networks.cell_net import MPP, CellNet
from mihc_cli.objects.cells import CellClass
from mihc_cli.stains.panel import Panel, Rgb, Settings, first_problem

HEADER_KEY = "mihc"
DEFAULT_THRESHOLD = 0.33


class ModelClass(Settings):
    """`stain` is the panel's stain that these cells carry, if any. `threshold` is the least confidence kept."""

    name: str
    color: Rgb
    stain: str | None = None
    threshold: float = Field(default=DEFAULT_THRESHOLD, gt=0, lt=1)


class ModelInfo(Settings):
    version: Literal[1] = 1
    panel: Panel
    mpp: float = Field(default=MPP, gt=0)
    classes: tuple[ModelClass, ...] = Field(min_length=1)
    provenance: dict[str, Any] = Field(default_factory=dict)

    def new_network(self) -> CellNet:
        return CellNet(len(self.classes), len(self.panel.dyes))


@dataclass(frozen=True)
class Model:
    info: ModelInfo
    network: CellNet

    @property
    def panel(self) -> Panel:
        return self.info.panel

    @property
    def mpp(self) -> float:
        return self.info.mpp

    @property
    def classes(self) -> tuple[CellClass, ...]:
        return tuple(CellClass(entry.name, entry.color) for entry in self.info.classes)

    @cached_property
    def fingerprint(self) -> str:
        """A short name that changes whenever the model's results could."""
        digest = hashlib.sha256(self.info.model_dump_json(exclude={"provenance"}).encode())
        digest.update(_encoded(self.network))
        return digest.hexdigest()[:12]


def _encoded(network: CellNet, header: dict[str, str] | None = None) -> bytes:
    return safetensors.torch.save({name: w.cpu().contiguous() for name, w in network.state_dict().items()}, header)


def save_model(model: Model, path: Path) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(_encoded(model.network, {HEADER_KEY: model.info.model_dump_json()}))


def load_model(path: Path) -> Model:
    if not path.is_file():
        raise MihcError(f"There is no model file at {path}")
    try:
        with safetensors.safe_open(path, "pt") as file:
            info = ModelInfo.model_validate_json((file.metadata() or {})[HEADER_KEY])
        network = info.new_network()
        network.load_state_dict(safetensors.torch.load_file(path))
    except ValidationError as error:
        raise MihcError(f"The model {path} is damaged or from a newer mihc: {first_problem(error)}") from error
    except (safetensors.SafetensorError, KeyError, RuntimeError) as error:
        raise MihcError(f"{path} is not a mihc model, or is cut short") from error
    return Model(info, network.eval())
