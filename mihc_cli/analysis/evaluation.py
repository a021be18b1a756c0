"""A model's scores over fully dotted regions, with their uncertainty."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from shapely.geometry.base import BaseGeometry

from mihc_cli.analysis.scores import MATCH_UM, Tally, match, score, segment_score, unmatched
from mihc_cli.objects.labels import Labels

LEAST_DOTS = 15  # for a class to count in a mean
LEAST_REGIONS, RESAMPLES = 3, 2000
Confusion = Counter[tuple[str | None, str | None]]  # by the dot's class and the cell's; None where there is none


@dataclass(frozen=True)
class RegionScore:
    """`seen` is whether the model learned from these dots, or None if it does not record that."""

    image: str
    seen: bool | None
    cells: dict[str, Tally]
    segments: dict[str, Tally]
    confusion: Confusion

    @staticmethod
    def of(
        image: str,
        seen: bool | None,
        centres: Mapping[str, np.ndarray],
        segments: Mapping[str, np.ndarray],
        labels: Labels,
        region: BaseGeometry,
        mpp: float,
    ) -> "RegionScore":
        """`segments` has the classes that are dotted. `centres` has those and any others, such as `Unstained`."""
        dotted = {name: centres[name] for name in segments}
        cells = score(dotted, labels, region, mpp)
        extra, missed = unmatched(dotted, labels, region, mpp)
        confusion = _confusion(missed, {**centres, **extra}, MATCH_UM / mpp)
        for name, tally in cells.items():
            confusion[name, name] = tally.hits
            confusion[None, name] = tally.extra - sum(confusion[other, name] for other in cells if other != name)
        return RegionScore(image, seen, cells, segment_score(segments, labels, region, mpp), +confusion)


def _confusion(missed: Mapping[str, np.ndarray], spare: Mapping[str, np.ndarray], radius: float) -> Confusion:
    dot_names, cell_names = ([name for name, xy in each.items() for _ in xy] for each in (missed, spare))
    dots, cells = (np.concatenate(list(each.values())) for each in (missed, spare))
    pairs = dict(zip(*match(dots, cells, radius), strict=True))
    return Counter((name, cell_names[pairs[row]] if row in pairs else None) for row, name in enumerate(dot_names))


@dataclass(frozen=True)
class Evaluation:
    regions: Sequence[RegionScore]

    @property
    def cells(self) -> dict[str, Tally]:
        return _pooled([region.cells for region in self.regions])

    @property
    def segments(self) -> dict[str, Tally]:
        return _pooled([region.segments for region in self.regions])

    @property
    def confusion(self) -> Confusion:
        return sum((region.confusion for region in self.regions), Counter())

    @property
    def in_mean(self) -> list[str]:
        """The classes with enough dots to count in a mean; if none has, all that have any."""
        dots = {name: tally.dots for name, tally in self.cells.items() if tally.dots}
        return [name for name, count in dots.items() if count >= LEAST_DOTS] or list(dots)

    def figures(self) -> dict[str, Any]:
        """Return everything as plain values. An interval is 95%, from resampling whole regions."""
        cells, segments, counted = self.cells, self.segments, self.in_mean
        by_cells, by_segments = [r.cells for r in self.regions], [r.segments for r in self.regions]
        classes = {
            name: {
                "dots": tally.dots,
                **vars(tally),
                "precision": tally.precision,
                "recall": tally.recall,
                "cell_f1": tally.f1,
                "cell_f1_interval": interval(by_cells, [name]),
                "segment_f": segments[name].f1,
                "segment_f_interval": interval(by_segments, [name]),
                "count_error": tally.count_error,
                "in_mean": name in counted,
            }
            for name, tally in cells.items()
        }
        mean = {
            "cell_f1": float(np.mean([cells[name].f1 for name in counted])),
            "cell_f1_interval": interval(by_cells, counted),
            "segment_f": float(np.mean([segments[name].f1 for name in counted])),
            "segment_f_interval": interval(by_segments, counted),
        }
        return {
            "regions": len(self.regions),
            "regions_seen_in_training": sum(region.seen is True for region in self.regions),
            "regions_perhaps_seen": sum(region.seen is None for region in self.regions),
            "classes": classes,
            "mean": mean,
            "confusion": [{"dot": dot, "cell": cell, "count": count} for (dot, cell), count in self.confusion.items()],
        }


def _pooled(regions: Sequence[Mapping[str, Tally]]) -> dict[str, Tally]:
    return {name: sum((region[name] for region in regions), Tally()) for name in regions[0]}


def interval(regions: Sequence[Mapping[str, Tally]], names: Sequence[str]) -> tuple[float, float] | None:
    """Return the bootstrap interval of these classes' mean F score, or None if too few regions have any of them."""
    counts = np.array([[(r[name].hits, r[name].extra + r[name].missed) for name in names] for r in regions])
    if np.count_nonzero(counts.any(axis=(1, 2))) < LEAST_REGIONS:
        return None
    draws = np.random.default_rng(0).multinomial(len(regions), np.full(len(regions), 1 / len(regions)), RESAMPLES)
    hits, errors = np.einsum("dr,rnk->kdn", draws, counts)
    # A draw may lack a class altogether, which says nothing about it.
    scores = np.ma.masked_equal(2 * hits + errors, 0)
    low, high = np.percentile((2 * hits / scores).mean(axis=1).compressed(), (2.5, 97.5))
    return float(low), float(high)
