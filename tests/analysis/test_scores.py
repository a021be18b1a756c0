import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st

from mihc_cli.analysis.scores import Tally, score
from mihc_cli.objects.labels import Labels
from mihc_cli.objects.path_object import PathObject

REGION = shapely.box(0, 0, 100, 100)
points = st.lists(st.tuples(st.integers(5, 95), st.integers(5, 95)), min_size=1, max_size=15)


def labels(**dots):
    return Labels.of(PathObject(shapely.MultiPoint(xy), class_name=name) for name, xy in dots.items())


def test_matching_is_one_to_one_and_within_a_class():
    found = {"A": np.array([[20.0, 20], [22, 20], [50, 50]]), "B": np.empty((0, 2))}
    assert score(found, labels(A=[(21, 20)], B=[(50, 50)]), REGION, 1) == {"A": Tally(1, 2, 0), "B": Tally(0, 0, 1)}


def test_a_doubtful_point_excuses_one_cell_and_the_edge_excuses_all():
    found = {"A": np.array([[20.0, 20], [22, 20], [1, 50], [150, 50]])}
    assert score(found, labels(**{"Ignore*": [(21, 20)]}), REGION, 1) == {"A": Tally(0, 1, 0)}


@given(points, points)
def test_every_cell_and_dot_is_counted_once(found, dots):
    tally = score({"A": np.array(found, float)}, labels(A=dots), REGION, 1)["A"]
    assert (tally.hits + tally.extra, tally.dots) == (len(found), len(dots))
