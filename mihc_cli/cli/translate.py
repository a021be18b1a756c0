"""`mihc translate train` and `mihc translate apply`."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from mihc_cli.cli.cohort import reporting_problems
from mihc_cli.cli.options import Images, Mpp, Sources
from mihc_cli.cli.terminal import TerminalProgress, console, print_next, typed
from mihc_cli.translation.recipe import Direction, Guidance, PresetName, Recipe

translate = Typer(
    help="Translate between H-DAB IHC and fluorescence, to carry dots and models from one to the other.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
SOURCE_HELP = "a QuPath project, an image or a folder. May be repeated."


@translate.command()
def train(
    ihc: Annotated[list[Path], Option(metavar="SOURCE", help=f"H-DAB images: {SOURCE_HELP}")],
    fluorescence: Annotated[list[Path], Option("--if", metavar="SOURCE", help=f"Fluorescence images: {SOURCE_HELP}")],
    marker: Annotated[str, Option(metavar="CHANNEL", help="The channel of the marker that DAB shows in the IHC.")],
    out: Annotated[Path, Option(metavar="MODEL", help="Write the model here, and sample grids beside it.")],
    nuclear: Annotated[str, Option(metavar="CHANNEL", help="The channel of the nuclei.")] = "DAPI",
    mpp: Mpp = None,
    guidance: Annotated[Guidance, Option(help="Which colour conversions guide the CycleGAN.")] = Recipe.guidance,
    preset: Annotated[PresetName, Option(help="The paper's recipe needs a GPU.")] = Recipe.preset,
    steps: Annotated[int | None, Option(min=1, help="Train for this many steps, not the preset's.")] = None,
    seed: Annotated[int, Option(min=0, max=2**32 - 1, help="The same seed gives the same model.")] = 0,
) -> None:
    """Learn from unpaired IHC and fluorescence. After Ctrl-C, the same command resumes."""
    from mihc_cli.workflows.translate_train import train_translation

    recipe = Recipe(preset, guidance, steps, seed)
    result = train_translation(
        ihc, fluorescence, nuclear=nuclear, marker=marker, out=out, mpp=mpp, recipe=recipe, progress=TerminalProgress()
    )
    console.print(f"Model: {result.path}")
    options = ["--model", out, *(("--mpp", mpp) if mpp else ())]
    print_next(typed("mihc", "translate", "apply", *fluorescence, *options))


@translate.command()
def apply(
    model: Annotated[Path, Option("--model", metavar="MODEL", help="A model from `mihc translate train`.")],
    sources: Sources = None,
    to: Annotated[Direction | None, Option(help="Make only this kind, and skip images that already are.")] = None,
    nuclear: Annotated[str | None, Option(metavar="CHANNEL", help="The nuclei, if not named as in training.")] = None,
    marker: Annotated[str | None, Option(metavar="CHANNEL", help="The marker, if not named as in training.")] = None,
    mpp: Mpp = None,
    images: Images = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", file_okay=False, help="Write here, and not in mihc/translated.")
    ] = None,
    add_to_project: Annotated[
        bool,
        Option("--add-to-project", help="List the results, annotated, in the project, which must be closed in QuPath."),
    ] = False,
) -> None:
    """Write IHC as synthetic fluorescence and fluorescence as synthetic IHC, with their annotations."""
    from mihc_cli.workflows import translate as workflow

    result = workflow.translate(
        sources or (),
        model=model,
        to=to,
        nuclear=nuclear,
        marker=marker,
        mpp=mpp,
        images=images or (),
        out=out,
        add_to_project=add_to_project,
        progress=TerminalProgress(),
    )
    with reporting_problems(result):
        for slide in result.done:
            remarks = slide.delivery.remarks if slide.delivery else ()
            console.print(f"Wrote {slide.path}: {', '.join(remarks) or f'{slide.annotations:,} annotations'}")
        if add_to_project:
            console.print("They are in the project. If it was open in QuPath, close it and run this again.")
        if waiting := [each.delivery for each in result.done if each.delivery and each.delivery.outcome == "waiting"]:
            console.print(f"{waiting[0].message} `mihc train` uses the carried dots already.")
