"""Fitting a paper method's thresholds and cell splitter to fully dotted regions, one stain at a time."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from mihc_cli.analysis.scores import Tally, score
from mihc_cli.inference.paper_detector import PaperDetector
from mihc_cli.inference.splitter import cell_centres, split_cells
from mihc_cli.inference.spot import Spot
from mihc_cli.inference.stain_masks import above, strongest, tidied
from mihc_cli.networks.model import PaperModel
from mihc_cli.objects.labels import class_key
from mihc_cli.progress import Progress
from mihc_cli.training.regions import Region

THRESHOLDS = [(low, high) for low in (0.1, 0.2, 0.4) for high in (0.2, 0.35, 0.5, 0.7, 0.9) if low < high]
SMOOTHINGS = (0.2, 0.1, 0.15, 0.27, 0.35, 0.45)
LEAST_DOTS = 10
MOST_MM2 = 0.5


def calibrated(model: PaperModel, regions: Sequence[Region], progress: Progress) -> PaperModel:
    """Return the model with the settings that give each stain its best cell F1."""
    complete = sorted((region for region in regions if region.complete and region.counts), key=lambda r: r.mm2)
    totals = accumulate(region.mm2 for region in complete)
    used = [region for region, mm2 in zip(complete, totals, strict=True) if mm2 <= MOST_MM2]
    info, detector = model.info, PaperDetector(model)
    with progress.task("Fitting thresholds", len(used) + len(info.classes)) as advance:
        spots = []
        for region in used:
            spots.append(Spot.near(detector, region.image.slide, region.image.mpp, region.area.bounds))
            advance(1)

        def f1(row: int, masks: Sequence[np.ndarray], smoothing: float) -> float:
            name, total = info.classes[row].name, Tally()
            for region, spot, mask in zip(used, spots, masks, strict=True):
                cell_map = split_cells(mask, info.panel.stains[row].cell_diameter_um / spot.mpp, smoothing)
                found = {name: cell_centres(cell_map) * spot.downsample + spot.origin}
                total += score(found, region.image.labels, region.area, region.image.mpp)[name]
            return total.f1

        for row, entry in enumerate(info.classes):
            if sum(region.counts[class_key(entry.name)] for region in used) >= LEAST_DOTS:
                if info.method.uses_hysteresis:
                    leads = [_leads(spot.maps.members[0], info.hysteresis, row) for spot in spots]
                    scores = {
                        pair: f1(row, [tidied(above(a, *pair) & wins) for a, wins in leads], info.smoothing[row])
                        for pair in (info.hysteresis[row], *THRESHOLDS)
                    }
                    info = info.model_copy(update={"hysteresis": _with_best(info.hysteresis, row, scores)})
                masks = [spot.maps.masks(info)[0][row] for spot in spots]
                by_smoothing = {smoothing: f1(row, masks, smoothing) for smoothing in SMOOTHINGS}
                info = info.model_copy(update={"smoothing": _with_best(info.smoothing, row, by_smoothing)})
            advance(1)
    return replace(model, info=info)


def _leads(amounts: np.ndarray, hysteresis: Sequence[tuple[float, float]], row: int) -> tuple[np.ndarray, np.ndarray]:
    """Return one stain's concentration, and where it would be the strongest if it passed its own thresholds."""
    allowed = [
        above(plane, *pair) | (n == row) for n, (plane, pair) in enumerate(zip(amounts, hysteresis, strict=True))
    ]
    return amounts[row], strongest(amounts, allowed) == row


def _with_best(settings: tuple, row: int, scores: dict) -> tuple:
    return (*settings[:row], max(scores, key=scores.__getitem__), *settings[row + 1 :])
