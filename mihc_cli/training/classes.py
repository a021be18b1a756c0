"""What the dots show: each class's look, a panel if there is none, and which stain each class carries."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mihc_cli.errors import MihcError
from mihc_cli.networks.cell_net import MPP
from mihc_cli.networks.model import ModelClass
from mihc_cli.objects.cells import UNSTAINED
from mihc_cli.objects.labels import class_key, is_pigment
from mihc_cli.stains.optics import hue_angle, optical_density, transmitted
from mihc_cli.stains.panel import HEMATOXYLIN, Dye, Panel, Stain, new_panel
from mihc_cli.stains.picking import REACH_UM, Look, look_of, pick_counterstain
from mihc_cli.training.patches import TrainingImage

DOTS_LOOKED_AT = 300
WINDOW_REACH = round(REACH_UM / MPP)
SAME_STAIN_DEGREES = 4.0
UNSTAINED_COLOR = (150, 170, 200)
SPARE_COLORS = ((40, 110, 230), (40, 170, 90), (240, 150, 30), (220, 90, 200), (20, 190, 200))


@dataclass(frozen=True)
class DottedClass:
    name: str
    color: tuple[int, int, int] | None
    count: int
    windows: np.ndarray  # optical density round some of its dots


def dotted_classes(images: Sequence[TrainingImage]) -> list[DottedClass]:
    """Return the classes of the dots, each spelled as in the first image that has it."""
    places: dict[str, list[tuple[str, TrainingImage, np.ndarray]]] = {}
    for image in images:
        for name, points in image.labels.dots.items():
            places.setdefault(class_key(name), []).extend((name, image, dot) for dot in points)
    classes = []
    for _, dots in sorted(places.items()):
        name, first_image, _ = dots[0]
        windows = np.stack([_window(image, dot) for _, image, dot in dots[:: -(-len(dots) // DOTS_LOOKED_AT)]])
        classes.append(DottedClass(name, first_image.labels.colors.get(name), len(dots), windows))
    return classes


def _window(image: TrainingImage, dot: np.ndarray) -> np.ndarray:
    x, y = (dot // image.downsample).astype(int).tolist()
    return optical_density(image.read(x - WINDOW_REACH, y - WINDOW_REACH, 2 * WINDOW_REACH + 1), image.slide.white)


def derive_panel(dotted: Sequence[DottedClass], white: tuple[int, int, int]) -> Panel:
    counterstain = pick_counterstain(np.concatenate([entry.windows for entry in dotted]))
    if not (stains := dotted_stains(dotted, counterstain, white)):
        raise MihcError(
            "No class's dots sit on a stain, so no panel can be derived. Dot stained cells, or give --panel."
        )
    dye = Dye(name=HEMATOXYLIN.name, rgb=transmitted(counterstain, white).tolist())
    return new_panel("derived", white, dye, stains)


def dotted_stains(dotted: Sequence[DottedClass], counterstain: np.ndarray, white: Sequence[int]) -> list[Stain]:
    """Make a stain of each class whose dots sit on one. Classes of one colour and pattern share a stain."""
    found: list[tuple[Look, list[str]]] = []
    for entry in dotted:
        if may_be_stain(entry.name) and (look := look_of(entry.windows, counterstain, MPP)):
            twin = next((names for other, names in found if _alike(look, other)), None)
            found.append((look, [entry.name])) if twin is None else twin.append(entry.name)
    return [look.stain(names[0], white, names[1:]) for look, names in found]


def may_be_stain(class_name: str) -> bool:
    return class_key(class_name) != class_key(UNSTAINED) and not is_pigment(class_name)


def _alike(first: Look, second: Look) -> bool:
    return first.pattern == second.pattern and float(hue_angle(first.density, second.density)) < SAME_STAIN_DEGREES


def model_classes(panel: Panel, dotted: Sequence[DottedClass], earlier: Sequence[ModelClass]) -> tuple[ModelClass, ...]:
    """Return the user's classes, then the earlier model's, then any stain that has no class yet, and `Unstained`."""
    stain_colors = {stain.name: stain.rgb for stain in panel.stains}
    classes: dict[str, ModelClass] = {}
    for number, entry in enumerate(dotted):
        stain = _stain_of(entry, panel)
        color = entry.color or stain_colors.get(stain or "") or SPARE_COLORS[number % len(SPARE_COLORS)]
        classes[class_key(entry.name)] = ModelClass(name=entry.name, color=color, stain=stain)
    renamed = {entry.stain for entry in classes.values()} - {None}
    for known in earlier:
        if known.name not in renamed and (known.stain is None or known.stain in stain_colors):
            classes.setdefault(class_key(known.name), known)
    for name, color in stain_colors.items():
        if all(entry.stain != name for entry in classes.values()):
            classes[class_key(name)] = ModelClass(name=name, color=color, stain=name)
    unstained = classes.pop(class_key(UNSTAINED), ModelClass(name=UNSTAINED, color=UNSTAINED_COLOR))
    return (*classes.values(), unstained)


def _stain_of(entry: DottedClass, panel: Panel) -> str | None:
    """The panel's word counts first, and then the colour under the dots."""
    for stain in panel.stains:
        if class_key(entry.name) in map(class_key, (stain.name, *stain.classes)):
            return stain.name
    densities = panel.densities()
    if not may_be_stain(entry.name) or not (look := look_of(entry.windows, densities[-1], MPP)):
        return None
    angles = hue_angle(densities[:-1], look.density)
    return panel.stains[angles.argmin()].name if angles.min() < 15 else None


def measured_densities(panel: Panel, windows: dict[str, np.ndarray]) -> np.ndarray:
    """Return the panel's densities, with the tissue's own colours for the stains that have windows."""
    densities = panel.densities()
    pixels = np.concatenate([np.empty((0, 3)), *(each.reshape(-1, 3) for each in windows.values())])
    densities[-1] = pick_counterstain(pixels, densities[-1])
    for index, stain in enumerate(panel.stains):
        if stain.name in windows and (look := look_of(windows[stain.name], densities[-1], MPP)):
            densities[index] = look.density
    return densities
