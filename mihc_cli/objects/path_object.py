"""One QuPath object as plain data, whichever reader it came from."""

from dataclasses import dataclass, field
from typing import Literal

from shapely.geometry.base import BaseGeometry

Kind = Literal["annotation", "detection", "cell", "tile", "tmaCore"]


@dataclass(frozen=True)
class PathObject:
    """Geometry is in full-resolution pixels of QuPath's frame; `class_name` is whole, as in `CD3: CD8`."""

    geometry: BaseGeometry
    kind: Kind = "annotation"
    class_name: str | None = None
    class_color: tuple[int, int, int] | None = None
    name: str | None = None
    id: str | None = None
    parent_id: str | None = None
    locked: bool = False
    missing: bool = False  # a TMA core that is marked as having no tissue
    metadata: dict[str, str] = field(default_factory=dict)
    measurements: dict[str, float] = field(default_factory=dict)


def unpack_color(packed: int) -> tuple[int, int, int]:
    """Split one of Java's ARGB integers."""
    return (packed >> 16) & 255, (packed >> 8) & 255, packed & 255


def class_parts(class_name: str) -> list[str]:
    """Split a class name as QuPath does: `CD3:CD8` is the class CD8 derived from CD3."""
    return [part.strip() for part in class_name.split(":") if part.strip()]
