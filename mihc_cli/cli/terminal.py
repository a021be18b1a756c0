"""What commands print with. Markup is off, so brackets in users' names and paths stay text."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console
from rich.table import Table

from mihc_cli.progress import Progress

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
errors = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


class TerminalProgress(Progress):
    @contextmanager
    def task(self, description: str, total: float) -> Iterator[Callable[[float], None]]:
        columns = (
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeRemainingColumn(elapsed_when_finished=True),
        )
        with bars.Progress(*columns, console=console) as display:
            task = display.add_task(description, total=total)
            yield lambda amount: display.advance(task, amount)

    def note(self, text: str) -> None:
        console.print(text)


def print_counts(counts: Mapping[str, int], heading: str = "Cells") -> None:
    table = Table("Class", box=None)
    table.add_column(heading, justify="right")
    for name, count in counts.items():
        table.add_row(name, f"{count:,}")
    console.print(table)


def print_next(command: str) -> None:
    console.print(f"Next: {command}", style="bold")
