"""Writing the Groovy scripts that call mihc from QuPath."""

import json
import os
import shutil
import sysconfig
from pathlib import Path
from string import Template

from mihc_cli.errors import MihcError
from mihc_cli.files import replacing
from mihc_cli.shipped import shipped_folder

MENU_SCRIPT = "mihc_menu.groovy"
COMMANDS = {
    "mihc_prefill.groovy": "prefill",
    "mihc_mark_reviewed.groovy": "markReviewed",
    "mihc_train.groovy": "train",
    "mihc_annotate_selection.groovy": "annotateSelection",
    "mihc_annotate_image.groovy": "annotateImage",
    "mihc_annotate_project.groovy": "annotateProject",
    "mihc_import_results.groovy": "importResults",
    "mihc_report.groovy": "report",
}


def install_scripts(folder: Path | None = None) -> Path:
    """Write one script for each command, and return the one that adds the menu.

    They only load the library that is installed with mihc, so updating mihc updates what they do.
    """
    folder = (folder or Path.home() / "QuPath" / "mihc").absolute()
    library = shipped_folder("qupath_scripts").resolve()
    executable = _groovy_string(_executable())
    panels = ", ".join(_groovy_string(path.stem) for path in sorted(shipped_folder("models").glob("*.toml")))
    calls = {
        name: f"loader.loadClass('mihc.Bridge').runScript(this, '{command}', {executable})"
        for name, command in COMMANDS.items()
    }
    calls[MENU_SCRIPT] = f"loader.loadClass('mihc.Menu').install({executable}, [{panels}])"
    launcher = Template((library / "launcher.groovy").read_text())
    for name, call in calls.items():
        with replacing(folder / name) as temporary:
            temporary.write_text(launcher.substitute(library=_groovy_string(library), call=call))
    return folder / MENU_SCRIPT


def _executable() -> Path:
    """QuPath does not see the user's PATH or virtual environment, so it needs the whole path."""
    found = shutil.which("mihc", path=os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]))
    if found is None:
        raise MihcError("The mihc command was not found. Install mihc with pip, and try again.")
    return Path(found).absolute()


def _groovy_string(text: str | Path) -> str:
    """Single quotes leave `$` alone, and JSON's escapes keep the file ASCII whatever encoding QuPath reads it in."""
    return "'" + json.dumps(str(text))[1:-1].replace("'", "\\'") + "'"
