"""`mihc annotate`."""

import shlex
from collections import Counter
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import Option

from mihc_cli.cli.cohort import reporting_problems
from mihc_cli.cli.options import Images, Model, Mpp, OutFolder, Panel, Scheduler, Sources, Within
from mihc_cli.cli.terminal import TerminalProgress, console, print_counts, print_next

if TYPE_CHECKING:
    from mihc_cli.workflows.annotate import AnnotatedSlide


class Objects(StrEnum):
    CELLS = "cells"
    STAINS = "stains"


def annotate(
    sources: Sources = None,
    model: Model = None,
    panel: Panel = None,
    mpp: Mpp = None,
    images: Images = None,
    within: Within = None,
    objects: Annotated[Objects, Option(help="Single cells, or connected areas of each stain.")] = Objects.CELLS,
    out: OutFolder = None,
    scheduler: Scheduler = None,
) -> None:
    """Find, classify and measure the cells on every slide."""
    from mihc_cli.workflows import annotate as workflow

    result = workflow.annotate(
        sources or (),
        model=model,
        panel=panel,
        mpp=mpp,
        images=images or (),
        within=within or (),
        objects=objects.value,
        out=out,
        scheduler=scheduler,
        progress=TerminalProgress(),
    )
    with reporting_problems(result):
        console.print(f"Model: {result.model_path}")
        counts: Counter[str] = Counter()
        for slide in result.done:
            counts.update(slide.counts)
        print_counts(counts, "Cells" if objects == Objects.CELLS else "Segments")
        _print_destinations(result.done, shlex.join(map(str, sources or ())))


def _print_destinations(slides: list["AnnotatedSlide"], sources: str) -> None:
    deliveries = [(slide.name, slide.delivery) for slide in slides if slide.delivery]
    for name, delivery in deliveries:
        for remark in delivery.remarks:
            console.print(f"{name}: {remark}")
    for message in dict.fromkeys(delivery.message for _, delivery in deliveries):
        console.print(message)
    if files := [slide.path for slide in slides if not slide.delivery]:
        place = files[0] if len(files) == 1 else f"{len(files)} GeoJSON files in {files[0].parent}"
        console.print(f"Results: {place}. In QuPath, open an image and choose File > Import objects from file.")
    if any(delivery.outcome == "waiting" for _, delivery in deliveries):
        print_next(f"mihc sync {sources}")
    else:
        print_next(f"put dots on any cells that are wrong, then: mihc train {sources}")
