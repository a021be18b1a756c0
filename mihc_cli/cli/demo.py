"""`mihc demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from mihc_cli.cli.terminal import TerminalProgress, console, print_counts, print_next
from mihc_cli.cli.train import print_training


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="The folder to make.")] = Path("mihc-demo"),
) -> None:
    """Train and annotate on simulated tissue, and draw the result. Needs no QuPath."""
    from mihc_cli.workflows import demo as workflow

    result = workflow.demo(out, progress=TerminalProgress())
    print_training(result.training)
    print_counts(result.counts)
    console.print(f"Look at {result.overlay}")
    print_next("put dots on a few cells of each stain in QuPath, then: mihc train project.qpproj")
