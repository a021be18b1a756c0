"""What commands print with. Markup is off, so brackets in users' names and paths stay text."""

import io
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console
from rich.table import Table

from mihc_cli.progress import Progress

if isinstance(sys.stdout, io.TextIOWrapper):
    sys.stdout.reconfigure(errors="backslashreplace")  # as stderr is: a log file on Windows cannot hold Greek letters
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
errors = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


class TerminalProgress(Progress):
    @contextmanager
    def task(self, description: str, total: float) -> Iterator[Callable[[float], None]]:
        if not (console.is_terminal and total):
            yield _percent_lines(description, total)
            return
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


class AsideProgress(Progress):
    """Leaves the standard output to JSON."""

    def note(self, text: str) -> None:
        errors.print(text)


def _percent_lines(description: str, total: float) -> Callable[[float], None]:
    """Logs and QuPath's menu cannot redraw a bar, so they get a line for each tenth."""
    done = 0.0

    def advance(amount: float) -> None:
        nonlocal done
        before, done = done, done + amount
        if total and (tenths := int(10 * done / total + 1e-9)) > int(10 * before / total + 1e-9):
            console.print(f"{description}: {10 * tenths}%")

    return advance


def figures_table(*headings: str, first: str = "Class") -> Table:
    table = Table(first, box=None)
    for heading in headings:
        table.add_column(heading, justify="right")
    return table


def print_counts(counts: Mapping[str, int], heading: str = "Cells") -> None:
    table = figures_table(heading)
    for name, count in counts.items():
        table.add_row(name, f"{count:,}")
    console.print(table)


def typed(*words: object) -> str:
    """Quote words as this system's shell needs them."""
    quote = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return quote([str(word) for word in words])


def print_next(command: str) -> None:
    console.print(f"Next: {command}", style="bold")
