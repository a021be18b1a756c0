import json

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from mihc_cli.analysis import results_file
from mihc_cli.analysis.results_file import read_cell_table
from mihc_cli.errors import MihcError
from mihc_cli.objects.cells import CellClass, Cells
from mihc_cli.objects.geojson import read_objects, write_cells

NAMES = ["CD3", "CD3: CD8", 'a "color":[1]}, \\ b', "Célula}}"]
AWKWARD = [
    shapely.box(0, 0, 9, 9).difference(shapely.box(1, 1, 4, 4)),
    shapely.MultiPolygon([shapely.box(0, 0, 2, 2), shapely.box(5, 5, 9, 9)]),
]


def written(path, seed=0, count=30):
    rng = np.random.default_rng(seed)
    outlines = shapely.convex_hull(
        shapely.multipoints(rng.random((count, 1, 2)) * 2e5 + rng.random((count, 9, 2)) * 20)
    )
    outlines[1:3] = AWKWARD[: len(outlines[1:3])]
    measurements = {'CD3 "x"}: Mean': np.where(rng.random(count) < 0.3, np.nan, rng.random(count))}
    classes = tuple(CellClass(name, (1, 2, 3)) for name in NAMES)
    write_cells(path, [Cells(classes, outlines, rng.integers(4, size=count), measurements)])
    return path


def assert_holds(table, objects):
    outlines = [each.geometry for each in objects]
    assert [table.classes[place].name for place in table.class_index] == [each.class_name for each in objects]
    np.testing.assert_allclose(table.xy, shapely.get_coordinates(shapely.centroid(outlines)), atol=1e-6, rtol=0)
    assert shapely.equals(table.outlined(np.arange(len(table))).outlines, outlines).all()
    expected = [each.measurements.get('CD3 "x"}: Mean', np.nan) for each in objects]
    np.testing.assert_allclose(table.measurement('CD3 "x"}: Mean'), expected, rtol=1e-6)


@settings(max_examples=20)
@given(st.integers(0, 999), st.integers(0, 30), st.sampled_from([1, 700, 1 << 20]), st.sampled_from([b"\n", b"\r\n"]))
def test_the_quick_reader_equals_the_general_one(tmp_path_factory, seed, count, block, ending):
    path = written(tmp_path_factory.getbasetemp() / "cells.geojson", seed, count)
    path.write_bytes(path.read_bytes().replace(b"\n", ending))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(results_file, "BLOCK_BYTES", block)
        patch.delattr(results_file, "read_objects")
        assert_holds(read_cell_table(path), read_objects(path))


def test_a_file_saved_again_by_another_program_gives_the_same(tmp_path):
    path = written(tmp_path / "cells.geojson")
    objects = read_objects(path)
    path.write_text(json.dumps(json.loads(path.read_bytes()), indent=2))
    assert_holds(read_cell_table(path), objects)


def test_a_brace_in_a_name_changes_nothing(tmp_path):
    path = written(tmp_path / "cells.geojson")
    path.write_bytes(path.read_bytes().replace(b"lula", b"{lula"))
    assert_holds(read_cell_table(path), read_objects(path))


@pytest.mark.parametrize("lines", [0, 1, 10, 31])
def test_a_file_cut_short_is_not_read_as_fewer_cells(tmp_path, lines):
    path = written(tmp_path / "cells.geojson")
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:lines]))
    with pytest.raises(MihcError, match=r"cells\.geojson"):
        read_cell_table(path)
