"""`mihc install-scripts`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from mihc_cli.cli.terminal import console, print_next


def install_scripts(
    folder: Annotated[
        Path | None, Argument(file_okay=False, help="Where to write them.", show_default="QuPath/mihc in your home")
    ] = None,
) -> None:
    """Write the scripts that add an mihc menu to QuPath 0.5 to 0.7."""
    from mihc_cli.workflows import install_scripts as workflow

    menu_script = workflow.install_scripts(folder)
    console.print(f"The scripts are in {menu_script.parent}.")
    print_next(f"in QuPath, set Edit > Preferences > General > Startup script path to {menu_script}")
    console.print("From QuPath's next start, the commands are under Extensions > mihc.")
