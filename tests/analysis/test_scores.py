import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from mihc_cli.analysis.evaluation import RegionScore, interval
from mihc_cli.analysis.scores import Tally, match, score, segment_score
from mihc_cli.objects.labels import Labels
from mihc_cli.objects.path_object import PathObject

REGION = shapely.box(0, 0, 100, 100)
points = st.lists(st.tuples(st.integers(5, 95), st.integers(5, 95)), min_size=1, max_size=15, unique=True)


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


@given(points, points)
def test_matching_pairs_as_many_as_the_hungarian_method(found, dots):
    distance = cdist(found, dots)
    best = distance[linear_sum_assignment(np.where(distance <= 20, distance, 1e9))]
    paired = distance[match(np.array(found, float), np.array(dots, float), 20)]
    assert (len(paired), paired.sum()) == (sum(best <= 20), pytest.approx(best[best <= 20].sum()))


def test_a_segment_takes_every_dot_in_it_and_one_with_none_is_extra():
    found = {"A": np.array([shapely.box(10, 10, 40, 40), shapely.box(60, 60, 70, 70)])}
    assert segment_score(found, labels(A=[(15, 15), (30, 30), (90, 90)]), REGION, 1) == {"A": Tally(2, 1, 1)}


def test_confusion_accounts_for_every_dot_and_extra_cell():
    centres = {"A": np.array([[20.0, 20], [80, 80]]), "B": np.array([[40.0, 40]]), "Unstained": np.array([[60.0, 60]])}
    dots = labels(A=[(20, 20), (40, 40)], B=[(60, 60), (10, 90)])
    region = RegionScore.of("a", False, centres, dict.fromkeys("AB", np.empty(0, object)), dots, REGION, 1)
    assert region.confusion == dict.fromkeys([("A", "A"), ("A", "B"), ("B", "Unstained"), ("B", None), (None, "A")], 1)


def test_an_interval_spans_what_the_regions_show_and_needs_three():
    good, bad = {"A": Tally(10, 0, 0)}, {"A": Tally(0, 10, 10)}
    assert interval([good] * 3, "A") == (1, 1)
    assert interval([good, bad] * 20, "A") == pytest.approx((0.35, 0.65), abs=0.03)
    assert interval([good, bad, {"A": Tally()}], "A") is None
