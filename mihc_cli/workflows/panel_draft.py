"""A panel while it is being picked, with the tissue that it is picked from."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from mihc_cli.objects.labels import class_key
from mihc_cli.slides.slide import Slide
from mihc_cli.stains.chromogens import COUNTERSTAINS, GLASS, built_in, rough_density
from mihc_cli.stains.optics import optical_density, transmitted
from mihc_cli.stains.panel import HEMATOXYLIN, Dye, Panel, Stain, new_panel
from mihc_cli.stains.picking import USUAL_COUNTERSTAIN, Look
from mihc_cli.stains.refining import looks_in
from mihc_cli.workflows.panel_samples import PICKING_MPP


@dataclass
class Draft:
    """`stains` and `origins`, which says in words where each colour came from, go by class key."""

    white: Sequence[int] = GLASS
    counterstain_name: str = HEMATOXYLIN.name
    counterstain: np.ndarray = field(default_factory=USUAL_COUNTERSTAIN.copy)
    stains: dict[str, Stain] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)

    def use_glass_of(self, slides: Sequence[tuple[Slide, float]]) -> None:
        self.white = np.median([slide.white for slide, _ in slides], axis=0).round().astype(int).tolist()

    def use_counterstain(self, colour: str) -> None:
        known = built_in(colour, COUNTERSTAINS)
        self.counterstain_name = known.name.replace("-", " ").capitalize() if known else "Counterstain"
        self.counterstain = rough_density(colour, COUNTERSTAINS)

    def add(self, stain: Stain, origin: str) -> None:
        self.stains[class_key(stain.name)], self.origins[class_key(stain.name)] = stain, origin

    def colour(self, name: str, density: np.ndarray, origin: str) -> None:
        """Give a stain this colour, and add it if it is new."""
        new = Look(density).stain(name, self.white)
        self.add(self.stains.get(class_key(name), new).model_copy(update={"rgb": new.rgb}), origin)

    def densities(self) -> np.ndarray:
        return optical_density([stain.rgb for stain in self.stains.values()], self.white).clip(0)

    def guess_patterns(self, patches: np.ndarray, unsure: Collection[str] = ()) -> None:
        """Give a pattern and a size to each stain that has none, unless it is rare here or its key is in `unsure`."""
        wanted = [key for key, stain in self.stains.items() if stain.pattern == "any" and key not in unsure]
        if not wanted:
            return
        looks = looks_in(patches, self.densities(), self.counterstain, PICKING_MPP)
        for key, look in zip(list(self.stains), looks, strict=True):
            if look and key in wanted:
                guess = {"pattern": look.pattern, "cell_diameter_um": look.diameter_um}
                self.stains[key] = self.stains[key].model_copy(update=guess)

    def panel(self, name: str) -> Panel:
        counterstain = Dye(name=self.counterstain_name, rgb=transmitted(self.counterstain, self.white).tolist())
        return new_panel(name, self.white, counterstain, list(self.stains.values()))
