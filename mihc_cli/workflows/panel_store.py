"""Which panel a command uses, and where a project keeps its own."""

from contextlib import suppress
from pathlib import Path

from mihc_cli.errors import MihcError
from mihc_cli.files import unused_path
from mihc_cli.shipped import shipped_folder
from mihc_cli.stains.panel import Panel, read_panel, write_panel

PANEL_FILE = "panel.toml"


def shipped_panels() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped_folder("models").glob("*.toml"))}


def choose_panel(folder: Path, panel: str | Path | None) -> Panel | None:
    """Return the panel named, else the one in `folder`, else None: a panel is never assumed."""
    if panel is None:
        return read_panel(folder / PANEL_FILE) if (folder / PANEL_FILE).is_file() else None
    shipped = shipped_panels()
    path = shipped.get(str(panel).casefold(), Path(panel))
    if not path.is_file():
        raise MihcError(f"There is no panel {panel}: give a TOML file or one of {', '.join(shipped)}")
    return read_panel(path)


def keep_panel(folder: Path, panel: Panel) -> None:
    """Make this the folder's panel."""
    replace_panel(folder / PANEL_FILE, panel)


def replace_panel(path: Path, panel: Panel) -> Path | None:
    """Write the panel. A file that differs may have been typed by hand, so it is kept; return where."""
    earlier = None
    if path.is_file():
        with suppress(MihcError):
            if read_panel(path) == panel:
                return None
        earlier = path.rename(unused_path(path.with_stem(f"{path.stem}-earlier")))
    write_panel(panel, path)
    return earlier
