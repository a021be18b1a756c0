"""The models that are compared, and how each is trained."""

import json
import shutil
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import shapely
from torch import nn

from mihc_cli.analysis.scores import within
from mihc_cli.cli.terminal import TerminalProgress
from mihc_cli.inference.paper_detector import PaperDetector
from mihc_cli.methods import Method
from mihc_cli.networks.model import PaperModel, load_any_model, save_model
from mihc_cli.objects.geojson import read_objects, write_objects
from mihc_cli.objects.labels import REGION
from mihc_cli.objects.path_object import PathObject
from mihc_cli.progress import SILENT
from mihc_cli.training.calibration import calibrated
from mihc_cli.training.paper_fit import PaperRecipe
from mihc_cli.training.paper_objective import Variant
from mihc_cli.workflows.train import train
from mihc_cli.workflows.train_method import train_method
from mihc_cli.workflows.training_set import open_training_set

MPP, PANEL = 0.274, "pdac7"
PAIR_STEPS, SHORT_STEPS = 600, 300


@dataclass(frozen=True)
class Run:
    """`share` is the part of the dotted regions that keep their dots. `steps` is the method's own unless given."""

    method: Method
    share: float = 1
    steps: int | None = None
    variant: dict = field(default_factory=dict)
    extra_images: bool = True


def _table_ii(steps: int, **variant) -> Run:
    return Run(Method.INVERSE_AE, steps=steps, variant=variant, extra_images=False)


def _semi(share: float = 1, **variant) -> Run:
    return Run(Method.SEMI_UNMIX_AE, share, steps=SHORT_STEPS, variant=variant)


ROWS = {
    **{str(method): Run(method) for method in Method},
    **{f"default-{percent}%": Run(Method.DEFAULT, percent / 100) for percent in (0, 10, 50)},
    "with-inverse": _table_ii(PAIR_STEPS),
    "no-inverse": _table_ii(PAIR_STEPS, inverse_weight=0),
}
ABLATIONS = {
    "l1-sparsity": _table_ii(PAIR_STEPS, inverse_weight=0, sparsity=0.01),
    "inversion-as-augmentation": _table_ii(PAIR_STEPS, inverse_weight=0, inverted_copies=True),
    "no-conditioning": _table_ii(PAIR_STEPS, conditioned=False),
    **{f"semi-{percent}%": _semi(percent / 100) for percent in (10, 30, 50, 70, 100)},
    **{f"labelled-inverse-{weight}": _semi(labelled_inverse_weight=weight) for weight in (0.25, 0.5, 0.75, 1)},
    **{f"compactness-{value}": _semi(compactness=value) for value in (0.1, 1, 25, 100)},
    **{f"configuration-{letter}": _semi(configuration=letter) for letter in "BCDE"},
}


def training_sources(data: Path, folder: Path, run: Run) -> list[Path]:
    source = data / "pdac7/train"
    if 0 < run.share < 1:
        source = _with_some_regions(source, folder / "train", run)
    return [source, *([data / "pdac7/unlabelled"] if run.extra_images else [])]


def _with_some_regions(source: Path, folder: Path, run: Run) -> Path:
    labels = {path: read_objects(path) for path in sorted(source.glob("*.geojson"))}
    regions = [each for objects in labels.values() for each in objects if each.class_name == REGION]
    order = np.random.default_rng(0).permutation(len(regions))
    kept = {id(regions[number]) for number in order[: round(run.share * len(regions))]}
    shutil.copytree(source, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    folder.chmod(0o755)
    for path, objects in labels.items():
        own = [each for each in objects if id(each) in kept]
        area = shapely.union_all([each.geometry for each in own])
        dots = [
            (e.class_name, within(area, shapely.get_coordinates(e.geometry))) for e in objects if not e.geometry.area
        ]
        own += [PathObject(shapely.multipoints(xy), class_name=name) for name, xy in dots if len(xy)]
        write_objects(folder / path.name, own)
    return folder


def trained(name: str, run: Run, data: Path, work: Path) -> Path:
    """Return the run's folder. It holds the model, the CPU time taken and, for a network, six models on the way."""
    folder = work / name
    if (folder / "seconds.json").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    sources, out = training_sources(data, folder, run), folder / "model.safetensors"
    members = [] if len(run.method.networks) < 2 else [trained(m, Run(m), data, work) for m in run.method.networks]
    began, seconds = time.process_time(), {}
    options = {"panel": PANEL, "labels": run.share > 0, "mpp": MPP, "out": out, "progress": TerminalProgress()}

    def watch(model, step: int) -> None:
        seconds[step] = time.process_time() - began
        save_model(model, folder / f"{step}.safetensors")

    if members:
        anchor, unet = (load_any_model(member / out.name) for member in members)
        networks = nn.ModuleDict({**anchor.network, **unet.network})
        joined = PaperModel(anchor.info.model_copy(update={"method": run.method}), networks)
        regions = open_training_set(sources, PANEL, True, MPP, None, None, SILENT).regions
        save_model(calibrated(PaperDetector(joined), regions, SILENT), out)
        began -= sum(json.loads((member / "seconds.json").read_text())["all"] for member in members)
    elif run.method == Method.DEFAULT:
        train(sources, **options)
    else:
        train_method(run.method, sources, recipe=PaperRecipe(run.steps, 0, Variant(**run.variant), watch), **options)
    (folder / "seconds.json").write_text(json.dumps({"all": time.process_time() - began, "steps": seconds}))
    return folder
