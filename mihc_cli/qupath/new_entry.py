"""Adding an image that mihc made to a project. Only `project.qpproj` changes, so no QuPath is needed."""

import json
import shutil
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from mihc_cli.errors import MihcError
from mihc_cli.files import replacing
from mihc_cli.qupath.project import Entry, Project, open_project

MADE_BY_KEY = "mihc.made"
BIO_FORMATS = "qupath.lib.images.servers.bioformats.BioFormatsServerBuilder"


def add_image(project: Project, image: Path, metadata: dict[str, str]) -> Entry:
    """List an OME-TIFF in the project, unless it is listed. QuPath reads its channels and size when it opens it."""
    with project.exclusive():
        if listed := _listed(project, image):
            return listed
        before = project.path.read_bytes()
        stored = json.loads(before)
        # A removed image may leave its data folder, which a new entry with its number would inherit.
        folders = [int(path.name) for path in project.folder.glob("data/*") if path.name.isdecimal()]
        stored["lastID"] = 1 + max([stored.get("lastID", 0), *folders, *(each["entryID"] for each in stored["images"])])
        stored["images"].append(_record(stored["lastID"], image, {**metadata, MADE_BY_KEY: image.name}))
        with replacing(project.path) as temporary:
            temporary.write_text(json.dumps(stored, indent=2, ensure_ascii=False), encoding="utf-8")
            shutil.copymode(project.path, temporary)
            shutil.copy2(project.path, project.mihc_folder / f"{project.path.name}.before-adding")
            if project.path.read_bytes() != before:
                raise MihcError(f"{project.path} was saved by QuPath meanwhile. Close the project and run this again.")
        return open_project(project.path).entries[-1]


def _listed(project: Project, image: Path) -> Entry | None:
    for entry in open_project(project.path).entries:
        with suppress(MihcError):  # its file has gone
            if entry.metadata.get(MADE_BY_KEY) == image.name and entry.image_path.samefile(image):
                return entry
    return None


def _record(number: int, image: Path, metadata: dict[str, str]) -> dict[str, Any]:
    return {
        "serverBuilder": {
            "builderType": "uri",
            "providerClassName": BIO_FORMATS,
            "uri": image.resolve().as_uri(),
            "args": ["--series", "0"],
        },
        "entryID": number,
        "randomizedName": str(uuid.uuid4()),
        "imageName": image.name,
        "metadata": metadata,
    }
