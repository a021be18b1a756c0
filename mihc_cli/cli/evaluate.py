"""`mihc evaluate`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from mihc_cli.cli.options import Images, Json, MethodName, Model, Mpp, Panel, Sources
from mihc_cli.cli.terminal import AsideProgress, TerminalProgress, console, figures_table


def evaluate(
    sources: Sources = None,
    model: Model = None,
    panel: Panel = None,
    method: MethodName = None,
    mpp: Mpp = None,
    images: Images = None,
    hold_out: Annotated[
        str | None,
        Option(metavar="image|KEY", help="Train without each image, or each value of a metadata key, and score it."),
    ] = None,
    steps: Annotated[int | None, Option(min=1, help="Training steps, for --hold-out.")] = None,
    seed: Annotated[int, Option(min=0, help="Training seed, for --hold-out.")] = 0,
    out: Annotated[Path | None, Option(metavar="DIR", file_okay=False, help="Write the overlays here.")] = None,
    as_json: Json = False,
) -> None:
    """Score a model against fully dotted regions."""
    from mihc_cli.workflows import evaluate as workflow

    result = workflow.evaluate(
        sources or (),
        model=model,
        panel=panel,
        method=method,
        mpp=mpp,
        images=images or (),
        hold_out=hold_out,
        steps=steps,
        seed=seed,
        out=out,
        progress=AsideProgress() if as_json else TerminalProgress(),
    )
    figures = result.scores.figures()
    if as_json:
        places = {"model": result.model_path, "hold_out": hold_out, "overlays": result.pictures}
        print(json.dumps({"version": 1, **places, **figures}, indent=2, default=str))
        return
    console.print(f"Model: {result.model_path}" if result.model_path else f"Held out by {hold_out}.")
    _print_scores(figures)
    _print_confusion(figures)
    if seen := figures["regions_seen_in_training"]:
        warning = f"The model learned from {seen} of these {figures['regions']} regions, so the scores flatter it."
        console.print(f"{warning} For a fair figure, use --hold-out image.", style="yellow")
    elif figures["regions_perhaps_seen"]:
        console.print("This model does not record which dots it learned from. It may be these.", style="yellow")
    console.print(f"Overlays: {result.pictures}")


def _print_scores(figures: dict[str, Any]) -> None:
    def both(row: dict[str, Any]) -> tuple[str, ...]:
        pairs = ((row[key], row[f"{key}_interval"]) for key in ("cell_f1", "segment_f"))
        return tuple(f"{value:.3f} {'{:.2f}–{:.2f}'.format(*ends) if ends else '–':>9}" for value, ends in pairs)

    table = figures_table("Dots", "Precision", "Recall", "Count", "Cell F1 (95%)", "Segment F (95%)")
    for name, row in figures["classes"].items():
        shares = f"{row['precision']:.2f}", f"{row['recall']:.2f}", f"{row['count_error']:+.0%}"
        table.add_row(name + " *" * (not row["in_mean"]), f"{row['dots']:,}", *shares, *both(row))
    table.add_row("Mean", "", "", "", "", *both(figures["mean"]), style="bold")
    console.print(table)
    few = not all(row["in_mean"] for row in figures["classes"].values())
    console.print(f"Regions: {figures['regions']}." + " * Too few dots to count in the mean." * few + "\n")


def _print_confusion(figures: dict[str, Any]) -> None:
    counts = {(entry["dot"], entry["cell"]): entry["count"] for entry in figures["confusion"]}
    dotted = list(figures["classes"])
    found = [*dict.fromkeys([*dotted, *(cell for _, cell in counts if cell)]), None]
    table = figures_table(*(name or "No cell" for name in found), first="Dot \\ cell")
    for dot in (*dotted, None):
        table.add_row(dot or "No dot", *(f"{counts.get((dot, cell), 0):,}" for cell in found))
    console.print(table)
