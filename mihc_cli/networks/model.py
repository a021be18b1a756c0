"""Models of the default method and of the paper's, and what their files hold."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from pydantic import Discriminator, Field, Tag, TypeAdapter, model_validator
from torch import nn

from mihc_cli.errors import MihcError
from mihc_cli.methods import Method
from mihc_cli.networks.cell_net import MPP, CellNet
from mihc_cli.networks.paper_autoencoder import Configuration, PaperAutoencoder
from mihc_cli.networks.paper_unet import PaperUNet
from mihc_cli.networks.weights_file import fingerprint_of, read_weights, write_weights
from mihc_cli.objects.cells import CellClass
from mihc_cli.stains.panel import Panel, Rgb, Settings

DEFAULT_THRESHOLD = 0.33
Share = Annotated[float, Field(gt=0, le=1)]


class ModelClass(Settings):
    """`stain` is the panel's stain that these cells carry, if any. `threshold` is the least confidence kept."""

    name: str
    color: Rgb
    stain: str | None = None
    threshold: float = Field(default=DEFAULT_THRESHOLD, gt=0, lt=1)


class SharedInfo(Settings):
    version: Literal[1] = 1
    panel: Panel
    mpp: float = Field(default=MPP, gt=0)
    classes: tuple[ModelClass, ...] = Field(min_length=1)
    provenance: dict[str, Any] = Field(default_factory=dict)


class ModelInfo(SharedInfo):
    """Version 2 is version 1 with an output for each stain that says whether a cell carries it."""

    version: Literal[1, 2] = 1  # type: ignore[assignment]

    @property
    def called_stains(self) -> int:
        return len(self.panel.stains) if self.version == 2 else 0

    @property
    def method(self) -> Method:
        return Method.DEFAULT

    def new_network(self) -> CellNet:
        return CellNet(len(self.classes), len(self.panel.dyes), self.called_stains)


class PaperInfo(SharedInfo):
    """There is one class a stain, in the panel's order.

    `hysteresis` is the low and high threshold of each dye and then the background. Where it is not used, a stain
    wins a pixel by beating the other dyes, and the background times its `background_weights`; 1 is a plain argmax.
    `smoothing` is, for each stain, the blur that turns its segments into one hill a cell, in cell diameters.
    """

    method: Method
    hysteresis: tuple[tuple[float, float], ...]
    background_weights: tuple[Share, ...]
    smoothing: tuple[Share, ...]
    configuration: Configuration = "A"
    conditioned: bool = True

    @model_validator(mode="after")
    def _one_setting_a_stain(self) -> "PaperInfo":
        per_stain = (self.classes, self.hysteresis[2:], self.background_weights, self.smoothing)
        if set(map(len, per_stain)) != {len(self.panel.stains)}:
            raise ValueError("its settings do not match its panel")
        return self

    def new_network(self) -> nn.ModuleDict:
        """Return the method's networks by name, if it has any."""
        stains, networks = len(self.hysteresis), nn.ModuleDict()
        for name in self.method.networks:
            if name == Method.UNET:
                networks[name.value] = PaperUNet(stains)
            else:
                networks[name.value] = PaperAutoencoder(self.configuration, 0 if self.conditioned else stains)
        return networks


Info = TypeVar("Info", ModelInfo, PaperInfo)
Network = TypeVar("Network", bound=nn.Module)


@dataclass(frozen=True)
class _Model(Generic[Info, Network]):
    info: Info
    network: Network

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
        return fingerprint_of(self.info, self.network)

    def with_info(self, **changes: object) -> Self:
        return type(self)(self.info.model_copy(update=changes), self.network)


class Model(_Model[ModelInfo, CellNet]):
    """A model of the default method."""


class PaperModel(_Model[PaperInfo, nn.ModuleDict]):
    """A model of one of the paper's methods."""


AnyModel = Model | PaperModel
_HEADER: TypeAdapter[ModelInfo | PaperInfo] = TypeAdapter(
    Annotated[
        Annotated[ModelInfo, Tag("model")] | Annotated[PaperInfo, Tag("method")],
        Discriminator(lambda header: "method" if isinstance(header, dict) and "method" in header else "model"),
    ]
)


def save_model(model: AnyModel, path: Path) -> None:
    write_weights(path, model.info, model.network)


def load_any_model(path: Path) -> AnyModel:
    def build(header: str) -> tuple[AnyModel, nn.Module]:
        info = _HEADER.validate_json(header)
        model = Model(info, info.new_network()) if isinstance(info, ModelInfo) else PaperModel(info, info.new_network())
        return model, model.network

    return read_weights(path, build)


def load_model(path: Path) -> Model:
    model = load_any_model(path)
    if not isinstance(model, Model):
        raise MihcError(f"The model {path} is of the method {model.info.method}, and this needs the default method.")
    return model
