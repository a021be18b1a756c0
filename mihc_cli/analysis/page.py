"""The report's page: one HTML file that holds all its pictures, runs no script and fetches nothing."""

import math
from base64 import b64encode
from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from functools import cached_property
from importlib.metadata import version
from itertools import permutations
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from mihc_cli.analysis import counting, plots, zones
from mihc_cli.analysis.agreement import TRAINING_NAMES
from mihc_cli.analysis.cohort import NOT_RECORDED, Cohort, Row, values
from mihc_cli.analysis.methods_text import methods
from mihc_cli.analysis.pictures import CROP_UM, DENSITY_COLORS, Picture, density_picture
from mihc_cli.analysis.questions import Questions
from mihc_cli.analysis.scores import MATCH_UM, Tally
from mihc_cli.stains.separability import UnclearMixture, alike_pairs, unclear_mixtures

GENERATOR = '<meta name="generator" content="mihc">'
MOST_METADATA_COLUMNS = 4
MOST_ROWS = 300  # of a table on the page; the files have them all


def is_our_page(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return GENERATOR.encode() in file.read(400)


def write_page(
    path: Path,
    title: str,
    cohorts: Sequence[Cohort],
    questions: Questions,
    within: Sequence[str],
    left_out: Sequence[str],
) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mihc_cli.analysis", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": _number, "uri": _uri, "css": _css, "scale_bar": _scale_bar}
    with plots.styled():
        sections = [_Section(cohort, questions, within) for cohort in cohorts]
        environment.get_template("page.html.jinja").stream(
            title=title,
            sections=sections,
            questions=questions,
            left_out=left_out,
            today=date.today(),
            version=version("mihc"),
            figures=counting,
            most_rows=MOST_ROWS,
            match_um=MATCH_UM,
            crop_um=CROP_UM,
            density_colors=DENSITY_COLORS[::8].tolist(),
        ).dump(str(path), "utf-8", "replace")


class _Section:
    """What the template shows of one cohort."""

    def __init__(self, cohort: Cohort, questions: Questions, within: Sequence[str]) -> None:
        self.cohort = cohort
        self.methods = methods(cohort, questions, within)
        self.composition = plots.composition(cohort, questions)
        self.margin = plots.margin(cohort, questions)
        self.neighbours = plots.neighbours(cohort, questions)
        self.bland_altman = plots.bland_altman(cohort)
        self.images = {image.id: image for image in cohort.images}
        self.whole_images = {row["image_id"]: row for row in cohort.rows(zones.IMAGE)}
        self.panels = list(dict.fromkeys(model.panel for model in cohort.models if model.panel))
        self.is_unrecorded = any(model.name == NOT_RECORDED for model in cohort.models)
        self.cores = sum(row["region_kind"] == zones.CORE for row in cohort.samples)
        self.corrections = [image.corrections for image in cohort.images if image.corrections]

    def total(self, name: str) -> float:
        return float(np.nansum(values(list(self.whole_images.values()), name)))

    def spread(self, kind: str, name: str, figure: str) -> list[float]:
        return plots.quartiles(values(self.cohort.samples, counting.column(kind, name, figure))).tolist()

    @property
    def metadata_keys(self) -> list[str]:
        return list(dict.fromkeys(key for image in self.cohort.images for key in image.metadata))[
            :MOST_METADATA_COLUMNS
        ]

    @property
    def has_segments(self) -> bool:
        return any(name.endswith(f": {counting.STAINED_AREA} mm2") for name in self.cohort.regions.column_names)

    @property
    def alike(self) -> list[str]:
        return [str(pair) for panel in self.panels for pair in alike_pairs(panel)]

    @property
    def unclear(self) -> list[UnclearMixture]:
        return [each for panel in self.panels for each in unclear_mixtures(panel)]

    @property
    def pairs(self) -> list[dict[str, Any]]:
        rows = []
        for pair in permutations(self.cohort.stains, 2):
            name = "+".join(pair)
            if (heading := counting.column(counting.PAIR, name, counting.COUNT)) in self.cohort.regions.column_names:
                rows.append({"name": name, "stains": pair, "count": self.total(heading)})
        return rows

    @property
    def agreement(self) -> list[dict[str, Any]]:
        tallies: dict[tuple[bool, bool | None], dict[str, Tally]] = defaultdict(lambda: defaultdict(Tally))
        places = {each.name: place for place, each in enumerate(self.cohort.classes)}
        for each in sorted(self.cohort.comparisons, key=lambda each: places.get(each.class_name, 0)):
            tallies[each.region is not None, each.seen][each.class_name] += each.tally
        order = [(complete, seen) for complete in (True, False) for seen in TRAINING_NAMES]
        return [
            {
                "complete": complete,
                "training": TRAINING_NAMES[seen],
                "tallies": tallies[complete, seen],
            }
            for complete, seen in order
            if (complete, seen) in tallies
        ]

    @cached_property
    def highest_densities(self) -> dict[str, float]:
        """One scale for each class in the whole cohort, so that a sparse image looks sparse."""
        peaks = defaultdict(list)
        for image in self.cohort.images:
            for name, density in image.pictures.densities.items():
                known = density[np.isfinite(density)]
                peaks[name].append(np.percentile(known, 99.5) if len(known) else 0)
        return {name: float(f"{max(np.percentile(each, 90), 10):.2g}") for name, each in peaks.items()}

    def density_map(self, image_id: str, name: str) -> Picture:
        return density_picture(self.images[image_id].pictures.densities[name], self.highest_densities[name])

    @cached_property
    def drawn(self) -> dict[str, list[Row]]:
        rows = defaultdict(list)
        for row in self.cohort.rows(zones.CLASS):
            rows[row["image_id"]].append(row)
        return rows


def _number(value: float | None, decimals: int | None = None) -> str:
    """Without `decimals`, give about three figures."""
    if value is None or math.isnan(value):
        return "–"
    if decimals is None:
        decimals = 0 if abs(value) >= 100 or not value else 1 if abs(value) >= 10 else 2 if abs(value) >= 1 else 3
    return f"{value:z,.{decimals}f}".replace("-", "−")


def _uri(picture: Picture) -> str:
    return f"data:image/{picture.kind};base64,{b64encode(picture.content).decode()}"


def _css(color: Sequence[int]) -> str:
    return "rgb({:d},{:d},{:d})".format(*color)


def _scale_bar(picture: Picture) -> tuple[str, float]:
    """Return the label of a round length, and that length as a percentage of the picture's width."""
    power = 10 ** math.floor(math.log10(picture.width_um / 3.2))
    length = max(step * power for step in (1, 2, 5) if step * power <= picture.width_um / 3.2)
    return f"{length / 1000:g} mm" if length >= 1000 else f"{length:g} µm", round(100 * length / picture.width_um, 2)
