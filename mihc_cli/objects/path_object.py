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
    metadata: dict[str, str] = field(default_factory=dict)
    measurements: dict[str, float] = field(default_factory=dict)
