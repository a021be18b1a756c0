"""One model's score in each fully dotted region."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from mihc_cli.analysis.evaluation import RegionScore
from mihc_cli.analysis.evaluation_picture import hits_and_misses
from mihc_cli.analysis.scores import within
from mihc_cli.files import replacing
from mihc_cli.inference.spot import Spot
from mihc_cli.inference.unmixer import Unmixer
from mihc_cli.networks.model import AnyModel, Model
from mihc_cli.objects.labels import class_key
from mihc_cli.progress import Progress
from mihc_cli.training.patches import TrainingImage
from mihc_cli.training.regions import read_regions
from mihc_cli.workflows.provenance import was_seen
from mihc_cli.workflows.sources import SourceImage

LARGEST_REGION_MM2 = 4
MARGIN_UM = 8
Dotted = Sequence[tuple[SourceImage, TrainingImage]]


def region_scores(
    detector: Unmixer, dotted: Dotted, names: Sequence[str], pictures: Path, progress: Progress
) -> Iterator[RegionScore]:
    """Score the dots of these names, and write each region's overlay into `pictures`."""
    model = detector.model
    rows = {name: _class_rows(model, name) for name in names}
    if unknown := [name for name, own in rows.items() if not own]:
        progress.note(f"The model has no class for {', '.join(unknown)}, so those dots count as missed.")
    spellings = {row: name for name, own in rows.items() for row in own}
    classes = tuple(c.model_copy(update={"name": spellings.get(n, c.name)}) for n, c in enumerate(model.info.classes))
    regions = read_regions([image for _, image in dotted], model.info.model_copy(update={"classes": classes}))
    stems = {id(image): source.stem for source, image in dotted}
    with progress.task("Scoring", len(regions)) as advance:
        for region in regions:
            image, (x, y) = region.image, region.area.bounds[:2]
            if not region.complete or region.mm2 > LARGEST_REGION_MM2:
                why = f"is over {LARGEST_REGION_MM2} mm²" if region.complete else "does not look fully dotted"
                progress.note(f"{image.name}: left out the region at {x:.0f}, {y:.0f}, which {why}.")
                advance(1)
                continue
            spot = Spot.near(detector, image.slide, image.mpp, region.area.buffer(MARGIN_UM / image.mpp).bounds)
            cells = spot.cells()
            # The default method's outlines are its segmentation. The paper's methods are scored before any splitting.
            segments = cells if isinstance(model, Model) else spot.segments()
            xy = cells.centroids()
            own = {name: xy[np.isin(cells.class_index, rows[name])] for name in names}
            others = {c.name: xy[cells.class_index == n] for n, c in enumerate(cells.classes) if n not in spellings}
            outlines = {name: segments.outlines[np.isin(segments.class_index, rows[name])] for name in names}
            seen = was_seen(model, within(region.area, image.labels.all_dots()))
            with replacing(pictures / f"{stems[id(image)]}-{x:.0f}-{y:.0f}.jpg") as path:
                hits_and_misses(image.slide, image.mpp, cells, own, image.labels, region.area).save(path, quality=92)
            yield RegionScore.of(image.name, seen, others | own, outlines, image.labels, region.area, image.mpp)
            advance(1)


def _class_rows(model: AnyModel, name: str) -> list[int]:
    """Return the model's class of this name, or else those of the stain that the panel gives the name to."""
    key, classes = class_key(name), model.info.classes
    stains = [stain.name for stain in model.panel.stains if key in map(class_key, (stain.name, *stain.classes))]
    named = [row for row, entry in enumerate(classes) if class_key(entry.name) == key]
    return named or [row for row, entry in enumerate(classes) if entry.stain in stains]
