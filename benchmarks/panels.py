"""How close each way of picking comes to a random panel's true colours, and which slides `panel check` flags.

python benchmarks/panels.py [--panels 21]
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import shapely
import tifffile
import typer
from random_panels import random_panel

from mihc_cli.errors import MihcError
from mihc_cli.networks.cell_net import MPP
from mihc_cli.objects.geojson import write_objects
from mihc_cli.objects.path_object import PathObject
from mihc_cli.stains.chromogens import CHROMOGENS, rough_density
from mihc_cli.stains.optics import hue_angle, hues, optical_density
from mihc_cli.stains.panel import Panel
from mihc_cli.stains.separability import SAME_HUE_DEGREES
from mihc_cli.training.canvas import Tissue
from mihc_cli.training.scanner import scan
from mihc_cli.training.simulator import simulate_tissue
from mihc_cli.workflows.panel_pick import pick_panel
from mihc_cli.workflows.panel_samples import slide_fit
from mihc_cli.workflows.sources import open_sources

SIZE, FIELDS = 224, 6
FIRST_SEED = 2000
PURE_STRENGTH = 2.5
EOSIN = np.array([0.216, 0.801, 0.558])
MARKS = {
    "10 dots": (10, shapely.Point),
    "5 lines of 6 µm": (5, lambda x, y: shapely.LineString([(x - 3 / MPP, y), (x + 3 / MPP, y)])),
    "5 brush dabs of 8 µm": (5, lambda x, y: shapely.Point(x, y).buffer(4 / MPP)),
}


class Run:
    """One staining run, whose hues differ from the panel's. A slide is a column of fields above a strip of glass."""

    def __init__(self, stains: int, seed: int, folder: Path) -> None:
        self.rng, self.seed, self.folder = np.random.default_rng(seed), seed, folder
        self.panel = random_panel(stains, self.rng)
        fields: list[Tissue] = [simulate_tissue(self.panel, SIZE, self.rng) for _ in range(FIELDS)]
        self.layers = np.concatenate([*(each.layers for each in fields), 0 * fields[0].layers[:48]])
        self.centres = np.concatenate([np.add(each.centres, (0, row * SIZE)) for row, each in enumerate(fields)])
        self.stain_index = np.concatenate([each.stain_index for each in fields])

    def scanned(self, layers: np.ndarray, densities: np.ndarray | None = None) -> np.ndarray:
        dyes = self.panel.densities() if densities is None else densities
        return scan(layers, dyes, self.panel.background, np.random.default_rng(self.seed))

    def slide(self, name: str, layers: np.ndarray, densities: np.ndarray | None = None) -> Path:
        path = self.folder / f"{name}.tif"
        tifffile.imwrite(
            path, self.scanned(layers, densities), resolution=(1e4 / MPP,) * 2, resolutionunit="CENTIMETER"
        )
        return path

    def true_densities(self) -> np.ndarray:
        """What the run's scanner makes of a flat patch of each pure stain."""
        pure = PURE_STRENGTH * np.eye(len(self.panel.stains), self.layers.shape[2], dtype=np.float32)
        patches = [self.scanned(np.tile(row, (16, 16, 1))) for row in pure]
        return optical_density(np.mean(patches, axis=(1, 2)), self.panel.background)

    def picks(self) -> Iterator[tuple[str, dict]]:
        slide, names = self.slide("slide", self.layers), [stain.name for stain in self.panel.stains]
        for way, (count, shape) in MARKS.items():
            marks = [
                PathObject(shape(x, y), class_name=name)
                for index, name in enumerate(names)
                for x, y in self.rng.permutation(self.centres[self.stain_index == index])[:count]
            ]
            write_objects(slide.with_suffix(".geojson"), marks)
            yield way, {"sources": [slide]}
        alone = np.eye(len(names), len(names) + 2, dtype=np.float32)
        alone[:, -2:] = 1
        yield (
            "Controls",
            {"controls": {n: self.slide(n, self.layers * row) for n, row in zip(names, alone, strict=True)}},
        )
        lines = (
            f"{name}: {density / np.linalg.norm(density)}"
            for name, density in zip(names, self.true_densities(), strict=True)
        )
        yield "Exact stain vectors", {"sources": [slide], "vectors": ["\n".join(lines)]}
        yield "Chromogens, refined", {"sources": [slide], "stains": dict(zip(names, names, strict=True))}

    def cell_spread(self) -> Iterator[float]:
        """How far each stained cell's hue is from its stain's median."""
        density = optical_density(self.scanned(self.layers), self.panel.background)
        for index in range(len(self.panel.stains)):
            own = density * (self.layers[..., index : index + 1] > 0.7)
            places = self.centres[self.stain_index == index].astype(int)
            cells = np.reshape(
                [own[max(y - 7, 0) : y + 8, max(x - 7, 0) : x + 8].sum(axis=(0, 1)) for x, y in places], (-1, 3)
            )
            if len(cells := cells[cells.any(axis=1)]):
                yield from hue_angle(cells, np.median(hues(cells), axis=0))

    def flags(self) -> Iterator[tuple[str, bool]]:
        def flagged(panel: Panel, layers: np.ndarray, densities: np.ndarray | None = None) -> bool:
            [image] = open_sources([self.slide("checked", layers, densities)]).images
            return slide_fit(image.open(), image.mpp, panel).problem is not None

        for strength in (1, 0.4, 1.5):
            yield f"Its own slide at strength {strength}", flagged(self.panel, self.layers * strength)
        yield (
            "Counterstain alone",
            flagged(self.panel, self.layers * (np.arange(self.layers.shape[2]) >= len(self.panel.stains))),
        )
        tissue = self.layers[..., -2:].sum(axis=-1)
        eosin = 0.9 * (tissue / 0.15).clip(max=1)
        dyes = np.array([EOSIN, self.panel.densities()[-1]], np.float32)
        yield "H&E", flagged(self.panel, np.dstack([eosin, 2 * self.layers[..., -2], 0 * eosin]), dyes)
        size = "1 to 3" if len(self.panel.stains) <= 4 else "4 to 7"
        for index in np.argsort(-self.layers[..., :-2].sum(axis=(0, 1)))[:2]:
            rest = self.panel.model_copy(update={"stains": self.panel.stains[:index] + self.panel.stains[index + 1 :]})
            yield f"A common stain missing from a panel of {size}", flagged(rest, self.layers)


def main(panels: int = 21) -> None:
    errors, patterns, flags = defaultdict(list), defaultdict(list), defaultdict(list)
    spread = []
    for number in range(panels):
        with TemporaryDirectory() as folder:
            run = Run(2 + number % 7, FIRST_SEED + number, Path(folder))
            true = list(zip(run.panel.stains, run.true_densities(), strict=True))
            errors["Chromogens, as listed"] += [hue_angle(rough_density(s.name, CHROMOGENS), d) for s, d in true]
            for turn, (way, options) in enumerate(run.picks()):
                try:
                    panel = pick_panel(out=Path(folder) / f"{turn}.toml", **options).panel
                    picked = {s.name: (s, d) for s, d in zip(panel.stains, panel.densities(), strict=False)}
                except MihcError as error:
                    print(f"Panel {number}, {way}: {error}")
                    picked = {}
                for stain, density in true:
                    found = picked.get(stain.name)
                    errors[way].append(hue_angle(found[1], density) if found else np.nan)
                    if found and found[0].pattern != "any":
                        patterns[way].append(found[0].pattern == stain.pattern)
            spread.extend(run.cell_spread())
            for slide, flag in run.flags():
                flags[slide].append(flag)
    print("| Way | Stains found | Median error | 90th percentile | Patterns right |\n|---|---|---|---|---|")
    for way, angles in errors.items():
        median, high = np.nanpercentile(angles, [50, 90])
        right = f"{sum(patterns[way])} of {len(patterns[way])}" if patterns[way] else ""
        print(f"| {way} | {np.isfinite(angles).sum()} of {len(angles)} | {median:.1f}° | {high:.1f}° | {right} |")
    within = np.mean(np.less(spread, SAME_HUE_DEGREES))
    print(f"\n{within:.0%} of {len(spread):,} cells are within {SAME_HUE_DEGREES:g}° of their stain's hue.")
    print("\n| Slide | Flagged |\n|---|---|")
    for slide, flagged in flags.items():
        print(f"| {slide} | {sum(flagged)} of {len(flagged)} |")


if __name__ == "__main__":
    typer.run(main)
