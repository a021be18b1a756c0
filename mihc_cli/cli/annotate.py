"""`mihc annotate`."""

from collections import Counter
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import Option

from mihc_cli.cli.cohort import reporting_problems
from mihc_cli.cli.options import Images, MethodName, Model, Mpp, OutFolder, Panel, Scheduler, Sources, Within
from mihc_cli.cli.prefill import print_prefill
from mihc_cli.cli.terminal import TerminalProgress, console, print_counts, print_next, typed
from mihc_cli.errors import MihcError
from mihc_cli.methods import Method

if TYPE_CHECKING:
    from mihc_cli.workflows.annotate import AnnotatedSlide


class Objects(StrEnum):
    CELLS = "cells"
    STAINS = "stains"


def annotate(
    sources: Sources = None,
    model: Model = None,
    panel: Panel = None,
    method: MethodName = None,
    mpp: Mpp = None,
    images: Images = None,
    within: Within = None,
    prefill: Annotated[
        bool, Option("--prefill", help="Only draft dots in a few small regions, for you to correct.")
    ] = False,
    objects: Annotated[Objects, Option(help="Single cells, or connected areas of each stain.")] = Objects.CELLS,
    derived_classes: Annotated[
        bool, Option("--derived-classes", help="Class a cell that is positive for two markers as both: CD3: CD8.")
    ] = False,
    keep_artefacts: Annotated[
        bool, Option("--keep-artefacts", help="Also look for cells in what seems a pen mark, a fold or out of focus.")
    ] = False,
    out: OutFolder = None,
    scheduler: Scheduler = None,
) -> None:
    """Find, classify and measure the cells on every slide."""
    typed_sources = typed(*(sources or ()))
    for_train = f"{typed_sources} --mpp {mpp:g}".lstrip() if mpp else typed_sources
    progress = TerminalProgress()
    if prefill:
        if method not in (None, Method.DEFAULT) or within or scheduler or objects != Objects.CELLS:
            raise MihcError(
                "--prefill takes no --method, --within, --objects or --scheduler. Draw a Region* to place a draft."
            )
        if derived_classes or keep_artefacts:
            raise MihcError("--prefill takes no --derived-classes or --keep-artefacts.")
        from mihc_cli.workflows.prefill import prefill as draft

        drafts = draft(
            sources or (), model=model, panel=panel, mpp=mpp, images=images or (), out=out, progress=progress
        )
        print_prefill(drafts, for_train)
        return

    from mihc_cli.workflows import annotate as workflow

    result = workflow.annotate(
        sources or (),
        model=model,
        panel=panel,
        method=method,
        mpp=mpp,
        images=images or (),
        within=within or (),
        objects=objects.value,
        derived_classes=derived_classes,
        keep_artefacts=keep_artefacts,
        out=out,
        scheduler=scheduler,
        progress=progress,
    )
    with reporting_problems(result):
        console.print(f"Model: {result.model_path}")
        counts: Counter[str] = Counter()
        for slide in result.done:
            counts.update(slide.counts)
        print_counts(counts, "Cells" if objects == Objects.CELLS else "Segments")
        if derived_classes and (unclear := result.done[0].unclear):
            console.print("Never called double positive, as the colours cannot show it:", *unclear, sep="\n  ")
        _print_left_out(result.done)
        _print_destinations(result.done)
        if any(slide.delivery and slide.delivery.outcome == "waiting" for slide in result.done):
            print_next(f"mihc sync {typed_sources}")
        else:
            panel_option = f" --panel {typed(panel)}" if panel else ""
            console.print(f"To improve it, dot the cells that are wrong, then: mihc train {for_train}{panel_option}")
            print_next(f"mihc report {typed_sources}" + (f" --results {typed(out)}" if out else ""))


def _print_left_out(slides: list["AnnotatedSlide"]) -> None:
    spoiled = [slide for slide in slides if slide.left_out]
    for slide in spoiled:
        areas = ", ".join(f"{kind.lower()} {mm2:.2g} mm²" for kind, mm2 in slide.left_out.items())
        console.print(f"{slide.name}: left out {areas}.")
    if spoiled:
        console.print("To look for cells there too, add --keep-artefacts.")


def _print_destinations(slides: list["AnnotatedSlide"]) -> None:
    deliveries = [(slide.name, slide.delivery) for slide in slides if slide.delivery]
    for name, delivery in deliveries:
        for remark in delivery.remarks:
            console.print(f"{name}: {remark}")
    for message in dict.fromkeys(delivery.message for _, delivery in deliveries):
        console.print(message)
    if files := [slide.path for slide in slides if not slide.delivery]:
        place = files[0] if len(files) == 1 else f"{len(files)} GeoJSON files in {files[0].parent}"
        console.print(f"Results: {place}. In QuPath, open an image and choose File > Import objects from file.")
