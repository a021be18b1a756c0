"""How a command that runs over many slides reports those that it left out."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from mihc_cli.cli.terminal import console, errors
from mihc_cli.errors import MihcError

if TYPE_CHECKING:
    from mihc_cli.workflows.cohort import CohortResult


@contextmanager
def reporting_problems(result: "CohortResult") -> Iterator[None]:
    """Wrap the summary of the finished slides. Any failure, or having finished none, ends in an error."""
    problems = [*result.skipped, *result.failed]
    if not result.done and len(problems) == 1:
        raise MihcError(problems[0])
    for line in result.skipped:
        console.print(f"Skipped: {line}")
    for line in result.failed:
        errors.print(f"Failed: {line}", style="red")
    if not result.done:
        raise MihcError(f"None of the {len(problems)} images could be done.")
    if reused := sum(each.reused for each in result.done):
        console.print(f"Already done with this model and these options: {reused} of {len(result.done)} images.")
    yield
    if result.failed:
        raise MihcError(f"{len(result.failed)} of {len(result.done) + len(problems)} images failed; see above.")
