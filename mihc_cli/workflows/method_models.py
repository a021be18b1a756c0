"""Which model `--method` means, and where a project keeps those of the paper's methods."""

from pathlib import Path

from mihc_cli.errors import MihcError
from mihc_cli.methods import Method
from mihc_cli.networks.model import AnyModel, load_any_model
from mihc_cli.networks.paper_models import untrained
from mihc_cli.workflows.models import CURRENT_MODEL, NoModelError, check_panel, choose_model, model_path
from mihc_cli.workflows.panel_store import choose_panel


def method_folder(folder: Path, method: Method) -> Path:
    return folder / "methods" / method


def choose_method_model(
    folder: Path, model: Path | None, panel: str | Path | None, method: Method | None
) -> tuple[AnyModel, Path]:
    """Return the model named, else the one last trained for the method. Some methods need only a panel."""
    if model is None and method in (None, Method.DEFAULT):
        return choose_model(folder, None, panel)
    wanted = choose_panel(folder, panel) if panel else None
    if model is not None:
        path = model_path(model)
        named = load_any_model(path)
        check_panel(named, path, wanted)
        if method not in (None, named.info.method):
            raise MihcError(f"The model {path} is of the method {named.info.method}, not {method}; leave out --method")
        return named, path
    assert method
    if (path := method_folder(folder, method) / CURRENT_MODEL).is_file():
        trained = load_any_model(path)
        if wanted in (None, trained.panel):
            return trained, path
    if method.networks:
        raise NoModelError(f"There is no {method} model for this panel yet: run mihc train --method {method}")
    if wanted := wanted or choose_panel(folder, None):
        return untrained(method, wanted), Path(method)
    raise NoModelError(f"{method} needs the colours of the stains: give --panel")
