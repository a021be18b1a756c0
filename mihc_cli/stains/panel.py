"""A panel: the stains on a slide, and the TOML file that lists them."""

import tomllib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import tomli_w
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from mihc_cli.errors import MihcError
from mihc_cli.files import replacing
from mihc_cli.stains.optics import optical_density
from mihc_cli.stains.typed_text import mended_toml, read_typed, typed_colour

MAX_STAINS = 12
MIN_DENSITY = 0.1
Pattern = Literal["membrane", "cytoplasm", "granular", "nuclear", "any"]
CAUSES = {
    "extra_forbidden": "there is no such key",
    "missing": "it is missing",
    "model_type": "it should be a table with a name and an rgb",
    "tuple_type": "it should be a list",
}
Channel = Annotated[int, Field(ge=0, le=255)]
Rgb = Annotated[tuple[Channel, Channel, Channel], BeforeValidator(typed_colour)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)


class Dye(Settings):
    name: str = Field(min_length=1)
    rgb: Rgb


class Stain(Dye):
    pattern: Pattern = "any"
    cell_diameter_um: float = Field(default=10, ge=3, le=40)
    classes: tuple[str, ...] = ()


HEMATOXYLIN = Dye(name="Hematoxylin", rgb=(62, 104, 151))


class Panel(Settings):
    version: Literal[1] = 1
    name: str = "panel"
    background: Rgb = (240, 240, 240)
    counterstain: Dye = HEMATOXYLIN
    stains: tuple[Stain, ...] = Field(min_length=1, max_length=MAX_STAINS)

    @model_validator(mode="after")
    def _distinct_and_visible(self) -> "Panel":
        names = [dye.name.casefold() for dye in self.dyes]
        for dye, density in zip(self.dyes, self.densities().sum(axis=1), strict=True):
            if names.count(dye.name.casefold()) > 1:
                raise ValueError(f"{dye.name} is listed twice")
            if density < MIN_DENSITY:
                raise ValueError(f"{dye.name} is not darker than the background")
        return self

    @property
    def dyes(self) -> tuple[Dye, ...]:
        """The stains, then the counterstain: the order of every concentration array."""
        return (*self.stains, self.counterstain)

    def densities(self) -> np.ndarray:
        """Return each dye's optical density over the background, (dyes, 3). That amount is concentration 1."""
        return optical_density(np.array([dye.rgb for dye in self.dyes]), self.background).clip(0)


def first_problem(error: ValidationError) -> str:
    # A misspelt key is also reported as a missing one, and the misspelling is the cause.
    problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    place = " ".join(str(part + 1 if isinstance(part, int) else part) for part in problem["loc"])
    cause = CAUSES.get(problem["type"], problem["msg"]).removeprefix("Value error, ")
    return " ".join(f"{place}: {cause}".split()).removeprefix(": ")


def new_panel(name: str, background: Sequence[int], counterstain: Dye, stains: Sequence[Stain]) -> Panel:
    """Make a panel of picked colours. The counterstain gives up its name to a stain that has it."""
    if len(stains) > MAX_STAINS:
        raise MihcError(f"That makes {len(stains)} stains, and a panel holds {MAX_STAINS}.")
    if counterstain.name.casefold() in (stain.name.casefold() for stain in stains):
        counterstain = Dye(name="Counterstain", rgb=counterstain.rgb)
    try:
        return Panel.model_validate(
            {"name": name, "background": background, "counterstain": counterstain, "stains": stains}
        )
    except ValidationError as error:
        raise MihcError(f"These colours do not make a panel: {first_problem(error)}") from error


def read_panel(path: Path) -> Panel:
    try:
        text = read_typed(path)
        with suppress(ValueError):  # mending could alter a name, so a correct file is taken as it is
            return Panel.model_validate({"name": path.stem} | tomllib.loads(text))
        return Panel.model_validate({"name": path.stem} | mended_toml(text))
    except ValidationError as error:
        raise MihcError(f"The panel {path} is not valid: {first_problem(error)}") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise MihcError(f"The panel {path} is not TOML: {error}") from error
    except ValueError as error:
        raise MihcError(f"The panel {path} cannot be read: {error}") from error


def write_panel(panel: Panel, path: Path) -> None:
    with replacing(path) as temporary:
        temporary.write_text(tomli_w.dumps(panel.model_dump(), indent=2), encoding="utf-8")
