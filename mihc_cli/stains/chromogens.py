"""Common chromogens and counterstains. Makers and scanners differ, so these colours are starting points."""

from mihc_cli.stains.panel import HEMATOXYLIN, Dye

GLASS = (240, 240, 240)  # the background of every colour here
CHROMOGENS = (
    Dye(name="dab", rgb=(125, 72, 42)),
    Dye(name="aec", rgb=(149, 73, 73)),
    Dye(name="fast-red", rgb=(160, 48, 97)),
    Dye(name="red", rgb=(189, 41, 82)),
    Dye(name="magenta", rgb=(190, 50, 160)),
    Dye(name="purple", rgb=(128, 68, 165)),
    Dye(name="fast-blue", rgb=(62, 81, 148)),
    Dye(name="teal", rgb=(67, 160, 165)),
    Dye(name="green", rgb=(60, 150, 80)),
    Dye(name="yellow", rgb=(179, 183, 49)),
    Dye(name="black", rgb=(33, 33, 33)),
)
COUNTERSTAINS = (
    Dye(name="hematoxylin", rgb=HEMATOXYLIN.rgb),
    Dye(name="methyl-green", rgb=(70, 200, 203)),
    Dye(name="nuclear-fast-red", rgb=(205, 100, 130)),
)
OTHER_NAMES = {"brown": "dab", "blue": "fast-blue", "silver": "black", "haematoxylin": "hematoxylin"}


def built_in(name: str, dyes: tuple[Dye, ...] = CHROMOGENS + COUNTERSTAINS) -> Dye | None:
    """Find a dye however its name is capitalised or spaced."""
    key = "-".join(name.casefold().replace("_", " ").split())
    return next((dye for dye in dyes if dye.name == OTHER_NAMES.get(key, key)), None)
