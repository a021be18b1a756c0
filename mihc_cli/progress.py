"""How long jobs report to whoever called them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    """Receives progress and remarks, and drops them. Subclass it to show them."""

    @contextmanager
    def task(self, description: str, total: float) -> Iterator[Callable[[float], None]]:
        """Yield a function to call with each amount of `total` that gets done."""
        yield lambda amount: None

    def note(self, text: str) -> None:
        """Take one line of plain text for the user."""


SILENT = Progress()
