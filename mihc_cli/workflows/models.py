"""Which model a command uses, and where a project keeps its own."""

import shutil
from pathlib import Path

from mihc_cli.errors import MihcError
from mihc_cli.files import replacing
from mihc_cli.networks.model import AnyModel, Model, load_model, save_model
from mihc_cli.shipped import shipped_folder
from mihc_cli.stains.panel import Panel
from mihc_cli.workflows.panel_store import choose_panel

CURRENT_MODEL = "model.safetensors"


class NoModelError(MihcError):
    """No model is trained or shipped for the panel."""


def shipped_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped_folder("models").glob("*.safetensors"))}


def model_path(model: Path) -> Path:
    return model if model.is_file() else shipped_models().get(str(model), model)


def check_panel(model: AnyModel, path: Path, wanted: Panel | None) -> None:
    if wanted and model.panel != wanted:
        raise MihcError(f"The model {path} was made for another panel than {wanted.name}; leave out --panel")


def choose_model(folder: Path, model: Path | None, panel: str | Path | None) -> tuple[Model, Path]:
    """Return the model named, else the current one in `folder`, else the one shipped for the panel."""
    wanted = choose_panel(folder, panel) if panel else None
    if model is not None:
        path = model_path(model)
        named = load_model(path)
        check_panel(named, path, wanted)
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


def make_current(folder: Path, model: AnyModel) -> Path:
    """Store the model as the current one. It and every earlier one stay in `models/`, numbered in order."""
    history = folder / "models"
    numbers = [int(path.name[:4]) for path in history.glob("[0-9][0-9][0-9][0-9]-*.safetensors")]
    number = max(numbers, default=0) + 1
    current = folder / CURRENT_MODEL
    if current.is_file() and current.read_bytes() not in map(Path.read_bytes, history.glob("*")):
        history.mkdir(exist_ok=True)
        shutil.copy2(current, history / f"{number:04}-copied-in.safetensors")
        number += 1
    kept = history / f"{number:04}-{model.fingerprint}.safetensors"
    save_model(model, kept)
    with replacing(current) as temporary:
        shutil.copyfile(kept, temporary)
    return current
