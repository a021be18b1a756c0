"""A QuPath project and its images, read from `project.qpproj` without starting Java."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import filelock

from mihc_cli.errors import MALFORMED, MihcError
from mihc_cli.files import require_size
from mihc_cli.objects.features import parse_objects
from mihc_cli.objects.path_object import PathObject
from mihc_cli.qupath import java, qpdata
from mihc_cli.qupath.image_source import Builder, Transform, locate, unwrap
from mihc_cli.slides.reader import is_microscopic, microscope_mpp

SCREEN_VARIABLE = "MIHC_QUPATH_SCREEN"  # set by the Groovy scripts: a file with the open images, unsaved edits included
SCREEN_VERSION = 1
LARGE_DATA_FILE = 10_000_000  # bytes. Java would load every detection, where our own reader steps over them
LARGEST_PROJECT_FILE = 500_000_000
LOCK_WAIT_SECONDS = 5
HOW_TO_MEND = "QuPath keeps the previous version beside it, with .backup added to the name."


@dataclass(frozen=True)
class Entry:
    """One image. Asking for what is wrong with it raises MihcError, so that the other images can go on."""

    id: int
    name: str
    metadata: dict[str, str]
    project_path: Path
    project_created: int
    builder: Builder = field(repr=False)
    stored_project_uri: str | None = field(repr=False)
    on_screen: dict[str, Any] | None = field(repr=False)

    @property
    def data_path(self) -> Path:
        return self.project_path.parent / "data" / str(self.id) / "data.qpdata"

    @property
    def results_folder(self) -> Path:
        """Ids start again in each project, and `mihc/` may have been copied from another for its model."""
        return self.project_path.parent / "mihc" / "results" / str(self.project_created) / str(self.id)

    @property
    def image_type(self) -> str | None:
        """QuPath's name for it, such as BRIGHTFIELD_H_DAB or FLUORESCENCE; None until the user sets one."""
        image_type = self.on_screen["imageType"] if self.on_screen else qpdata.read_image_type(self.data_path)
        return None if image_type == "UNSET" else image_type

    @contextmanager
    def _reading_record(self) -> Iterator[None]:
        try:
            yield
        except (*MALFORMED, RecursionError) as error:
            raise MihcError(f"The record of {self.name} in {self.project_path} is damaged. {HOW_TO_MEND}") from error

    @property
    def mpp(self) -> float | None:
        """None too for 353 µm and the like: QuPath stores whatever size a reader makes of a tag such as 72 dpi."""
        with self._reading_record():
            calibration = self.builder.get("metadata", {}).get("pixelCalibration")
            if not calibration or calibration["pixelWidth"]["unit"] != "µm":
                return None
            width, height = (float(calibration[side]["value"]) for side in ("pixelWidth", "pixelHeight"))
        if not is_microscopic(width):
            return None
        if not microscope_mpp(width, height):
            raise MihcError(f"{self.name} has pixels of {width:g} × {height:g} µm, and mihc needs square ones.")
        return (width + height) / 2

    @property
    def size(self) -> tuple[int, int] | None:
        return self._size_in(self.builder)

    @property
    def file_size(self) -> tuple[int, int] | None:
        """The size before any crop or rotation."""
        return self._size_in(self.file_builder)

    def _size_in(self, builder: Builder) -> tuple[int, int] | None:
        with self._reading_record():
            metadata = builder.get("metadata")
            return (int(metadata["width"]), int(metadata["height"])) if metadata else None

    @property
    def transforms(self) -> tuple[Transform, ...]:
        with self._reading_record():
            return unwrap(self.builder, self.name)[1]

    @property
    def file_builder(self) -> Builder:
        with self._reading_record():
            return unwrap(self.builder, self.name)[0]

    @property
    def image_path(self) -> Path:
        with self._reading_record():
            return locate(self.file_builder["uri"], self.stored_project_uri, self.project_path.parent)

    @property
    def reader_args(self) -> tuple[str, ...]:
        with self._reading_record():
            return tuple(map(str, self.file_builder.get("args", ())))

    @property
    def provider(self) -> str:
        """The Java class that QuPath opens the file with, such as `qupath.[...].OpenslideServerBuilder`."""
        return str(self.file_builder.get("providerClassName", ""))

    def annotations(self) -> list[PathObject]:
        """Return the annotations and TMA cores."""
        if self.on_screen:
            return parse_objects(self.on_screen["annotations"])
        if not qpdata.is_saved(self.data_path):
            return []
        if called_from_qupath() or self.data_path.stat().st_size > LARGE_DATA_FILE or not java.find_qupath():
            return qpdata.read_annotations(self.data_path)
        return parse_objects(java.call("annotations", data=str(self.data_path), builder=self.builder))


@dataclass(frozen=True)
class Project:
    path: Path
    entries: list[Entry]

    @property
    def folder(self) -> Path:
        return self.path.parent

    @property
    def mihc_folder(self) -> Path:
        return self.folder / "mihc"

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keep other mihc runs from writing to this project. Blocks may nest, and a killed run frees its hold."""
        self.mihc_folder.mkdir(exist_ok=True)
        lock = filelock.FileLock(self.mihc_folder / "run.lock", is_singleton=True)
        try:
            held = lock.acquire(timeout=LOCK_WAIT_SECONDS)
        except filelock.Timeout as error:
            raise MihcError(f"Another mihc run is writing to {self.folder}. Try again when it has finished.") from error
        with held:
            yield


def called_from_qupath() -> bool:
    return SCREEN_VARIABLE in os.environ


def ask_qupath_to_import(entry: Entry) -> None:
    """Name an image to the script that called us. It reads the list when we exit."""
    with Path(_screen()["importList"]).open("a", encoding="utf-8") as file:
        print(entry.results_folder, file=file)


def find_project(path: Path) -> Path | None:
    """Return the project file that `path` is or holds."""
    if not path.is_dir():
        return path if path.suffix.lower() == ".qpproj" else None
    found = sorted(each for each in path.glob("*.qpproj") if not each.name.startswith("."))
    if len(found) > 1:
        raise MihcError(f"{path} holds several projects. Name one of: {', '.join(each.name for each in found)}.")
    return found[0] if found else None


def open_project(path: Path) -> Project:
    found = find_project(path)
    if found is None or not found.is_file():
        raise MihcError(f"There is no QuPath project at {path.absolute()}. Give a .qpproj file or its folder.")
    found = found.resolve()
    require_size(found, LARGEST_PROJECT_FILE, HOW_TO_MEND)
    screen = _screen()
    try:
        stored = json.loads(found.read_bytes())
        entries = [
            _entry(record, found, stored, screen["images"].get(str(record["entryID"])))
            for record in stored.get("images", [])
            if screen.get("only") in (None, str(record["entryID"]))
        ]
    except (*MALFORMED, RecursionError) as error:
        raise MihcError(f"{found} is not a readable project of QuPath 0.2 or later. {HOW_TO_MEND}") from error
    return Project(found, entries)


def _screen() -> dict[str, Any]:
    if not called_from_qupath():
        return {"images": {}}
    screen = json.loads(Path(os.environ[SCREEN_VARIABLE]).read_bytes())
    if screen["version"] != SCREEN_VERSION:
        raise MihcError("mihc was updated while QuPath was running. Restart QuPath.")
    return screen


def _entry(record: dict[str, Any], path: Path, stored: dict[str, Any], on_screen: dict[str, Any] | None) -> Entry:
    return Entry(
        id=int(record["entryID"]),
        name=str(record.get("imageName") or f"Image {record['entryID']}"),
        metadata=dict(record.get("metadata") or {}),
        project_path=path,
        project_created=int(stored.get("createTimestamp", 0)),
        builder=(on_screen or record)["serverBuilder"],
        stored_project_uri=stored.get("uri"),
        on_screen=on_screen,
    )
