"""`mihc train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from mihc_cli.cli.options import MethodName, Mpp, Panel, Sources
from mihc_cli.cli.panel import print_panel
from mihc_cli.cli.terminal import TerminalProgress, console, figures_table, print_next, typed
from mihc_cli.errors import MihcError
from mihc_cli.methods import Method

if TYPE_CHECKING:
    from mihc_cli.workflows.train import TrainResult


def train(
    sources: Sources = None,
    panel: Panel = None,
    method: MethodName = None,
    no_labels: Annotated[bool, Option("--no-labels", help="Leave the dots out.")] = False,
    mpp: Mpp = None,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same model.")] = 0,
    start: Annotated[Path | None, Option("--from", metavar="MODEL", help="Refine this model.")] = None,
    out: Annotated[Path | None, Option(metavar="MODEL", help="Write here, and leave the current model alone.")] = None,
    steps: Annotated[
        int | None,
        Option(min=1, help="Train for this many steps.", show_default="600; 2,400 for a new panel; or a method's own"),
    ] = None,
    simulation_only: Annotated[
        bool, Option("--simulation-only", help="Use no images, as for the shipped models. Needs --panel and --out.")
    ] = False,
) -> None:
    """Learn from the panel, the tissue and any dots. After Ctrl-C, the same command resumes."""
    if method == Method.DEFAULT:
        method = None
    if simulation_only and (method or sources or not (panel and out)):
        raise MihcError("--simulation-only needs --panel and --out, and takes no SOURCE or --method.")
    options: dict[str, Any] = {"start": start, "out": out, "progress": TerminalProgress()}
    if simulation_only:
        from mihc_cli.training.fit import Recipe
        from mihc_cli.workflows.train import train_on_simulation

        assert panel
        print_training(train_on_simulation(panel, recipe=Recipe(steps, seed), **options))
    else:
        from mihc_cli.workflows.train_method import train_any

        options |= {"panel": panel, "labels": not no_labels, "mpp": mpp}
        print_training(train_any(method or Method.DEFAULT, sources or (), steps, seed, **options))
    model = ("--model", out) if out else ("--method", method) if method else ()
    print_next(typed("mihc", "annotate", *(sources or ()), *model, *(("--mpp", mpp) if mpp else ())))


def print_training(result: "TrainResult") -> None:
    if result.panel_path:
        console.print(f"Panel derived from the dots, in {result.panel_path}:")
        print_panel(result.model.panel)
    if result.dots:
        table = figures_table("Dots", *(("Held-out dots", "Held-out F1") if result.validation else ()))
        for name, count in result.dots.items():
            tally = result.validation.get(name)
            held = (str(tally.dots), f"{tally.f1:.2f}" if tally.dots else "-") if tally else ()
            table.add_row(name, f"{count:,}", *held)
        console.print(table)
        if not result.validation and result.model.info.method == Method.DEFAULT:
            console.print("Not validated: that needs a fully dotted Region* whose classes have as many dots elsewhere.")
    if result.corrections:
        console.print("Your corrections to the drafts, and the new model in the same regions, which it trained on:")
        table = figures_table("Dots added", "Dots removed", "Still missed", "Still extra")
        for name, change in result.corrections.items():
            figures = change.draft.missed, change.draft.extra, change.model.missed, change.model.extra
            table.add_row(name, *map(str, figures))
        console.print(table)
    console.print(f"Model: {result.path}")
