"""Where an entry's pixels come from: the file, and what QuPath does to it before showing it."""

import os
import posixpath
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from mihc_cli.errors import MihcError
from mihc_cli.files import name_key

Builder = dict[str, Any]  # an entry's `serverBuilder` in project.qpproj

DEGREES = {"ROTATE_NONE": 0, "ROTATE_90": 90, "ROTATE_180": 180, "ROTATE_270": 270}
SUPPORTED_WRAPPERS = ("cropped", "rotated", "pyramidize")


@dataclass(frozen=True)
class Crop:
    """In pixels of the image that it is applied to."""

    x: int
    y: int
    width: int
    height: int


@dataclass(frozen=True)
class Rotation:
    """Clockwise on screen: `np.rot90(pixels, -degrees // 90)`."""

    degrees: int


Transform = Crop | Rotation


def unwrap(builder: Builder, image_name: str) -> tuple[Builder, tuple[Transform, ...]]:
    """Return the builder that opens the file, and the steps applied to its pixels, innermost first."""
    metadata = builder.get("metadata", {})
    for axis, what in (("sizeZ", "z-stack"), ("sizeT", "time series")):
        if metadata.get(axis, 1) > 1:
            raise MihcError(f"{image_name} is a {what}, which mihc does not read. Export one plane as an image.")
    kind = builder["builderType"]
    if kind == "uri":
        return builder, ()
    if kind not in SUPPORTED_WRAPPERS:
        raise MihcError(
            f"{image_name} is wrapped in QuPath's '{kind}' image server, which mihc does not read. "
            "Export it as OME-TIFF and add that to the project."
        )
    source, steps = unwrap(builder["builder"], image_name)
    if kind == "cropped":
        region = builder["region"]
        return source, (*steps, Crop(*(int(region[key]) for key in ("x", "y", "width", "height"))))
    if kind == "rotated" and DEGREES[builder["rotation"]]:
        return source, (*steps, Rotation(DEGREES[builder["rotation"]]))
    return source, steps


def locate(uri: str, stored_project_uri: str | None, project_folder: Path) -> Path:
    """Find an image at its stored address, or else where it would be had it moved along with the project."""
    if urlsplit(uri).scheme != "file":
        raise MihcError(f"{uri} is not a file. Download the image and add that to the project.")
    stored = _posix_path(uri)
    candidates = [Path(re.sub(r"^/(?=[A-Za-z]:)", "", stored))]
    if stored_project_uri:
        relative = posixpath.relpath(stored, posixpath.dirname(_posix_path(stored_project_uri)))
        candidates.append(Path(os.path.normpath(project_folder / relative)))
    for candidate in candidates:
        with suppress(OSError):  # the stored address may be in someone else's home, or on a share that is down
            if found := _as_spelled_here(candidate):
                return found
    raise MihcError(f"The image {candidates[0]} is missing. Open the project in QuPath, which asks where it is now.")


def _as_spelled_here(path: Path) -> Path | None:
    """Find a path whose case or accents were spelled otherwise on the system that it came from."""
    if path.exists():
        return path
    folder = _as_spelled_here(path.parent) if path.name else None
    if folder is None or (folder / path.name).exists():
        return folder and folder / path.name
    alike = [each for each in folder.iterdir() if name_key(each.name) == name_key(path.name)]
    return alike[0] if len(alike) == 1 else None


def _posix_path(uri: str) -> str:
    """A drive gives `/C:/slides/a.svs`, and a network share `//server/share/a.svs`."""
    parts = urlsplit(uri)
    return unquote(f"//{parts.netloc}{parts.path}" if parts.netloc not in ("", "localhost") else parts.path)
