"""Merging the results that wait in `mihc/` into a project."""

from dataclasses import dataclass, field
from pathlib import Path

from mihc_cli.errors import MihcError
from mihc_cli.progress import SILENT, Progress
from mihc_cli.qupath.project import open_project
from mihc_cli.qupath.results import Delivery, sync_entry


@dataclass(frozen=True)
class SyncResult:
    """The name and delivery of each image for which something was waiting, and a line for each that failed."""

    deliveries: list[tuple[str, Delivery]] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)


def sync(source: Path = Path(), *, progress: Progress = SILENT) -> SyncResult:
    """Give each image the stored results that it lacks, as after a run without QuPath or a save from an open window."""
    project = open_project(source)
    result = SyncResult()
    with progress.task("Syncing", len(project.entries)) as advance:
        for entry in project.entries:
            try:
                delivery = sync_entry(project, entry)
                if delivery.outcome != "unchanged":
                    result.deliveries.append((entry.name, delivery))
            except (MihcError, OSError) as error:
                result.failed.append(f"{entry.name}: {error}")
            advance(1)
    return result
