"""Arguments and options that mean the same in every command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mihc_cli.methods import Method

Sources = Annotated[
    list[Path] | None,
    Argument(
        metavar="[SOURCE]...",
        help="QuPath projects, images or folders of images. Without any, the project in this folder.",
        show_default=False,
    ),
]
Panel = Annotated[str | None, Option("--panel", metavar="NAME|FILE", help="The stains: pdac7, h-dab or a TOML file.")]
Model = Annotated[Path | None, Option("--model", metavar="MODEL", help="A model file, instead of the current model.")]
MethodName = Annotated[
    Method | None,
    Option("--method", metavar="METHOD", help=f"One of the paper's methods instead of mihc's: {', '.join(Method)}."),
]
Json = Annotated[bool, Option("--json", help="Print the figures as JSON.")]
Mpp = Annotated[float | None, Option("--mpp", metavar="UM", help="Pixel size in µm, for images that state none.")]
Images = Annotated[list[str] | None, Option("--image", metavar="NAME", help="Only this image. May be repeated.")]
Within = Annotated[
    list[str] | None,
    Option(
        "--within",
        metavar="CLASS",
        help="Only inside areas or TMA cores with this class or name; TMA means every core. May be repeated.",
    ),
]
OutFolder = Annotated[
    Path | None, Option("--out", metavar="DIR", file_okay=False, help="Write here, and change nothing in the source.")
]
Scheduler = Annotated[
    str | None, Option("--scheduler", metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
]
