"""Whether a few dots teach a model to leave out carbon, which is drawn onto real fields of a panel with a black stain.

python benchmarks/pigment.py MODEL PDAC7_FOLDER [--steps 400]
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import flaws
import numpy as np
import shapely
import tifffile
import typer
from robustness import found_in, labelled_fields, mean_f1

from mihc_cli.analysis.scores import MATCH_UM, match
from mihc_cli.objects.cells import UNSTAINED
from mihc_cli.objects.geojson import read_objects, write_objects
from mihc_cli.objects.path_object import PathObject
from mihc_cli.training.fit import Recipe
from mihc_cli.workflows.train import train

MPP, DOTTED, CLUMPS = 0.274, 5, 40


def with_carbon(field, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the field with clumps outside its dotted regions, and where they are."""
    places = rng.uniform(30, np.subtract(field.rgb.shape[1::-1], 30), (5 * count, 2))
    places = places[~shapely.intersects_xy(shapely.union_all(field.labels.regions).buffer(50), *places.T)][:count]
    return flaws.sooty(field.rgb, field.white, MPP, places, rng), places


def main(model: Path, data: Path, steps: int = 400) -> None:
    rng = np.random.default_rng(0)
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for path, field in zip(sorted(data.glob("train/*.geojson")), labelled_fields(data / "train", MPP), strict=True):
            rgb, places = with_carbon(field, DOTTED, rng)
            tifffile.imwrite(folder / f"{path.stem}.tif", rgb)
            dots = PathObject(shapely.multipoints(places), class_name="Carbon")
            write_objects(folder / path.name, [*read_objects(path), dots])
        taught = train([folder], mpp=MPP, start=model, out=folder / "taught.safetensors", recipe=Recipe(steps)).path
        fields = labelled_fields(data / "test", MPP)
        images, places = zip(*(with_carbon(field, CLUMPS, rng) for field in fields), strict=True)
        for name, path in (("before", model), ("after", taught)):
            found, taken = found_in(path, images, MPP), 0
            for cells, clumps in zip(found, places, strict=True):
                stained = np.concatenate([xy for kind, xy in cells.items() if kind != UNSTAINED])
                taken += len(match(stained, clumps, MATCH_UM / 2 / MPP)[0])
            print(
                f"{name}: {taken} of {sum(map(len, places))} clumps are stained cells; cell F1 {mean_f1(fields, found)}"
            )


if __name__ == "__main__":
    typer.run(main)
