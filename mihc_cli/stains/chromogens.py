"""Common chromogens and counterstains. Makers and scanners differ, so these colours are starting points."""

from collections.abc import Sequence

import numpy as np
from pydantic import ValidationError

from mihc_cli.errors import MihcError
from mihc_cli.stains.optics import optical_density
from mihc_cli.stains.panel import HEMATOXYLIN, Dye

GLASS = (240, 240, 240)  # the background of every colour here
CHROMOGENS = (
    Dye(name="dab", rgb=(125, 72, 42)),
    Dye(name="aec", rgb=(149, 73, 73)),
    Dye(name="fast-red", rgb=(160, 48, 97)),
    Dye(name="red", rgb=(189, 41, 82)),
    Dye(name="magenta", rgb=(190, 50, 160)),
    Dye(name="purple", rgb=(128, 68, 165)),
    Dye(name="blue", rgb=(55, 75, 195)),
    Dye(name="teal", rgb=(67, 160, 165)),
    Dye(name="green", rgb=(60, 150, 80)),
    Dye(name="yellow", rgb=(179, 183, 49)),
    Dye(name="orange", rgb=(220, 125, 45)),
    Dye(name="black", rgb=(33, 33, 33)),
)
COUNTERSTAINS = (
    Dye(name="hematoxylin", rgb=HEMATOXYLIN.rgb),
    Dye(name="methyl-green", rgb=(70, 200, 203)),
    Dye(name="nuclear-fast-red", rgb=(205, 100, 130)),
)
OTHER_NAMES = {"brown": "dab", "silver": "black", "haematoxylin": "hematoxylin"}


def built_in(name: str, dyes: Sequence[Dye]) -> Dye | None:
    """Find a dye however its name is capitalised or spaced."""
    key = "-".join(name.casefold().replace("_", " ").split())
    return next((dye for dye in dyes if dye.name == OTHER_NAMES.get(key, key)), None)


def is_counterstain(name: str) -> bool:
    return name.casefold() in ("counterstain", "h") or built_in(name, COUNTERSTAINS) is not None


def rough_density(colour: str, dyes: Sequence[Dye]) -> np.ndarray:
    """Return the density of one of the dyes by its name, or of a colour in hex or RGB."""
    try:
        dye = built_in(colour, dyes) or Dye.model_validate({"name": "typed", "rgb": colour})
    except ValidationError as error:
        names = ", ".join(dye.name for dye in dyes)
        raise MihcError(f"{colour} is neither a colour in hex or RGB nor one of {names}.") from error
    return optical_density(dye.rgb, GLASS).clip(0)
