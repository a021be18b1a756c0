"""Results that wait in mihc/ because QuPath is absent."""

import shutil

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from qupath.support import cells_at, copy_project, draft_at, mihc, qupath_files, send

from mihc_cli.errors import MihcError
from mihc_cli.objects.geojson import read_objects
from mihc_cli.qupath import store
from mihc_cli.qupath.results import add_drafts, drafted_areas
from mihc_cli.qupath.store import results_path

GRID = np.array([(x, y) for x in range(5, 60, 10) for y in range(5, 60, 10)])
EDGES = st.sampled_from(range(0, 61, 10))
AREAS = st.none() | st.builds(lambda x, y, side: shapely.box(x, y, x + side + 2, y + side + 2), EDGES, EDGES, EDGES)


def test_results_wait_and_qupaths_files_stay_as_they_were(project):
    files, entry = qupath_files(project), project.entries[0]
    assert mihc("sync", project.path).stdout.splitlines()[-1].startswith("Nothing is waiting")

    delivery = send(project, cells_at(GRID[:3], [0, 1, 1]))
    drafts = add_drafts(project, entry, draft_at(280, 20))

    assert (delivery.outcome, delivery.counts) == ("waiting", {"CD3": 1, "Célula: rara": 2})
    assert (drafts.outcome, drafts.counts) == ("waiting", {"B cell": 2})
    assert [each.class_name for each in read_objects(results_path(entry))] == ["CD3", "Célula: rara", "Célula: rara"]
    assert drafted_areas(entry)[0].equals(shapely.box(280, 20, 292, 32))
    assert [store.is_waiting(each) for each in project.entries] == [True, False, False, False, False]
    result = mihc("sync", cwd=project.folder)
    assert result.returncode == 1
    assert result.stderr.startswith("Error: QuPath was not found")
    assert qupath_files(project) == files


@pytest.fixture(scope="module")
def entry(tmp_path_factory):
    return copy_project(tmp_path_factory.mktemp("store")).entries[0]


@given(st.lists(AREAS, min_size=1, max_size=4))
def test_each_place_holds_the_cell_of_the_last_run_that_covered_it(entry, areas):
    results_path(entry).unlink(missing_ok=True)
    expected = {}
    for number, area in enumerate(areas):
        centres = GRID if area is None else GRID[shapely.intersects_xy(area, *GRID.T)]
        cells = cells_at(centres)
        cells.measurements["Confidence"][:] = number
        store.store_cells(entry, [cells[:2], cells[2:]], "cells", area, {})
        expected |= {tuple(centre): number for centre in centres.tolist()}

    stored = read_objects(results_path(entry))
    assert len({each.id for each in stored}) == len(stored) == len(expected)
    places = [(round(each.geometry.centroid.x), round(each.geometry.centroid.y)) for each in stored]
    assert {place: each.measurements["Confidence"] for place, each in zip(places, stored, strict=True)} == expected


@pytest.mark.parametrize(
    ("old", "new", "message"), [(b'"version":1', b'"version":2', "version"), (b"{", b"", "damaged")]
)
def test_results_that_cannot_be_understood_are_refused(project, old, new, message):
    send(project, cells_at(GRID))
    path = results_path(project.entries[0])
    path.write_bytes(path.read_bytes().replace(old, new, 1))
    with pytest.raises(MihcError, match=message):
        store.is_waiting(project.entries[0])


def test_results_copied_from_another_project_are_not_taken_for_this_ones(project, tmp_path):
    send(project, cells_at(GRID))
    other = copy_project(tmp_path / "other", "0.7.0")
    shutil.copytree(project.mihc_folder, other.mihc_folder)
    assert not any(map(store.is_waiting, other.entries))
