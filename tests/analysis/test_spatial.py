from itertools import permutations

import numpy as np
import pytest
import shapely
import shapely.affinity
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from mihc_cli.analysis import neighbours, zones
from mihc_cli.analysis.margin import margin_of
from mihc_cli.analysis.nests import nest_margin
from mihc_cli.slides.overview import Mask

WORLD = shapely.box(-1000, -1000, 2000, 2000)


@given(st.integers(0, 999), st.integers(0, 40), st.integers(1, 4))
def test_neighbours_equal_a_search_of_every_pair(seed, count, classes):
    rng = np.random.default_rng(seed)
    xy, class_index = rng.integers(60, size=(count, 2)).astype(float), rng.integers(classes, size=count)
    apart = cdist(xy, xy) + np.diag(np.full(count, np.inf))
    nearest = np.array([apart[:, class_index == each].min(axis=1, initial=np.inf) for each in range(classes)])
    pairs = np.zeros((classes, classes), int)
    for one, other in class_index[np.argwhere(np.triu(apart <= 15.5))]:
        pairs[min(one, other), max(one, other)] += 1

    found = neighbours.nearest_distances(xy, class_index, classes)
    np.testing.assert_allclose(found, np.where(np.isinf(nearest), np.nan, nearest), rtol=1e-6)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(neighbours, "PAIRS_AT_ONCE", 60)  # strips of a few cells
        assert (np.triu(neighbours.enrichment(xy, class_index, classes, 15.5).observed) == pairs).all()


def test_enrichment_has_the_mean_and_spread_of_every_shuffling():
    xy, classes = np.random.default_rng(1).random((7, 2)) * 40, np.array([0, 0, 0, 0, 1, 1, 2])
    shuffled = [neighbours.enrichment(xy, np.array(each), 3, 20).observed for each in set(permutations(classes))]
    found = neighbours.enrichment(xy, classes, 3, 20)
    spread = np.std(shuffled, axis=0)

    np.testing.assert_allclose(found.expected, np.mean(shuffled, axis=0), atol=1e-12)
    np.testing.assert_allclose(found.z, (found.observed - found.expected) / np.where(spread, spread, np.nan))
    assert np.isfinite(found.z).sum() == 8


@settings(max_examples=15)
@given(st.integers(0, 999))
def test_distances_and_bands_agree_with_plain_geometry(seed):
    rng = np.random.default_rng(seed)
    discs = shapely.buffer(shapely.points(rng.random((4, 2)) * 400), rng.uniform(40, 150, 4))
    tumor = shapely.union_all(discs).difference(discs[0].centroid.buffer(25))
    tissue = shapely.box(0, 0, 500, 400).difference(shapely.box(100, 100, 200, 300))
    xy, margin = rng.random((50, 2)) * 500, margin_of(tumor, WORLD)

    signs = np.where(shapely.contains_xy(tumor, *xy.T), -1, 1)
    np.testing.assert_allclose(margin.distances(xy), signs * tumor.boundary.distance(shapely.points(xy)))
    reached = [tissue.intersection(tumor.buffer(edge, quad_segs=64)).area for edge in (-60, -20, 0, 20, 60)]
    expected = np.diff([0, *reached, tissue.area])
    np.testing.assert_allclose(margin.band_areas([20, 60], tissue), expected, atol=1e-3 * tissue.area)


def test_nests_keep_a_lumen_and_drop_a_lone_cell():
    xy = np.mgrid[-300:301:12, -300:301:12].reshape(2, -1).T.astype(float)
    ring = xy[(np.hypot(*xy.T) <= 300) & (np.hypot(*xy.T) >= 120)]
    seen = shapely.box(-700, -700, 700, 700)
    margin = nest_margin(np.vstack([ring, [(600, 600)]]) * 4, 6, shapely.affinity.scale(seen, 4, 4), 0.25)

    probes = np.array([(0, 0), (0, 210), (400, 0), (600, 600)])
    assert margin.distances(probes * 4) / 4 == pytest.approx([114, -93, 94, 600 * 2**0.5 - 306], abs=8)
    squares = np.array([250**2 - 170**2, 300**2 - 250**2 + 170**2 - 120**2, 350**2 - 300**2 + 120**2 - 70**2])
    areas = margin.band_areas([200], shapely.affinity.scale(seen, 4, 4)) / 16
    assert areas == pytest.approx([*np.pi * squares, seen.area - np.pi * squares.sum()], rel=0.06)
    assert nest_margin(np.array([[5.0, 5.0]]), 6, WORLD, 1) is None


@given(st.integers(0, 999), st.floats(0, 1))
def test_the_tissue_outline_follows_the_masks_pixels(seed, share):
    pixels = np.random.default_rng(seed).random((9, 12)) < share
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zones, "TISSUE_MARGIN", 0)
        outline = zones.tissue_outline(Mask(pixels, 4), shapely.box(0, 0, 48, 36))
    held = shapely.contains_xy(outline, *np.mgrid[2:36:4, 2:48:4][::-1])
    assert outline.is_valid and outline.area == 16 * held.sum()
    assert (held == zones._without_pinches(pixels.copy())).all() and (held >= pixels).all()
    assert (zones.painted(outline, np.array([4, 0]), 1 / 4, (10, 8)) == held[:8, 1:11]).all()
