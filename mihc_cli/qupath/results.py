"""Getting results into a project: stored in `mihc/` first, then merged if QuPath is at hand."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

import shapely
from shapely.geometry.base import BaseGeometry

from mihc_cli.errors import MihcError
from mihc_cli.files import replacing
from mihc_cli.objects.cells import Cells
from mihc_cli.objects.path_object import PathObject
from mihc_cli.qupath import java, store
from mihc_cli.qupath.project import Entry, Project, ask_qupath_to_import, called_from_qupath
from mihc_cli.qupath.store import ResultKind

Outcome = Literal["merged", "waiting", "menu", "unchanged"]
ADVICE: dict[Outcome, str] = {
    "merged": "The results are in the project. If it is open in QuPath, choose Extensions > mihc > Import results; "
    "Reload data would drop your unsaved edits.",
    "waiting": "QuPath was not found, so the results wait in the project's mihc folder. Choose Extensions > mihc > "
    "Import results in QuPath, or run `mihc sync` where QuPath is installed.",
    "menu": "The results are ready for QuPath to import.",
    "unchanged": "Images that already had their results were left as they are.",
}


@dataclass(frozen=True)
class Delivery:
    """`counts` is what was found, by class. `remarks` say what a merge added and which of the user's edits it kept."""

    outcome: Outcome
    counts: dict[str, int] = field(default_factory=dict)
    remarks: tuple[str, ...] = ()

    @property
    def message(self) -> str:
        return ADVICE[self.outcome]


def deliver(
    project: Project,
    entry: Entry,
    chunks: Iterable[Cells],
    *,
    kind: ResultKind = "cells",
    area: BaseGeometry | None,
    provenance: dict[str, str],
) -> Delivery:
    """Replace our earlier results of this kind whose centroid is in `area`, or everywhere if that is None."""
    with project.exclusive():
        counts = store.store_cells(entry, chunks, kind, area, provenance)
        return replace(_merge(project, entry), counts=counts)


def add_drafts(project: Project, entry: Entry, objects: list[PathObject]) -> Delivery:
    """Add drafted regions, each with a UUID as its id, and their dots. The counts are of dots."""
    counts: Counter[str] = Counter()
    for dots in objects:
        if not dots.geometry.area:
            counts[dots.class_name or ""] += int(shapely.get_num_coordinates(dots.geometry))
    with project.exclusive():
        store.store_drafts(entry, objects)
        return replace(_merge(project, entry), counts=dict(counts))


def drafted_areas(entry: Entry) -> list[BaseGeometry]:
    """Return every area ever drafted here, whether it is waiting, delivered, reviewed or deleted."""
    return [each.geometry for each in store.stored_drafts(entry) if each.geometry.area]


def sync_entry(project: Project, entry: Entry) -> Delivery:
    """Merge the stored results that this image has not received. If there are none, no file changes."""
    return _merge(project, entry) if store.is_waiting(entry) else Delivery("unchanged")


def _merge(project: Project, entry: Entry) -> Delivery:
    if called_from_qupath():
        ask_qupath_to_import(entry)
        return Delivery("menu")
    if not java.find_qupath():
        return Delivery("waiting")
    with project.exclusive():
        report = java.call("merge", data=str(entry.data_path), builder=entry.builder, results=str(entry.results_folder))
        _extend_class_list(project, report["classes"])
    return Delivery("merged", remarks=tuple(report["remarks"]))


def _extend_class_list(project: Project, colors: dict[str, int]) -> None:
    path = project.folder / "classifiers" / "classes.json"
    try:
        stored = json.loads(path.read_bytes()) if path.exists() else {"pathClasses": []}
        listed = {each["name"] for each in stored["pathClasses"]}
    except (ValueError, LookupError, TypeError) as error:
        raise MihcError(f"The results are in the project, but its class list {path} is damaged.") from error
    if added := [{"name": name, "color": color} for name, color in colors.items() if name not in listed]:
        stored["pathClasses"] += added
        with replacing(path) as temporary:
            temporary.write_text(json.dumps(stored, indent=2, ensure_ascii=False), encoding="utf-8")
