"""Tables, plots and overlays of a cohort's results, read one image at a time."""

import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from itertools import combinations
from pathlib import Path

import pyarrow as pa

from mihc_cli.analysis import tables
from mihc_cli.analysis.agreement import agreement_table
from mihc_cli.analysis.cohort import Cohort, ImageSummary
from mihc_cli.analysis.image_figures import measure_image
from mihc_cli.analysis.markers import named
from mihc_cli.analysis.page import is_our_page, write_page
from mihc_cli.analysis.pictures import draw_image
from mihc_cli.analysis.questions import Questions
from mihc_cli.analysis.zones import drawn_areas
from mihc_cli.errors import MihcError
from mihc_cli.objects.labels import class_key
from mihc_cli.progress import SILENT, Progress
from mihc_cli.stains.panel import Panel
from mihc_cli.stains.separability import unclear_mixtures
from mihc_cli.workflows.cohort import NothingWithinError
from mihc_cli.workflows.panel_samples import slide_fit
from mihc_cli.workflows.panel_store import choose_panel
from mihc_cli.workflows.report_agreement import agreement_of
from mihc_cli.workflows.report_origins import Origins
from mihc_cli.workflows.report_results import NoResultsError, Results, ResultsReader
from mihc_cli.workflows.sources import SourceImage, open_sources

__all__ = ["Questions", "ReportResult", "report"]

PAGE, ANNDATA = "report.html", "cells.h5ad"
TABLES = ("cells", "regions", "neighbours", "agreement")
FILES = (PAGE, ANNDATA, *(name + suffix for name in TABLES for suffix in (".csv", ".parquet")))
USUAL_QUESTIONS = Questions()


@dataclass(frozen=True)
class ReportResult:
    """There is one cohort for each model, unless they are pooled. `skipped` and `failed` hold a line for each image."""

    page: Path
    cohorts: list[Cohort]
    regions: pa.Table
    skipped: list[str]
    failed: list[str]

    @property
    def images(self) -> list[ImageSummary]:
        return [image for cohort in self.cohorts for image in cohort.images]


def report(
    sources: Sequence[Path] = (),
    *,
    questions: Questions = USUAL_QUESTIONS,
    results: Path | None = None,
    model: Path | None = None,
    panel: str | None = None,
    mpp: float | None = None,
    images: Sequence[str] = (),
    within: Sequence[str] = (),
    pool_models: bool = False,
    anndata: bool = False,
    out: Path | None = None,
    progress: Progress = SILENT,
) -> ReportResult:
    """Write a page and tables into `out`, or `mihc/report`. `results` is a folder that `annotate --out` wrote.

    An image that fails is listed in the result's `failed` and on the page, and the rest go on.
    """
    if anndata and not find_spec("anndata"):
        raise MihcError("--anndata needs AnnData: run pip install anndata")
    found = open_sources(sources, mpp, images)
    origins = Origins(model, choose_panel(found.folder, panel) if panel else None)
    reader = ResultsReader(found.folder, results, origins, within, pool_models)
    if not any(reader.path(image, "cells").is_file() for image in found.images):
        place = f"in {results}" if results else "yet"
        raise MihcError(
            f"These images have no cells {place}. Run mihc annotate, or give its --out folder as --results."
        )
    folder = out or found.folder / "report"
    if not is_our_page(folder / PAGE) and (others := [name for name in FILES if (folder / name).exists()]):
        raise MihcError(f"{folder / others[0]} is not part of a report, and would be lost. Give another --out.")

    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=folder) as temporary:
        staging = Path(temporary)
        gathered = _Gathered(reader, questions, tables.Spool(staging))
        with progress.task("Reporting", len(found.images)) as advance:
            for image in found.images:
                gathered.add(image)
                advance(1)
        gathered.check()
        cohorts = list(gathered.cohorts.values())
        regions = tables.stacked([cohort.regions for cohort in cohorts])
        result = ReportResult(folder / PAGE, cohorts, regions, gathered.skipped, gathered.failed)
        _write_tables(staging, result, gathered.cells, anndata)
        title = (found.images[0].project.folder if found.images[0].project else found.folder.parent).name
        write_page(staging / PAGE, title, cohorts, questions, within, [*result.skipped, *result.failed])
        for name in FILES:
            if (staging / name).exists():
                (staging / name).replace(folder / name)
            else:
                (folder / name).unlink(missing_ok=True)  # an earlier report's, which would disagree with this one
    return result


@dataclass
class _Gathered:
    reader: ResultsReader
    questions: Questions
    cells: tables.Spool
    cohorts: dict[str, Cohort] = field(default_factory=lambda: defaultdict(Cohort))
    skipped: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    understood: set[str] = field(default_factory=set)  # the user's names that meant something in some image

    def add(self, image: SourceImage) -> None:
        try:
            results = self.reader.read(image)
            cohort = self.cohorts["" if self.reader.pool_models else results.origin.model]
            summary, cells = self._summarised(image, results, cohort)
        except (NoResultsError, NothingWithinError) as error:
            self.skipped.append(str(error))
        except (MihcError, OSError) as error:
            self.failed.append(image.problem(error))
        else:
            cohort.images.append(summary)
            self.cells.add(cells)

    def _summarised(self, image: SourceImage, results: Results, cohort: Cohort) -> tuple[ImageSummary, pa.Table]:
        questions, ground, slide, origin = self.questions, results.ground, results.slide, results.origin
        spelled = {class_key(each.name): each for earlier in reversed(cohort.images) for each in earlier.classes}
        cells = results.cells.led_by(spelled.get(class_key(each.name), each) for each in results.cells.classes)
        self._note_names(results)
        figures = measure_image(
            cells, results.markers, ground, results.annotations, questions, _pairs(results), results.segments
        )
        flags = list(results.flags)
        if slide and origin.panel and (problem := slide_fit(slide, ground.mpp, origin.panel).problem):
            flags.append(problem)
        if not len(cells):
            flags.append("no cells were found on it")
        labels = {"image": image.name, "image_id": image.stem, "model": origin.model}
        metadata = image.entry.metadata if image.entry else {}
        summary = ImageSummary(
            id=image.stem,
            name=image.name,
            metadata=metadata,
            model=origin.card,
            mihc_versions=results.mihc_versions,
            classes=cells.classes,
            stains=list(results.markers),
            has_calls=results.has_calls,
            tumor_from=figures.tumor_from,
            regions=tables.labelled(figures.regions, labels, metadata),
            neighbours=tables.labelled(figures.neighbours, labels, metadata),
            comparisons=agreement_of(image.stem, results),
            corrections=results.corrections,
            flags=flags,
            pictures=draw_image(cells, ground, figures.borders, slide),
        )
        if slide:
            cohort.gallery.add(image.stem, cells, slide, ground.mpp)
        return summary, tables.labelled(figures.cells, labels, metadata)

    def _note_names(self, results: Results) -> None:
        areas = drawn_areas(results.annotations)
        drawn = {class_key(name) for each in areas for name in (each.class_name, each.name) if name}
        for option, name in self._names():
            is_drawn = option == "--tumor" and class_key(name) in drawn
            if is_drawn or named(results.cells, results.markers, name) is not None:
                self.understood.add(f"{option} {name}")

    def _names(self) -> list[tuple[str, str]]:
        questions = self.questions
        given = {"--denominator": questions.denominator, "--exclude": questions.exclude, "--tumor": [questions.tumor]}
        return [(option, name) for option, names in given.items() for name in names if name is not None]

    def check(self) -> None:
        """Refuse to write a report of nothing, or one in which a misspelt name would give wrong figures."""
        self.cohorts = {name: cohort for name, cohort in self.cohorts.items() if cohort.images}
        if not self.cohorts:
            first, *others = [*self.failed, *self.skipped]
            raise MihcError(f"None of the {len(others) + 1} images can be reported. {first}" if others else first)
        classes = dict.fromkeys(each.name for cohort in self.cohorts.values() for each in cohort.classes)
        for option, name in self._names():
            if f"{option} {name}" not in self.understood:
                raise MihcError(f"{option} {name} names nothing in these images. The classes are {', '.join(classes)}.")


def _pairs(results: Results) -> list[tuple[str, str]]:
    """Double positives get no columns where they were never called, since a zero would be taken for a finding."""
    if not results.has_calls:
        return []
    return [pair for pair in combinations(results.markers, 2) if pair not in _unclear(results.origin.panel)]


@cache
def _unclear(panel: Panel | None) -> set[tuple[str, str]]:
    return {(each.first, each.second) for each in unclear_mixtures(panel)} if panel else set()


def _write_tables(folder: Path, result: ReportResult, cells: tables.Spool, anndata: bool) -> None:
    tables.write_table(folder / "cells", cells.schema, cells.drain())
    whole = {
        "regions": result.regions,
        "neighbours": tables.stacked([cohort.neighbours for cohort in result.cohorts]),
        "agreement": tables.stacked([agreement_table(cohort.comparisons) for cohort in result.cohorts]),
    }
    for name, table in whole.items():
        tables.write_table(folder / name, table.schema, [table])
    if anndata:
        from mihc_cli.analysis.anndata_file import write_anndata

        notes = {"version": tables.VERSION, "mihc": version("mihc")}
        write_anndata(folder / "cells.parquet", folder / ANNDATA, notes)
