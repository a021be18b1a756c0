"""Which model and panel made an image's results, as far as they and the model files at hand can tell."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from mihc_cli.analysis.cell_table import CellTable, cell_class
from mihc_cli.analysis.cohort import NOT_RECORDED, ModelCard
from mihc_cli.analysis.markers import Markers, measured_dyes
from mihc_cli.errors import MihcError
from mihc_cli.networks.model import AnyModel, ModelClass, load_any_model
from mihc_cli.objects.cells import CellClass
from mihc_cli.objects.labels import class_key
from mihc_cli.stains.panel import MAX_STAINS, Panel
from mihc_cli.workflows.models import CURRENT_MODEL, model_path, shipped_models
from mihc_cli.workflows.panel_store import choose_panel


@dataclass(frozen=True)
class Origin:
    """`file` is the very model, if it was found. Without it, the panel and classes are the likeliest that fit."""

    model: str
    panel: Panel | None = None
    classes: tuple[ModelClass, ...] = ()
    file: AnyModel | None = None

    @property
    def card(self) -> ModelCard:
        info = self.file and self.file.info
        return ModelCard(self.model, self.panel, info.method if info else None, info.provenance if info else {})

    @property
    def cell_classes(self) -> list[CellClass]:
        return [cell_class(each.name, each.color) for each in self.classes]

    def markers(self, cells: CellTable) -> Markers:
        if self.panel is None:
            return {stain: {class_key(stain)} for stain in measured_dyes(cells)[:-1][:MAX_STAINS]}
        own = {class_key(each.name): each.stain for each in self.classes}
        listed = {class_key(name): stain.name for stain in self.panel.stains for name in (stain.name, *stain.classes)}
        carried = listed | own
        return {stain.name: {key for key in carried if carried[key] == stain.name} for stain in self.panel.stains}


class Origins:
    """`model` and `panel` are the user's word for results whose own model is in none of the `mihc` folders."""

    def __init__(self, model: Path | None, panel: Panel | None) -> None:
        self._load = cache(load_any_model)
        self._model = self._load(model_path(model)) if model else None
        self._panel = panel

    def of(self, folders: Sequence[Path], provenance: Mapping[str, str], cells: CellTable) -> Origin:
        fingerprint = provenance.get("model", NOT_RECORDED)
        if fingerprint != NOT_RECORDED and (found := self._with_fingerprint(folders, fingerprint)):
            return Origin(fingerprint, found.panel, found.info.classes, found)
        dyes = measured_dyes(cells)
        for panel, classes in self._likely(folders[0], provenance.get("panel")):
            if not dyes or dyes == [dye.name for dye in panel.dyes]:
                return Origin(fingerprint, panel, classes)
            if self._model or self._panel:
                raise MihcError(f"Its cells were measured for {', '.join(dyes)}, not for the panel {panel.name}.")
        return Origin(fingerprint)

    def _with_fingerprint(self, folders: Sequence[Path], fingerprint: str) -> AnyModel | None:
        if self._model and self._model.fingerprint == fingerprint:
            return self._model
        kept = sorted({path for folder in set(folders) for path in folder.rglob("*.safetensors")})
        numbered = [path for path in kept if path.stem.endswith(f"-{fingerprint}")]
        others = [path for path in kept if path.name == CURRENT_MODEL or path.stem.endswith("-copied-in")]
        for path in (*numbered, *shipped_models().values(), *others):
            if (model := self._readable(path)) and model.fingerprint == fingerprint:
                return model
        return None

    def _readable(self, path: Path) -> AnyModel | None:
        try:
            return self._load(path)
        except MihcError:  # absent, damaged, or a model that finds no cells
            return None

    def _likely(self, folder: Path, panel_name: str | None) -> Iterator[tuple[Panel, tuple[ModelClass, ...]]]:
        if self._model:
            yield self._model.panel, self._model.info.classes
        if self._panel:
            yield self._panel, ()
        if (current := self._readable(folder / CURRENT_MODEL)) and panel_name in (None, current.panel.name):
            yield current.panel, current.info.classes
        if (own := choose_panel(folder, None)) and panel_name in (None, own.name):
            yield own, ()
        if panel_name in shipped_models() and (shipped := choose_panel(folder, panel_name)):
            yield shipped, ()
