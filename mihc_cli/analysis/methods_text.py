"""The paragraph that says how a cohort's figures were made, for a paper's methods."""

from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import version

from mihc_cli.analysis.cohort import NOT_RECORDED, Cohort, ModelCard
from mihc_cli.analysis.nests import GAP_UM, SMALLEST_NEST_UM2
from mihc_cli.analysis.questions import Questions
from mihc_cli.analysis.scores import MATCH_UM
from mihc_cli.methods import Method
from mihc_cli.slides.overview import FAINTEST_TISSUE

LIBRARIES = ("numpy", "scipy", "shapely")


def methods(cohort: Cohort, questions: Questions, within: Sequence[str]) -> str:
    return " ".join(
        [*_cells(cohort), *_counts(cohort, questions, within), *_spatial(cohort, questions), *_closing(cohort)]
    )


def listed(words: Iterable[str]) -> str:
    *most, last = words
    return f"{', '.join(most)} and {last}" if most else last


def _cells(cohort: Cohort) -> Iterator[str]:
    versions = sorted({each for image in cohort.images for each in image.mihc_versions})
    program = f"mihc {listed(versions)}" if versions else "mihc"
    count = len(cohort.images)
    yield f"Cells were found and classified in {count:,} brightfield image{'s' * (count > 1)} with {program}."
    if len(cohort.models) > 1:
        yield f"The results of {len(cohort.models)} different models were pooled."
    for model in cohort.models:
        yield from _model(model)
    corrections = [image.corrections for image in cohort.images if image.corrections]
    reclassified, deleted = sum(each.reclassified for each in corrections), sum(each.deleted for each in corrections)
    if reclassified or deleted:
        yield f"Corrections made in QuPath (cells reclassified: {reclassified:,}; deleted: {deleted:,}) were applied."


def _model(model: ModelCard) -> Iterator[str]:
    training = model.training
    if model.name == NOT_RECORDED:
        yield "The results do not record which model made them."
    elif not training:
        yield f"The model's fingerprint is {model.name}."
    else:
        kind = "a U-Net on optical density" if model.method == Method.DEFAULT else f"the method {model.method}"
        dots = sum(training.get("dots", {}).values())
        taught = (
            f"with {dots:,} dots" if dots else "without dots" if training.get("images") else "on simulated tissue alone"
        )
        made = {"mihc": "mihc", "PyTorch": "torch", "steps:": "steps", "seed:": "seed"}
        facts = ", ".join(f"{name} {training[key]}" for name, key in made.items() if key in training)
        yield f"The model ({kind}; fingerprint {model.name}) was trained {taught} ({facts})."
    if panel := model.panel:
        stains = listed(f"{stain.name} (RGB {', '.join(map(str, stain.rgb))})" for stain in panel.stains)
        yield f"The panel, {panel.name}, comprised {stains}, with {panel.counterstain.name} as counterstain."


def _counts(cohort: Cohort, questions: Questions, within: Sequence[str]) -> Iterator[str]:
    area = f"Only areas called {listed(within)} were analysed. " if within else ""
    yield (
        f"{area}A cell was counted in a region if its centroid lay there. Densities are per mm² of analysed tissue, "
        f"taken as the area with an optical density of at least {FAINTEST_TISSUE:g} over the glass, less ignored areas "
        "and artefacts. "
        f"Percentages and H-scores are of {questions.denominator_name}."
    )
    called = sum(image.has_calls for image in cohort.images)
    if called == len(cohort.images):
        yield "Each cell had a positive or negative call for each marker."
    elif called:
        yield f"In {len(cohort.images) - called} of the images, a cell was positive only for the marker of its class."
    else:
        yield "A cell was positive for the marker of its class."
    low, high = questions.intensity
    yield (
        f"Positive cells scored 1+, or 2+ and 3+ from mean concentrations of {low:g} and {high:g} (1 being the panel's "
        "colour), with the same thresholds in every image."
    )


def _spatial(cohort: Cohort, questions: Questions) -> Iterator[str]:
    sources = [image.tumor_from for image in cohort.images if image.tumor_from]
    ways = [
        f"the {source} ({sources.count(source)} of {len(cohort.images)} images)" for source in dict.fromkeys(sources)
    ]
    if ways:
        yield f"The tumour border was taken from {listed(ways)}."
        if any(source.endswith(" cells") for source in sources):
            yield f"Cells up to {GAP_UM} µm apart formed a nest, and nests under {SMALLEST_NEST_UM2} µm² were dropped."
        widths = listed(f"{width:g}" for width in questions.bands)
        yield f"Margin bands ended {widths} µm from the border on each side, and were clipped to the tissue."
    yield (
        "Nearest-neighbour distances were measured between centroids, within each image or TMA core. Neighbourhood "
        f"enrichment compared the pairs of cells within {questions.radius:g} µm with the number expected if the cells' "
        "classes were shuffled."
    )


def _closing(cohort: Cohort) -> Iterator[str]:
    if cohort.comparisons:
        yield f"Uncorrected cells were matched to dots of their class within {MATCH_UM:g} µm."
    libraries = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    yield f"Figures were computed with mihc {version('mihc')} ({libraries})."
