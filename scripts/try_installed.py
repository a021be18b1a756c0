"""Try an installed mihc as a new user would. `check-install` runs this in each environment that it makes."""

import os
import pkgutil
import platform
import subprocess
import sys
import tempfile
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import typer
from qupath.support import in_qupath
from slide_files import write_project

import mihc_cli
from mihc_cli.objects.geojson import read_objects
from mihc_cli.qupath import java
from mihc_cli.qupath.project import open_project
from mihc_cli.shipped import shipped_folder
from mihc_cli.stains.panel import read_panel
from mihc_cli.training.simulated_fields import write_field
from mihc_cli.workflows.demo import demo
from mihc_cli.workflows.models import shipped_models

FIELD = Path("field.tif")
NEED_AN_EXTRA = {"mihc_cli.analysis.anndata_file"}
PRESS_TAB = """
mihc --install-completion >/dev/null; source ~/.bashrc
COMP_WORDS=(mihc ann); COMP_CWORD=1; _mihc_completion mihc; echo "${COMPREPLY[@]}"
COMP_WORDS=(mihc annotate --pref); COMP_CWORD=2; _mihc_completion mihc; echo "${COMPREPLY[@]}"
"""


def mihc(*arguments: object) -> None:
    subprocess.run(["mihc", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def report(what: str, works: object) -> None:
    print(f"  {'ok' if works else 'FAILED'}: {what}", flush=True)
    if not works:
        sys.exit(1)


def try_groovy() -> None:
    mihc("install-scripts", "scripts")
    library = shipped_folder("qupath_scripts")
    report("the Groovy library is installed", (library / "mihc" / "Bridge.groovy").is_file())
    if not java.find_qupath():
        print("  not run: the Groovy scripts, as QuPath is absent or turned off")
        return
    project = open_project(write_project(Path.cwd(), {FIELD.absolute(): {}}))
    code = "println runScript('annotate_image', ['--panel', 'pdac7']); hierarchy.detectionObjects.size()"
    cells = in_qupath(project, code, save=False)
    report(f"Annotate image gives {cells} cells in QuPath {java.call('version')}", cells)


def main(full_demo: bool = False) -> None:
    print(f"  Python {platform.python_version()}, torch {version('torch')}, tifffile {version('tifffile')}")
    report("mihc is the installed one", Path(mihc_cli.__file__).is_relative_to(sys.prefix))
    names = (each.name for each in pkgutil.walk_packages(mihc_cli.__path__, "mihc_cli."))
    modules = [import_module(name) for name in names if name not in NEED_AN_EXTRA]
    report(f"{len(modules)} modules import without the extras", modules)

    if full_demo:
        mihc("demo")
    else:
        demo(steps=2)
    report("the demo" if full_demo else "the demo, cut to two steps", any(Path("mihc-demo").rglob("*.html")))

    write_field(FIELD, read_panel(shipped_folder("models") / "pdac7.toml"), size=256, seed=113, dotted=False)
    for name in ("pdac7", "h-dab"):
        report(f"{name} is shipped", name in shipped_models())
        mihc("annotate", FIELD, "--panel", name, "--out", name)
        cells = read_objects(Path(name, f"{FIELD.stem}.geojson"))
        report(f"{name} finds {len(cells)} cells", cells)
    try_groovy()

    home = {"HOME": str(Path.cwd())}
    completed = subprocess.check_output(["bash", "-c", PRESS_TAB], env=os.environ | home, text=True)
    report("completion in bash", completed.split() == ["annotate", "--prefill"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="mihc é ") as folder:
        os.chdir(folder)
        typer.run(main)
