"""A cohort's plots, as SVG whose text can be edited for a paper. Each point is one image or TMA core."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from itertools import pairwise
from string import ascii_lowercase

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from mihc_cli.analysis import zones
from mihc_cli.analysis.agreement import TRAINING_NAMES, Comparison, limits_of_agreement
from mihc_cli.analysis.cohort import Cohort, values
from mihc_cli.analysis.counting import CLASS, DENSITY, PERCENT, column
from mihc_cli.analysis.image_figures import MEDIAN_DISTANCE
from mihc_cli.analysis.margin import band_edges, band_name
from mihc_cli.analysis.pictures import Picture
from mihc_cli.analysis.questions import Questions
from mihc_cli.objects.cells import UNSTAINED, CellClass
from mihc_cli.objects.labels import class_key

WIDTH = 7.2  # inches: two columns of a journal
MOST_NAMED_SAMPLES = 80
LONGEST_LABEL = 32
LEAST_BAND_MM2 = 0.002  # a sliver's density is noise
GREY = "#555555"
STYLE = {
    "font.family": "sans-serif",
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "font.size": 7.5,
    "axes.titlesize": 8,
    "axes.linewidth": 0.6,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "mihc",
    "text.parse_math": False,  # or a class with dollar signs would be read as a formula
}


@contextmanager
def styled() -> Iterator[None]:
    """Draw inside this block."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts will have it
        yield


def composition(cohort: Cohort, questions: Questions) -> Picture:
    samples = cohort.samples
    height = np.clip(0.13 * len(samples) + 1, 2.6, 0.13 * MOST_NAMED_SAMPLES + 1)
    figure = Figure((WIDTH, height), layout="constrained")
    bars, strips = figure.subplots(1, 2, width_ratios=(1.25, 1))
    if height > 3.5:
        strips.set_box_aspect(1)
        strips.set_anchor("N")
    places, left = np.arange(len(samples)), np.zeros(len(samples))
    is_named = len(samples) <= MOST_NAMED_SAMPLES
    for each in cohort.classes:
        shares = np.nan_to_num(values(samples, column(CLASS, each.name, PERCENT)))
        if is_named:
            bars.barh(places, shares, 0.8, left, color=_color(each))
        else:
            bars.stairs(
                left + shares,
                np.append(places, len(places)) - 0.5,
                baseline=left,
                orientation="horizontal",
                fill=True,
                color=_color(each),
            )
        left = left + shares
    named = samples if is_named else []
    bars.set_yticks(range(len(named)), [_short(cohort.label(row)) for row in named], fontsize=6.5)
    bars.set(xlim=(0, 100), ylim=(len(samples) - 0.5, -0.5), xlabel=f"% of {questions.denominator_name}")
    bars.tick_params(axis="y", length=0)
    bars.spines.left.set_visible(False)
    _strips(strips, cohort, DENSITY)
    strips.set_yscale("symlog", linthresh=10, linscale=0.4)
    strips.set(ylabel="Cells per mm² of tissue", ylim=(-1.5, None))
    strips.yaxis.set_major_formatter(_tick)
    return _finished(figure, [bars, strips], cohort.classes)


def margin(cohort: Cohort, questions: Questions) -> Picture | None:
    rows = [row for row in cohort.rows(zones.BAND) if (row["tissue_mm2"] or 0) >= LEAST_BAND_MM2]
    if not any(image.tumor_from for image in cohort.images):
        return None
    figure = Figure((WIDTH, 2.9), layout="constrained")
    profile, strips = figure.subplots(1, 2, width_ratios=(1.25, 1))
    bands = {
        edges: [row for row in rows if row["region"] == band_name(*edges)]
        for edges in pairwise(band_edges(questions.bands))
    }
    bands = {edges: members for edges, members in bands.items() if members}
    # The tumour's own cells would flatten the lines that the plot is for.
    hidden = {class_key(name) for name in (UNSTAINED, *questions.tumor_names)}
    shown = [each for each in cohort.classes if class_key(each.name) not in hidden]
    shown = shown or cohort.classes
    for number, each in enumerate(shown):
        places = np.arange(len(bands)) + 0.4 * ((number + 0.5) / len(shown) - 0.5)
        densities = [values(members, column(CLASS, each.name, DENSITY)) for members in bands.values()]
        low, middle, high = np.reshape([quartiles(band) for band in densities], (-1, 3)).T
        profile.vlines(places, low, high, [_color(each)], alpha=0.6, linewidth=0.7)
        profile.plot(places, middle, color=_color(each), marker="o", markersize=3, linewidth=1.1)
    border = sum(low < 0 for low, _ in bands) - 0.5
    profile.axvspan(-0.5, border, color="#f1f1f1", zorder=0, linewidth=0)
    profile.axvline(border, color=GREY, linewidth=0.6, linestyle="--")
    profile.set_xticks(
        range(len(bands)), [_band_label(*edges) for edges in bands], rotation=45, ha="right", rotation_mode="anchor"
    )
    profile.set(xlabel="Distance to the tumour border (µm)", ylabel="Cells per mm² of tissue")
    profile.set(ylim=(0, None), xlim=(-0.5, max(len(bands), 1) - 0.5))
    profile.yaxis.set_major_formatter(_tick)
    _strips(strips, cohort, MEDIAN_DISTANCE)
    strips.axhline(0, color=GREY, linewidth=0.6, linestyle="--", zorder=0)
    strips.set_ylabel("Median distance to the border (µm)")
    return _finished(figure, [profile, strips], cohort.classes)


def neighbours(cohort: Cohort, questions: Questions) -> Picture | None:
    if not len(cohort.neighbours):
        return None
    places = {each.name: place for place, each in enumerate(cohort.classes)}
    nearest, observed, expected = np.full((3, len(places), len(places)), np.nan)
    sums = [("median_nearest_um", "list"), ("pairs", "sum"), ("expected_pairs", "sum")]
    for row in cohort.neighbours.group_by(["from_class", "to_class"]).aggregate(sums).to_pylist():
        place = places[row["from_class"]], places[row["to_class"]]
        nearest[place] = quartiles(np.array(row["median_nearest_um_list"], float))[1]
        observed[place], expected[place] = row["pairs_sum"], row["expected_pairs_sum"]
    enriched = np.log2((observed + 0.5) / (np.where(expected >= 5, expected, np.nan) + 0.5))
    figure = Figure((WIDTH, min(2 + 0.17 * len(places), 4.2)), layout="constrained")
    left, right = figure.subplots(1, 2)
    farthest = np.nanmax(nearest, initial=1)
    _heat_map(left, nearest, list(places), "YlGnBu_r", Normalize(0, farthest), "{:,.0f}", "Median distance (µm)")
    left.set(xlabel="To the nearest", ylabel="From")
    reach = max(1, np.nanmax(np.abs(enriched), initial=0))
    _heat_map(
        right, enriched, list(places), "RdBu_r", Normalize(-reach, reach), "{:z.1f}", "log2 (observed / expected pairs)"
    )
    right.set_xlabel(f"Within {questions.radius:g} µm of")
    return _finished(figure, [left, right], [])


def bland_altman(cohort: Cohort) -> Picture | None:
    groups = {
        name: [
            each for each in cohort.comparisons if each.region and each.seen is seen and (each.cells or each.tally.dots)
        ]
        for seen, name in TRAINING_NAMES.items()
    }
    groups = {name: members for name, members in groups.items() if members}
    if not groups:
        return None
    figure = Figure((WIDTH if len(groups) > 1 else WIDTH * 0.62, 2.8), layout="constrained")
    panels = figure.subplots(1, len(groups), squeeze=False, sharey=True)[0]
    colors = {each.name: _color(each) for each in cohort.classes}
    for axes, (name, members) in zip(panels, groups.items(), strict=True):
        _differences(axes, members, [colors.get(each.class_name, (0.5, 0.5, 0.5)) for each in members])
        axes.set_title(name)
    panels[0].set_ylabel("Cells found − dots")
    dotted = {each.class_name for members in groups.values() for each in members}
    return _finished(figure, list(panels), [each for each in cohort.classes if each.name in dotted])


def _differences(axes: Axes, members: list[Comparison], colors: list[tuple[float, float, float]]) -> None:
    cells, dots = np.array([(each.cells, each.tally.dots) for each in members]).T
    axes.scatter((cells + dots) / 2, cells - dots, 16, colors, alpha=0.85, edgecolors="white", linewidths=0.4, zorder=3)
    limits = limits_of_agreement(members)
    lines = [("Mean", limits.bias, "-")]
    if limits.high > limits.bias:
        lines += [("−1.96 SD", limits.low, "--"), ("+1.96 SD", limits.high, "--")]
    for name, level, style in lines:
        axes.axhline(level, color=GREY, linewidth=0.7, linestyle=style)
        label = f" {name}\n {level:+.1f}".replace("-", "−")
        axes.text(1, level, label, transform=axes.get_yaxis_transform(), va="center", color=GREY, fontsize=6.5)
    axes.margins(y=0.12)
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.set_xlabel("Mean of the two counts")


def quartiles(numbers: np.ndarray) -> np.ndarray:
    known = numbers[np.isfinite(numbers)]
    return np.percentile(known, (25, 50, 75)) if len(known) else np.full(3, np.nan)


def _strips(axes: Axes, cohort: Cohort, figure: str) -> None:
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(cohort.samples)) * (len(cohort.samples) > 1)
    size = 13 if len(jitter) < 30 else 6
    for place, each in enumerate(cohort.classes):
        numbers = values(cohort.samples, column(CLASS, each.name, figure))
        low, middle, high = quartiles(numbers)
        axes.plot(place + jitter, numbers, "o", color=_color(each), markersize=size**0.5, alpha=0.8, markeredgewidth=0)
        axes.plot(
            [place - 0.32, place + 0.32, np.nan, place, place], [middle, middle, np.nan, low, high], "k", linewidth=0.9
        )
    names = [_short(each.name) for each in cohort.classes]
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")


def _tick(value: float, _place: int) -> str:
    return f"{round(value, 9):z,.12g}".replace("-", "−")


def _heat_map(
    axes: Axes, matrix: np.ndarray, names: list[str], colors: str, norm: Normalize, form: str, label: str
) -> None:
    mesh = axes.pcolormesh(matrix, cmap=colors, norm=norm, edgecolors="white", linewidth=0.6)
    for (row, place), value in np.ndenumerate(matrix if len(names) <= 12 else []):
        is_dark = np.isfinite(value) and np.dot(mesh.cmap(norm(value))[:3], (0.3, 0.59, 0.11)) < 0.5
        text = form.format(value).replace("-", "−") if np.isfinite(value) else "–"
        color = "white" if is_dark else "black"
        axes.text(place + 0.5, row + 0.5, text, ha="center", va="center", fontsize=6, color=color, in_layout=False)
    middles, names = np.arange(len(names)) + 0.5, [_short(name) for name in names]
    axes.set_xticks(middles, names, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(middles, names)
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.figure.colorbar(mesh, label=label, shrink=0.7, aspect=16).outline.set_visible(False)


def _band_label(low: float, high: float) -> str:
    label = f"< {high:g}" if low == -np.inf else f"> {low:g}" if high == np.inf else f"{low:g} to {high:g}"
    return label.replace("-", "−")


def _color(cell_class: CellClass) -> tuple[float, float, float]:
    red, green, blue = cell_class.color
    return red / 255, green / 255, blue / 255


def _short(name: str) -> str:
    """Cut the middle, since sample names tend to differ at one end. XML also forbids control characters."""
    name = "".join(character if character.isprintable() else " " for character in name)
    return name if len(name) <= LONGEST_LABEL else f"{name[: LONGEST_LABEL // 2]}…{name[1 - LONGEST_LABEL // 2 :]}"


def _finished(figure: Figure, panels: list[Axes], legend: Sequence[CellClass]) -> Picture:
    for axes, letter in zip(panels if len(panels) > 1 else (), ascii_lowercase, strict=False):
        axes.set_title(letter, loc="left", fontweight="bold", fontsize=10)
    if legend:
        handles = [Patch(color=_color(each)) for each in legend]
        names = [f" {_short(each.name)}" for each in legend]  # a name that begins with _ would be hidden
        across = max(1, int(figure.get_figwidth() * 15 // (max(map(len, names)) + 5)))
        figure.legend(
            handles,
            names,
            loc="outside lower center",
            ncols=across,
            handlelength=0.8,
            handletextpad=0.2,
            columnspacing=1.2,
        )
    figure.savefig(content := BytesIO(), format="svg", metadata={"Date": None})
    return Picture(content.getvalue(), "svg+xml")
