"""`mihc sync`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from mihc_cli.cli.terminal import TerminalProgress, console, errors
from mihc_cli.errors import MihcError


def sync(
    project: Annotated[Path, Argument(help="A .qpproj file or its folder.", show_default="this folder")] = Path(),
) -> None:
    """Put results that wait in the mihc folder into the QuPath project."""
    from mihc_cli.workflows import sync as workflow

    result = workflow.sync(project, progress=TerminalProgress())
    for name, delivery in result.deliveries:
        if delivery.remarks:
            console.print(f"{name}: {', '.join(delivery.remarks)}")
    for line in result.failed[:-1]:
        errors.print(f"Error: {line}", style="red")
    if result.failed:
        raise MihcError(result.failed[-1])
    if not result.deliveries:
        console.print("Nothing is waiting: the project has all its results.")
        return
    _, delivery = result.deliveries[0]
    if delivery.outcome == "waiting":
        raise MihcError("QuPath was not found, so the results still wait. Install it, or set PAQUO_QUPATH_DIR to it.")
    console.print(delivery.message)
