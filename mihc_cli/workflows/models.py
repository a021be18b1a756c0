"""Which panel and model a command uses, and where a project keeps its own."""

import shutil
from pathlib import Path

from mihc_cli.errors import MihcError
from mihc_cli.files import unused_path
from mihc_cli.networks.model import Model, load_model, save_model
from mihc_cli.shipped import shipped_folder
from mihc_cli.stains.panel import Panel, read_panel, write_panel

PANEL_FILE = "panel.toml"
CURRENT_MODEL = "model.safetensors"


class NoModelError(MihcError):
    """No model is trained or shipped for the panel."""


def shipped_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped_folder("models").glob("*.safetensors"))}


def model_path(model: Path) -> Path:
    return model if model.is_file() else shipped_models().get(str(model), model)


def keep_panel(folder: Path, panel: Panel) -> None:
    """Make this the folder's panel. One that differs may have been typed by hand, so it is kept beside it."""
    path = folder / PANEL_FILE
    if path.is_file():
        if read_panel(path) == panel:
            return
        path.rename(unused_path(path.with_stem("panel-earlier")))
    write_panel(panel, path)


def choose_panel(folder: Path, panel: str | Path | None) -> Panel | None:
    """Return the panel named, else the one in `folder`, else None: a panel is never assumed."""
    if panel is None:
        return read_panel(folder / PANEL_FILE) if (folder / PANEL_FILE).is_file() else None
    shipped = {path.stem: path for path in sorted(shipped_folder("models").glob("*.toml"))}
    path = shipped.get(str(panel).casefold(), Path(panel))
    if not path.is_file():
        raise MihcError(f"There is no panel {panel}: give a TOML file or one of {', '.join(shipped)}")
    return read_panel(path)


def choose_model(folder: Path, model: Path | None, panel: str | Path | None) -> tuple[Model, Path]:
    """Return the model named, else the current one in `folder`, else the one shipped for the panel."""
    wanted = choose_panel(folder, panel) if panel else None
    if model is not None:
        path = model_path(model)
        named = load_model(path)
        if wanted and named.panel != wanted:
            raise MihcError(f"The model {path} was made for another panel than {panel}; leave out --panel")
        return named, path
    if (current := folder / CURRENT_MODEL).is_file():
        trained = load_model(current)
        if wanted in (None, trained.panel):
            return trained, current
    wanted = wanted or choose_panel(folder, None)
    if wanted is None:
        raise NoModelError(f"There is no model yet: run mihc train, or give --panel ({', '.join(shipped_models())})")
    for path in shipped_models().values():
        if (shipped := load_model(path)).panel == wanted:
            return shipped, path
    raise NoModelError(f"There is no model for the panel {wanted.name} yet: run mihc train with it")


def make_current(folder: Path, model: Model) -> Path:
    """Store the model as the current one. It and every earlier one stay in `models/`, numbered in order."""
    history = folder / "models"
    numbers = [int(path.name[:4]) for path in history.glob("[0-9][0-9][0-9][0-9]-*.safetensors")]
    number = max(numbers, default=0) + 1
    current = folder / CURRENT_MODEL
    if current.is_file() and current.read_bytes() not in map(Path.read_bytes, history.glob("*")):
        history.mkdir(exist_ok=True)
        shutil.copy2(current, history / f"{number:04}-copied-in.safetensors")
        number += 1
    save_model(model, history / f"{number:04}-{model.fingerprint}.safetensors")
    save_model(model, current)
    return current
