import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st

from mihc_cli.slides.overview import Mask
from mihc_cli.slides.reader import Box
from mihc_cli.slides.tiles import MARGIN, STEP, Area


@given(
    size=st.tuples(st.integers(1, 900), st.integers(1, 900)),
    downsample=st.sampled_from([0.7, 1.0, 1.58, 2.0]),
    side=st.sampled_from([64, 192, 1024]),
    seed=st.integers(0, 1000),
)
def test_tiles_cover_the_area_and_its_margin_exactly_once(size, downsample, side, seed):
    rng = np.random.default_rng(seed)
    full = np.multiply(size, downsample)
    tissue = Mask(rng.random(np.maximum(full[::-1] // 40, 1).astype(int)) < rng.choice([0.01, 0.1, 1]), 40)
    area = Area(tissue, shapely.Point(rng.random(2) * full).buffer(rng.uniform(20, 900)) & shapely.box(0, 0, *full))
    extent = Box(0, 0, *size)
    covered = np.zeros(size[::-1], int)
    for tile in area.tiles(extent, downsample, side):
        assert tile.x0 % STEP == tile.y0 % STEP == 0 and max(tile.width, tile.height) <= side
        covered[tile.slices(extent)] += 1
    points = rng.random((3000, 2)) * full
    held = points[area.holds(points)] / downsample
    x, y = np.clip(held + rng.uniform(-MARGIN, MARGIN, held.shape), 0, np.subtract(size, 1)).astype(int).T
    assert covered.max() <= 1
    assert covered[y, x].all()


def test_glass_costs_no_tiles_and_a_small_area_a_small_one():
    pixels = np.zeros((100, 100), bool)
    pixels[:50] = True
    area = Area(Mask(pixels, 40), shapely.MultiPoint([(300, 300), (3000, 3000)]).buffer(10))
    assert area.tiles(Box(0, 0, 4000, 4000), 1.0, 1024) == [Box(256, 256, 384, 384)]
