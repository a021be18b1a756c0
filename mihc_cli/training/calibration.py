"""Fitting a paper method's thresholds and cell splitter to fully dotted regions, one stain at a time."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate

from mihc_cli.analysis.scores import Tally, score
from mihc_cli.inference.paper_detector import PaperDetector
from mihc_cli.inference.splitter import cell_centres, split_cells
from mihc_cli.inference.spot import Spot
from mihc_cli.networks.model import PaperInfo, PaperModel
from mihc_cli.objects.labels import class_key
from mihc_cli.progress import Progress
from mihc_cli.training.regions import Region

TRIALS: dict[str, Sequence[object]] = {
    "hysteresis": [(low, high) for low in (0.1, 0.2, 0.4) for high in (0.2, 0.35, 0.5, 0.7) if low < high],
    "background_weights": (1, 0.5, 0.25, 0.12, 0.06, 0.03),
    "smoothing": (0.1, 0.15, 0.2, 0.27, 0.35, 0.45),
}
LEAST_DOTS = 10
MOST_MM2 = 0.5
HALO = 16  # pixels; a small region with the usual halo costs twice as much


def calibrated(detector: PaperDetector, regions: Sequence[Region], progress: Progress) -> PaperModel:
    """Return the detector's model with the settings that give each stain its best cell F1."""
    complete = sorted((region for region in regions if region.complete and region.counts), key=lambda r: r.mm2)
    totals = accumulate(region.mm2 for region in complete)
    used = [region for region, mm2 in zip(complete, totals, strict=True) if mm2 <= MOST_MM2]
    info = detector.model.info
    with progress.task("Fitting thresholds", len(used) + len(info.classes)) as advance:
        spots = []
        for region in used:
            spots.append(Spot.near(detector, region.image.slide, region.image.mpp, region.area.bounds, HALO))
            advance(1)

        def f1(trial: PaperInfo, row: int) -> float:
            name, diameter, total = info.classes[row].name, info.panel.stains[row].cell_diameter_um, Tally()
            for region, spot in zip(used, spots, strict=True):
                mask = spot.maps.mask(spot.maps.winners(trial), row)
                cell_map = split_cells(mask, diameter / spot.mpp, trial.smoothing[row])
                found = {name: cell_centres(cell_map) * spot.downsample + spot.origin}
                total += score(found, region.image.labels, region.area, region.image.mpp)[name]
            return total.f1

        first = "hysteresis" if info.method.uses_hysteresis else "background_weights"
        for row, entry in enumerate(info.classes):
            if sum(region.counts[class_key(entry.name)] for region in used) >= LEAST_DOTS:
                for setting in (first, "smoothing"):
                    now = getattr(info, setting)
                    values = (
                        (*now[:row], value, *now[row + 1 :]) for value in dict.fromkeys((now[row], *TRIALS[setting]))
                    )
                    info = max((info.model_copy(update={setting: each}) for each in values), key=partial(f1, row=row))
            advance(1)
    return PaperModel(info, detector.model.network)
