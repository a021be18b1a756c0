"""`mihc panel`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from rich.table import Table
from rich.text import Text
from typer import Option, Typer

from mihc_cli.cli.options import Images, Json, Mpp, Panel, Sources
from mihc_cli.cli.terminal import AsideProgress, TerminalProgress, console, errors, print_next, typed
from mihc_cli.errors import MihcError

if TYPE_CHECKING:
    from mihc_cli.stains import panel as stains

panel = Typer(no_args_is_help=True, rich_markup_mode=None, help="List, show, check and pick panels of stains.")


@panel.command("list")
def list_panels(sources: Sources = None, as_json: Json = False) -> None:
    """List the shipped panels, the project's own, and the built-in chromogens."""
    from mihc_cli.stains.chromogens import CHROMOGENS, COUNTERSTAINS
    from mihc_cli.workflows import panel as workflow

    panels = workflow.list_panels(sources or (), progress=AsideProgress() if as_json else TerminalProgress())
    lists = {"chromogens": CHROMOGENS, "counterstains": COUNTERSTAINS}
    if as_json:
        colours = {kind: {dye.name: dye.rgb for dye in dyes} for kind, dyes in lists.items()}
        _print_json({"panels": {name: each.model_dump() for name, each in panels.items()}} | colours)
        return
    console.print("Panels, for --panel:")
    for name, each in panels.items():
        console.print(Text.assemble(f"  {name}:  ", Text("  ").join(_swatch(s.rgb, s.name) for s in each.stains)))
    for (kind, dyes), option in zip(lists.items(), ("--stain NAME=CHROMOGEN", "--counterstain"), strict=True):
        console.print(f"{kind.capitalize()}, for pick {option}:")
        for dye in dyes:
            console.print(Text.assemble("  ", _swatch(dye.rgb, dye.name)))


@panel.command()
def show(
    sources: Sources = None,
    panel: Panel = None,
    mpp: Mpp = None,
    images: Images = None,
    out: Annotated[Path | None, Option(metavar="PNG", help="Write the picture here.")] = None,
    as_json: Json = False,
) -> None:
    """Show a panel's swatches, and draw a field of the images unmixed with it."""
    from mihc_cli.workflows import panel as workflow

    paths, named = _panel_among(sources or [], panel)
    progress = AsideProgress() if as_json else TerminalProgress()
    shown = workflow.show_panel(paths, panel=named, mpp=mpp, images=images or (), out=out, progress=progress)
    if as_json:
        _print_json(shown.panel.model_dump() | {"picture": shown.picture and str(shown.picture)})
        return
    console.print(f"Panel {shown.panel.name}:")
    print_panel(shown.panel)
    if shown.picture:
        console.print(f"Preview: {shown.picture}")


@panel.command()
def check(
    sources: Sources = None, panel: Panel = None, mpp: Mpp = None, images: Images = None, as_json: Json = False
) -> None:
    """Name the stains that are too alike to separate, and the images whose colours the panel explains badly."""
    from mihc_cli.workflows import panel as workflow

    paths, named = _panel_among(sources or [], panel)
    progress = AsideProgress() if as_json else TerminalProgress()
    result = workflow.check_panel(paths, panel=named, mpp=mpp, images=images or (), progress=progress)
    if not result.slides and (unusable := [*result.failed, *result.skipped]):
        raise MihcError(unusable[0] + (f" None of the {len(unusable)} images can be checked." if unusable[1:] else ""))
    flagged = [f"{name}: {fit.problem}." for name, fit in result.slides if fit.problem]
    if as_json:
        _print_json(
            {
                "panel": result.panel.name,
                "alike": [pair._asdict() for pair in result.alike],
                "unclear_mixtures": [pair._asdict() for pair in result.unclear],
                "images": [{"name": name, **vars(fit), "problem": fit.problem} for name, fit in result.slides],
                "skipped": result.skipped,
                "failed": result.failed,
            }
        )
    else:
        console.print(f"Panel {result.panel.name}:")
        print_panel(result.panel)
        if not result.alike:
            console.print("Every stain can be told from the others.")
        if result.unclear:
            console.print("Colour cannot show that a cell has both of these stains:")
        for mixture in result.unclear:
            console.print(f"  {mixture}")
        for line in result.skipped:
            console.print(f"Skipped: {line}")
        for line in result.failed:
            errors.print(f"Failed: {line}", style="red")
        for line in flagged:
            console.print(f"Flagged: {line}", style="yellow")
        if result.slides:
            console.print(f"The panel explains {len(result.slides) - len(flagged)} of {len(result.slides)} images.")
    counts = {"Pairs too alike": len(result.alike), "Images flagged": len(flagged), "Not read": len(result.failed)}
    if problems := [f"{kind}: {count}." for kind, count in counts.items() if count]:
        raise MihcError(" ".join(problems))


@panel.command()
def pick(
    sources: Sources = None,
    stains: Annotated[
        list[str] | None,
        Option("--stain", metavar="NAME=COLOUR", help="A chromogen, hex or RGB to refine on the tissue. Repeat it."),
    ] = None,
    controls: Annotated[
        list[str] | None, Option("--control", metavar="NAME=IMAGE", help="A single-stain control slide. Repeat it.")
    ] = None,
    vectors: Annotated[
        list[str] | None,
        Option(metavar="TEXT|FILE|project", help="QuPath's stain vectors: pasted, in a file, or the project's own."),
    ] = None,
    panel: Annotated[str | None, Option(metavar="NAME|FILE", help="A panel to refine on the tissue.")] = None,
    counterstain: Annotated[str | None, Option(metavar="COLOUR", help="If it is not hematoxylin.")] = None,
    mpp: Mpp = None,
    images: Images = None,
    out: Annotated[Path | None, Option(metavar="TOML", help="Write here, and leave the project's panel alone.")] = None,
) -> None:
    """Pick a panel's colours: from the strokes and dots drawn on each stain, unless an option gives them."""
    from mihc_cli.workflows.panel_pick import pick_panel

    picked = pick_panel(
        sources or (),
        panel=panel,
        stains=_by_name("--stain", stains or [], "CD8=purple"),
        vectors=vectors or (),
        controls=_by_name("--control", controls or [], "CD8=control.svs"),
        counterstain=counterstain,
        mpp=mpp,
        images=images or (),
        out=out,
        progress=TerminalProgress(),
    )
    print_panel(picked.panel, picked.origins)
    console.print(f"Panel: {picked.path}")
    if picked.earlier:
        console.print(f"The panel that was there is now {picked.earlier.name}.")
    if picked.picture:
        console.print(f"Preview: {picked.picture}")
    options = [*(("--panel", picked.path) if out or not sources else ()), *(("--mpp", mpp) if mpp else ())]
    print_next(typed("mihc", "train", *(sources or ()), *options))


def print_panel(panel: "stains.Panel", origins: Mapping[str, str] | None = None) -> None:
    """Print a swatch for each dye, and any pairs that are too alike to separate."""
    from mihc_cli.stains.separability import alike_pairs

    table = Table("Stain", "Colour", "Pattern", "Cell µm", *(["Colour from"] if origins else []), box=None)
    for stain in panel.stains:
        figures = stain.pattern, f"{stain.cell_diameter_um:g}", *([origins[stain.name]] if origins else [])
        table.add_row(stain.name, _swatch(stain.rgb), *figures)
    table.add_row(panel.counterstain.name, _swatch(panel.counterstain.rgb), "counterstain")
    console.print(table)
    for pair in alike_pairs(panel):
        console.print(str(pair), style="yellow")


def _swatch(rgb: tuple[int, int, int], label: str | None = None) -> Text:
    return Text.assemble(("██ ", "rgb({},{},{})".format(*rgb)), label or "#{:02X}{:02X}{:02X}".format(*rgb))


def _print_json(figures: dict[str, Any]) -> None:
    print(json.dumps({"version": 1} | figures, indent=2))


def _panel_among(arguments: list[Path], panel: str | None) -> tuple[list[Path], str | None]:
    """`mihc panel show pdac7` names a panel where other commands have their first source."""
    from mihc_cli.workflows.panel_store import shipped_panels

    if arguments and not panel:
        first = arguments[0]
        if first.suffix.lower() == ".toml" or (str(first).casefold() in shipped_panels() and not first.exists()):
            return arguments[1:], str(first)
    return arguments, panel


def _by_name(option: str, items: list[str], example: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for item in items:
        name, _, value = map(str.strip, item.partition("="))
        if not name or not value:
            raise MihcError(f"{option} {item} needs the stain's name and a value, as in {option} {example}.")
        if name.casefold() in map(str.casefold, pairs):
            raise MihcError(f"{option} is given twice for {name}.")
        pairs[name] = value
    return pairs
