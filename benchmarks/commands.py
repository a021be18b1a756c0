"""Time every command through the CLI, the Python API and the Groovy scripts, at a usual size and at ten times it.

    python benchmarks/commands.py [--only WORD] [--scale 1] [--steps 10]

The input is simulated afresh, from a new seed unless one is given. The Groovy scripts and `sync` run where QuPath is
found. It prints Markdown, and exits with 1 if `--help` or a cold annotation of one field is too slow.
"""

import os
import platform
import secrets
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from unittest import mock

import cv2
import tifffile
import typer
from mosaic import FIELD_HEIGHT, FIELD_WIDTH, MPP, write_mosaic
from PIL import Image

from mihc_cli.networks import cell_net
from mihc_cli.qupath import java
from mihc_cli.qupath.project import open_project
from mihc_cli.shipped import shipped_folder
from mihc_cli.stains.panel import read_panel
from mihc_cli.training.fit import Recipe
from mihc_cli.training.simulated_fields import write_field
from mihc_cli.translation import recipe as translation
from mihc_cli.translation.simulated import CHANNELS, simulate_pair
from mihc_cli.workflows.annotate import annotate
from mihc_cli.workflows.demo import demo
from mihc_cli.workflows.doctor import doctor
from mihc_cli.workflows.evaluate import evaluate
from mihc_cli.workflows.install_scripts import install_scripts
from mihc_cli.workflows.panel import check_panel, list_panels, show_panel
from mihc_cli.workflows.panel_pick import pick_panel
from mihc_cli.workflows.prefill import prefill
from mihc_cli.workflows.report import report
from mihc_cli.workflows.sync import sync
from mihc_cli.workflows.train import train
from mihc_cli.workflows.translate import translate
from mihc_cli.workflows.translate_train import train_translation
from mihc_cli.workflows.unmix import unmix

TESTS = Path(__file__).resolve().parents[1] / "tests"  # they hold the stand-in for QuPath's script editor
sys.path.append(str(TESTS))
from qupath.support import in_qupath  # noqa: E402
from slide_files import write_project  # noqa: E402

MOST_HELP_SECONDS, MOST_FIELD_SECONDS = 0.3, 5.0
USUAL_FIELDS, FIELD_SIDE, USUAL_GIGAPIXELS = 3, 512, 0.02
PANEL = "pdac7"
FIELDS, SLIDE, PROJECT, IHC, IF = map(Path, ("fields", "slide.tif", "project.qpproj", "ihc", "if"))
ADD_DOTS = """project.imageList.each { each ->
    def data = each.readImageData()
    def file = new File(project.path.parent.toFile(), "fields/${each.imageName - '.tif'}.geojson")
    if (file.exists())
        data.hierarchy.addObjects(qupath.lib.io.PathIO.readObjects(file))
    each.saveImageData(data)
}; null"""
SELECT = "hierarchy.selectionModel.setSelectedObject(annotate(ROIs.createRectangleROI(0, 0, 200, 200, plane), '{}'))"


@dataclass(frozen=True)
class Job:
    """Each route starts from its own copy of the input, on which `before` has been run untimed."""

    name: str
    command: str | None
    function: Callable[[], object] | None
    groovy: str | None = None
    before: Callable[[], object] = lambda: None
    grows: bool = True  # whether it takes any input
    needs_qupath: bool = False


def script(name: str, *arguments: object) -> str:
    return f"runScript('{name}', {[*map(str, arguments)]})"


def leave_results_waiting() -> None:
    with mock.patch.dict(os.environ, {java.QUPATH_VARIABLE: "none"}):
        annotate([PROJECT], panel=PANEL)


def jobs(steps: int) -> Iterator[Job]:
    panel = f"--panel {PANEL}"
    annotate_fields, annotate_slide = (partial(annotate, [source], panel=PANEL) for source in (FIELDS, SLIDE))
    yield Job("doctor", f"doctor {FIELDS}", partial(doctor, [FIELDS]))
    yield Job("install-scripts", "install-scripts new", partial(install_scripts, Path("new")), grows=False)
    yield Job("demo", "demo", demo, grows=False)
    yield Job("panel list", "panel list", list_panels, grows=False)
    yield Job("panel show", f"panel show {FIELDS} {panel}", partial(show_panel, [FIELDS], panel=PANEL))
    yield Job("panel check", f"panel check {FIELDS} {panel}", partial(check_panel, [FIELDS], panel=PANEL))
    yield Job("panel pick", f"panel pick {FIELDS}", partial(pick_panel, [FIELDS]))
    yield Job(
        f"train, {steps} steps",
        f"train {FIELDS} {panel} --steps {steps}",
        partial(train, [FIELDS], panel=PANEL, recipe=Recipe(steps)),
        script("train", "--panel", PANEL, "--steps", steps),
    )
    yield Job("evaluate", f"evaluate {FIELDS} {panel}", partial(evaluate, [FIELDS], panel=PANEL))
    yield Job(
        "annotate --prefill",
        f"annotate {FIELDS} {panel} --prefill",
        partial(prefill, [FIELDS], panel=PANEL),
        script("prefill", "--panel", PANEL),
    )
    yield Job("annotate, fields", f"annotate {FIELDS} {panel}", annotate_fields)
    yield Job(
        "annotate, project",
        f"annotate {PROJECT} {panel}",
        partial(annotate, [PROJECT], panel=PANEL),
        script("annotate_project", "--panel", PANEL),
    )
    yield Job("annotate, slide", f"annotate {SLIDE} {panel}", annotate_slide)
    yield Job(
        "annotate --objects stains, slide",
        f"annotate {SLIDE} {panel} --objects stains",
        partial(annotate_slide, objects="stains"),
    )
    yield Job("unmix, slide", f"unmix {SLIDE} {panel}", partial(unmix, [SLIDE], panel=PANEL))
    yield Job("report, fields", f"report {FIELDS}", partial(report, [FIELDS]), before=annotate_fields)
    yield Job("report, slide", f"report {SLIDE}", partial(report, [SLIDE]), before=annotate_slide)
    yield Job("sync", "sync", sync, script("import_results"), leave_results_waiting, needs_qupath=True)

    model, (nuclear, marker) = Path("translation.safetensors"), CHANNELS
    learn = partial(train_translation, [IHC], [IF], nuclear=nuclear, marker=marker, out=model)
    yield Job(
        f"translate train, {steps} steps",
        f"translate train --ihc {IHC} --if {IF} --marker {marker} --out {model} --steps {steps}",
        partial(learn, recipe=translation.Recipe(steps=steps)),
    )
    yield Job(
        "translate apply",
        f"translate apply {IF} --model {model}",
        partial(translate, [IF], model=model),
        before=partial(learn, recipe=translation.Recipe(steps=1)),
    )
    for name, setting, options in (
        ("annotate_image", "", ("--panel", PANEL)),
        ("annotate_selection", SELECT.format("Tumor"), ("--panel", PANEL)),
        ("mark_reviewed", SELECT.format("Draft*"), ()),
    ):
        code = f"{setting}\n{script(name, *options)}"
        yield Job(f"menu: {name.replace('_', ' ')}", None, None, code, needs_qupath=True)


def write_input(folder: Path, size: float, seed: int) -> None:
    """Make `size` times the usual input. The slide, and `field.png`, are mosaics of the first fields."""
    panel = read_panel(shipped_folder("models") / f"{PANEL}.toml")
    fields = [folder / FIELDS / f"field-{number}.tif" for number in range(max(2, round(USUAL_FIELDS * size)))]
    for number, path in enumerate(fields):
        # One field in three has dots, which leaves prefill somewhere to draft.
        write_field(path, panel, FIELD_SIDE, seed + number, dotted=number % 3 == 0)
        pair = simulate_pair("nuclear", FIELD_SIDE, seed, number)
        pair.write_ihc(folder / IHC / f"{number}.ome.tif")
        pair.write_fluorescence(folder / IF / f"{number}.ome.tif")
    zoom = cell_net.MPP / MPP
    enlarged = (cv2.resize(tifffile.imread(path), None, fx=zoom, fy=zoom) for path in fields[:USUAL_FIELDS])
    pictures = [cv2.repeat(each, 2, 2)[:FIELD_HEIGHT, :FIELD_WIDTH] for each in enlarged]
    Image.fromarray(pictures[0]).save(folder / "field.png")
    write_mosaic(folder / SLIDE, pictures, USUAL_GIGAPIXELS * size)
    project = open_project(write_project(folder, {path: {} for path in fields}))
    install_scripts(folder / "scripts")
    if java.find_qupath():
        in_qupath(project, ADD_DOTS, save=False)


def run_command(command: str) -> None:
    done = subprocess.run(
        [Path(sys.executable).with_name("mihc"), *shlex.split(command)], capture_output=True, text=True
    )
    if done.returncode and "The check found" not in done.stderr:  # which is a verdict on the simulated colours
        sys.exit(f"mihc {command} failed: {done.stderr}")


def run_function(function: Callable[[], object]) -> None:
    if failed := getattr(function(), "failed", None):
        sys.exit(failed[0])


def run_groovy(code: str) -> None:
    if "Thrown" in (output := in_qupath(open_project(PROJECT), code, save=False)):
        sys.exit(output)


def seconds(run: Callable[[], object], original: Path, before: Callable[[], object] = lambda: None) -> float:
    with tempfile.TemporaryDirectory(dir=original.parent) as copy, chdir(copy):
        shutil.copytree(original, copy, dirs_exist_ok=True)
        before()
        start = time.perf_counter()
        run()
        return time.perf_counter() - start


def print_row(job: Job, inputs: list[Path]) -> None:
    has_qupath = java.find_qupath() is not None
    routes = [
        job.command and partial(run_command, job.command),
        job.function and partial(run_function, job.function),
        has_qupath and job.groovy and partial(run_groovy, job.groovy),
    ]
    if job.needs_qupath and not has_qupath:
        print(f"| {job.name}: not run, as QuPath was not found | | | |")
        return
    sizes = inputs if job.grows else inputs[:1]
    cells = [" → ".join(f"{seconds(run, size, job.before):.1f}" for size in sizes) if run else "" for run in routes]
    print(f"| {job.name} | {' | '.join(cells)} |", flush=True)


def main(only: list[str] | None = None, scale: float = 1.0, steps: int = 10, seed: int | None = None) -> None:
    """ONLY keeps the rows whose name holds the word, and may be repeated. SCALE multiplies both sizes."""
    seed = secrets.randbelow(2**31) if seed is None else seed
    os.environ["PYTHONPATH"] = str(TESTS)  # for the Java process
    chosen = [job for job in jobs(steps) if not only or any(word in job.name for word in only)]
    print(f"{platform.machine()}, {os.cpu_count()} cores, seed {seed}, scale {scale:g}\n")
    with tempfile.TemporaryDirectory() as work:
        sizes = {Path(work, "usual"): scale} | ({Path(work, "tenfold"): 10 * scale} if chosen else {})
        for number, (folder, size) in enumerate(sizes.items()):
            write_input(folder, size, seed + 1000 * number)
        inputs = list(sizes)
        targets = {
            "--help": MOST_HELP_SECONDS,
            f"annotate field.png --panel {PANEL} --mpp {MPP}": MOST_FIELD_SECONDS,
        }
        taken = {each: median(seconds(partial(run_command, each), inputs[0]) for _ in range(3)) for each in targets}
        print("| Seconds, usual → ten times | CLI | Python API | Groovy |\n|---|---|---|---|")
        for job in chosen:
            print_row(job, inputs)
    print()
    for command, limit in targets.items():
        print(f"{'Met' if taken[command] < limit else 'MISSED'}: mihc {command} in {taken[command]:.2f} s of {limit:g}")
    sys.exit(any(taken[command] >= limit for command, limit in targets.items()))


if __name__ == "__main__":
    typer.run(main)
