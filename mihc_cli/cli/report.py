"""`mihc report`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from mihc_cli.cli.options import Images, Json, Mpp, OutFolder, Sources, Within
from mihc_cli.cli.terminal import TerminalProgress, console, errors, print_counts
from mihc_cli.errors import MihcError
from mihc_cli.progress import SILENT

if TYPE_CHECKING:
    from mihc_cli.workflows.report import ReportResult


def report(
    sources: Sources = None,
    denominator: Annotated[
        list[str] | None,
        Option(
            metavar="CLASS",
            help="Give percentages of this class, or of a stain's positive cells (CD3+). May be repeated.",
        ),
    ] = None,
    exclude: Annotated[
        list[str] | None,
        Option(metavar="CLASS", help="Leave this out of the denominator, such as Unstained. May be repeated."),
    ] = None,
    intensity: Annotated[
        str, Option(metavar="LOW,HIGH", help="Mean concentrations from which a positive cell scores 2+ and 3+.")
    ] = "0.4,0.6",
    tumor: Annotated[
        str | None,
        Option(metavar="CLASS", help="The tumour's annotations or, where none is drawn, its cells. [default: Tumor]"),
    ] = None,
    bands: Annotated[
        str, Option(metavar="UM,...", help="Where margin bands end, on each side of the tumour border.")
    ] = "50,100,250,500",
    radius: Annotated[float, Option(metavar="UM", help="The distance within which cells are neighbours.")] = 30,
    images: Images = None,
    within: Within = None,
    results: Annotated[
        Path | None, Option(metavar="DIR", exists=True, file_okay=False, help="The folder that annotate --out wrote.")
    ] = None,
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="The results' model, if it is not in the mihc folder.")
    ] = None,
    panel: Annotated[
        str | None, Option(metavar="NAME|FILE", help="The results' panel, if their model is gone.")
    ] = None,
    mpp: Mpp = None,
    pool_models: Annotated[bool, Option("--pool-models", help="Summarise different models' results together.")] = False,
    anndata: Annotated[bool, Option("--anndata", help="Also write the cells as cells.h5ad.")] = False,
    out: OutFolder = None,
    show: Annotated[bool, Option("--open", help="Open the page in your browser.")] = False,
    as_json: Json = False,
) -> None:
    """Write a page of tables, plots and overlays, and tables of every cell and region."""
    from mihc_cli.analysis.questions import Questions

    thresholds, widths = _numbers("--intensity", intensity), _numbers("--bands", bands)
    questions = Questions(tuple(denominator or ()), tuple(exclude or ()), thresholds, tumor, widths, radius)

    from mihc_cli.workflows import report as workflow

    result = workflow.report(
        sources or (),
        questions=questions,
        results=results,
        model=model,
        panel=panel,
        mpp=mpp,
        images=images or (),
        within=within or (),
        pool_models=pool_models,
        anndata=anndata,
        out=out,
        progress=SILENT if as_json else TerminalProgress(),
    )
    if as_json:
        print(json.dumps(_as_json(result), indent=2, allow_nan=False))
    else:
        print_report(result)
    if show:
        typer.launch(result.page.absolute().as_uri())
    for line in result.failed:
        errors.print(f"Failed: {line}", style="red")
    if result.failed:
        raise MihcError(f"The report lacks {len(result.failed)} of the images; see above.")


def _numbers(option: str, text: str) -> tuple[float, ...]:
    try:
        return tuple(float(part) for part in text.split(","))
    except ValueError as error:
        raise MihcError(f"{option} takes numbers separated by commas, not {text}.") from error


def print_report(result: "ReportResult") -> None:
    for cohort in result.cohorts:
        names = ", ".join(model.name for model in cohort.models)
        console.print(f"Model {names}: {len(cohort.images)} of {len(result.images)} images")
        print_counts(cohort.counts)
    if len(result.cohorts) > 1:
        console.print("Each model is summarised by itself. To summarise them together, give --pool-models.")
    if corrected := [image.corrections for image in result.images if image.corrections]:
        reclassified, deleted = sum(each.reclassified for each in corrected), sum(each.deleted for each in corrected)
        console.print(f"Corrections made in QuPath: {reclassified:,} cells reclassified and {deleted:,} deleted.")
    for image in result.images:
        for flag in image.flags:
            console.print(f"Flagged: {image.name}: {flag}.")
    for line in result.skipped:
        console.print(f"Skipped: {line}")
    console.print(f"Report: {result.page}. The tables are beside it.")


def _as_json(result: "ReportResult") -> dict[str, Any]:
    images = [
        {
            "image": image.name,
            "image_id": image.id,
            "model": image.model.name,
            "corrections": image.corrections and asdict(image.corrections),
            "flags": image.flags,
        }
        for image in result.images
    ]
    samples = [row for cohort in result.cohorts for row in cohort.samples]
    return {
        "version": 1,
        "page": str(result.page),
        "images": images,
        "samples": samples,
        "skipped": result.skipped,
        "failed": result.failed,
    }
