"""`mihc demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from mihc_cli.cli.report import print_report
from mihc_cli.cli.terminal import TerminalProgress, console, print_next, typed
from mihc_cli.cli.train import print_training


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="The folder to make.")] = Path("mihc-demo"),
    scans_only: Annotated[
        bool, Option("--scans-only", help="Only simulate the scans and their dots, to run each step yourself.")
    ] = False,
) -> None:
    """Train, annotate and report on simulated tissue. Needs no QuPath."""
    from mihc_cli.workflows import demo as workflow

    if scans_only:
        folder = workflow.write_scans(out)
        console.print(f"Simulated scans: {folder}")
        print_next(typed("mihc", "train", folder, "--panel", workflow.PANEL))
        return
    result = workflow.demo(out, progress=TerminalProgress())
    print_training(result.training)
    print_report(result.report)
    console.print(f"Look at {result.overlay} and {result.report.page}")
    print_next("put dots on a few cells of each stain in QuPath, then: mihc train project.qpproj")
