import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.ndimage import label

from mihc_cli.inference.segments import trace_segments


@given(
    arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=12), elements=st.integers(0, 2), fill=st.nothing())
)
def test_segments_are_valid_and_cover_exactly_the_pixels_that_share_edges(segmentation):
    outlines, stains = trace_segments(segmentation)
    assert shapely.is_valid(outlines).all()
    for stain in (0, 1):
        y, x = np.nonzero(segmentation == stain + 1)
        own = outlines[stains == stain]
        assert len(own) == label(segmentation == stain + 1)[1] and shapely.area(own).sum() == len(x)
        assert not len(x) or shapely.union_all(own).equals(shapely.union_all(shapely.box(x, y, x + 1, y + 1)))
