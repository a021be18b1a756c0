"""`mihc train`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich.table import Table
from rich.text import Text
from typer import Option

from mihc_cli.cli.options import Mpp, Panel, Sources
from mihc_cli.cli.terminal import TerminalProgress, console, print_next
from mihc_cli.errors import MihcError

if TYPE_CHECKING:
    from mihc_cli.workflows.train import TrainResult


def train(
    sources: Sources = None,
    panel: Panel = None,
    no_labels: Annotated[bool, Option("--no-labels", help="Leave the dots out.")] = False,
    mpp: Mpp = None,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same model.")] = 0,
    start: Annotated[Path | None, Option("--from", metavar="MODEL", help="Refine this model.")] = None,
    out: Annotated[Path | None, Option(metavar="MODEL", help="Write here, and leave the current model alone.")] = None,
    steps: Annotated[int | None, Option(min=1, help="Train for this many steps.", show_default="600")] = None,
    simulation_only: Annotated[
        bool, Option("--simulation-only", help="Use no images, as for the shipped models. Needs --panel and --out.")
    ] = False,
) -> None:
    """Learn from the panel, the tissue and any dots. After Ctrl-C, the same command resumes."""
    from mihc_cli.workflows import train as workflow

    recipe = workflow.Recipe(steps, seed) if steps else workflow.Recipe(seed=seed)
    progress = TerminalProgress()
    if not simulation_only:
        result = workflow.train(
            sources or (),
            panel=panel,
            labels=not no_labels,
            mpp=mpp,
            start=start,
            out=out,
            recipe=recipe,
            progress=progress,
        )
    elif panel and out and not sources:
        result = workflow.train_on_simulation(panel, out, start=start, recipe=recipe, progress=progress)
    else:
        raise MihcError("--simulation-only needs --panel and --out, and takes no SOURCE.")
    print_training(result)
    options = [*(("--model", out) if out else ()), *(("--mpp", mpp) if mpp else ())]
    print_next(shlex.join(map(str, ["mihc", "annotate", *(sources or ()), *options])))


def print_training(result: "TrainResult") -> None:
    if result.panel_path:
        console.print(f"Panel derived from the dots, in {result.panel_path}:")
        table = Table("Stain", "Colour", "Pattern", "Cell µm", box=None)
        for stain in result.model.panel.stains:
            swatch = Text.assemble(("██ ", "rgb({},{},{})".format(*stain.rgb)), ", ".join(map(str, stain.rgb)))
            table.add_row(stain.name, swatch, stain.pattern, f"{stain.cell_diameter_um:g}")
        console.print(table)
    if result.dots:
        table = _figures("Dots", *(("Held-out dots", "Held-out F1") if result.validation else ()))
        for name, count in result.dots.items():
            tally = result.validation.get(name)
            held = (str(tally.dots), f"{tally.f1:.2f}" if tally.dots else "-") if tally else ()
            table.add_row(name, f"{count:,}", *held)
        console.print(table)
        if not result.validation:
            console.print("Not validated: that needs a fully dotted Region* whose classes have as many dots elsewhere.")
    if result.corrections:
        console.print("Your corrections to the drafts, and the new model in the same regions, which it trained on:")
        table = _figures("Dots added", "Dots removed", "Still missed", "Still extra")
        for name, change in result.corrections.items():
            figures = change.draft.missed, change.draft.extra, change.model.missed, change.model.extra
            table.add_row(name, *map(str, figures))
        console.print(table)
    console.print(f"Model: {result.path}")


def _figures(*headings: str) -> Table:
    table = Table("Class", box=None)
    for heading in headings:
        table.add_column(heading, justify="right")
    return table
