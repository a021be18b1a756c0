"""`mihc unmix`."""

from typing import Annotated

from typer import Option

from mihc_cli.cli.cohort import reporting_problems
from mihc_cli.cli.options import Images, MethodName, Model, Mpp, OutFolder, Panel, Scheduler, Sources, Within
from mihc_cli.cli.terminal import TerminalProgress, console


def unmix(
    sources: Sources = None,
    model: Model = None,
    panel: Panel = None,
    method: MethodName = None,
    mpp: Mpp = None,
    images: Images = None,
    within: Within = None,
    out: OutFolder = None,
    add_to_project: Annotated[
        bool, Option("--add-to-project", help="List the maps in the project, which must be closed in QuPath.")
    ] = False,
    scheduler: Scheduler = None,
) -> None:
    """Write each stain's concentration, and a map of the strongest stain, as OME-TIFF."""
    from mihc_cli.workflows import unmix as workflow

    result = workflow.unmix(
        sources or (),
        model=model,
        panel=panel,
        method=method,
        mpp=mpp,
        images=images or (),
        within=within or (),
        out=out,
        add_to_project=add_to_project,
        scheduler=scheduler,
        progress=TerminalProgress(),
    )
    with reporting_problems(result):
        console.print(f"Model: {result.model_path}")
        for slide in result.done:
            console.print(f"Wrote {slide.concentrations} and {slide.segmentation.name}")
        if add_to_project:
            console.print("They are in the project. If it was open in QuPath, close it and run this again.")
        else:
            console.print("Drag them onto QuPath to see them.")
