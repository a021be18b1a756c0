"""Listing, showing and checking panels."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mihc_cli.errors import MihcError
from mihc_cli.files import replacing, unused_path
from mihc_cli.progress import SILENT, Progress
from mihc_cli.slides.reader import NotBrightfieldError
from mihc_cli.slides.slide import Slide
from mihc_cli.stains.colour_fit import ColourFit
from mihc_cli.stains.panel import Panel, read_panel
from mihc_cli.stains.preview import preview, richness
from mihc_cli.stains.separability import AlikePair, UnclearMixture, alike_pairs, unclear_mixtures
from mihc_cli.workflows.panel_samples import sample_tissue, slide_fit, some_slides, sources_if_any
from mihc_cli.workflows.panel_store import choose_panel, shipped_panels
from mihc_cli.workflows.sources import Sources

PREVIEW_FILE = "panel-preview.png"
PREVIEW_UM, PREVIEW_FIELDS = 200, 2  # of each slide, among which the one to show is chosen


@dataclass(frozen=True)
class ShownPanel:
    panel: Panel
    picture: Path | None


@dataclass(frozen=True)
class PanelCheck:
    """`slides` pairs each image's name with its fit. `skipped` and `failed` hold a line for each of the others."""

    panel: Panel
    alike: list[AlikePair]
    unclear: list[UnclearMixture]
    slides: list[tuple[str, ColourFit]]
    skipped: list[str]
    failed: list[str]


def list_panels(sources: Sequence[Path] = (), *, progress: Progress = SILENT) -> dict[str, Panel]:
    """Return the shipped panels and those in the sources' `mihc/`, each under what `--panel` takes for it."""
    own = {str(path): path for path in sorted(sources_if_any(sources, None, ()).folder.glob("[!.]*.toml"))}
    panels = {}
    for name, path in (shipped_panels() | own).items():
        try:
            panels[name] = read_panel(path)
        except MihcError as error:
            progress.note(str(error))
    return panels


def show_panel(
    sources: Sequence[Path] = (),
    *,
    panel: str | Path | None = None,
    mpp: float | None = None,
    images: Sequence[str] = (),
    out: Path | None = None,
    progress: Progress = SILENT,
) -> ShownPanel:
    """Draw the swatches and, if there are images, a field of them unmixed. `out` is numbered if it exists."""
    if out and out.suffix.lower() != ".png":
        raise MihcError(f"--out {out} must end in .png.")
    found = sources_if_any(sources, mpp, images)
    chosen = _required(found, panel)
    picture = unused_path(out) if out else found.folder / PREVIEW_FILE if found.images else None
    if picture:
        write_preview(picture, chosen, list(some_slides(found.images, progress)))
    return ShownPanel(chosen, picture)


def write_preview(path: Path, panel: Panel, slides: Sequence[tuple[Slide, float]]) -> None:
    count = max(PREVIEW_FIELDS, 16 // max(len(slides), 1))
    fields = (
        field
        for slide, mpp in slides
        for field in sample_tissue(
            slide, mpp, most=count, side_um=min(PREVIEW_UM, max(slide.width, slide.height) * mpp)
        )
    )
    with replacing(path) as temporary:
        preview(panel, max(fields, key=lambda field: richness(field, panel), default=None)).save(temporary)


def check_panel(
    sources: Sequence[Path] = (),
    *,
    panel: str | Path | None = None,
    mpp: float | None = None,
    images: Sequence[str] = (),
    progress: Progress = SILENT,
) -> PanelCheck:
    """Say what the panel's colours cannot separate, and how well they explain each image."""
    found = sources_if_any(sources, mpp, images)
    chosen = _required(found, panel)
    check = PanelCheck(chosen, alike_pairs(chosen), unclear_mixtures(chosen), [], [], [])
    with progress.task("Checking", len(found.images)) as advance:
        for image in found.images:
            try:
                check.slides.append((image.name, slide_fit(image.open(), image.mpp, chosen)))
            except MihcError as error:
                (check.skipped if isinstance(error, NotBrightfieldError) else check.failed).append(str(error))
            advance(1)
    return check


def _required(found: Sources, panel: str | Path | None) -> Panel:
    if chosen := choose_panel(found.folder, panel):
        return chosen
    names = ", ".join(shipped_panels())
    raise MihcError(f"There is no panel here yet: run mihc panel pick, or give --panel ({names} or a file).")
