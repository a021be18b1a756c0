"""A map of stains to polygons that follow its pixel edges."""

import numpy as np
import shapely


def trace_segments(segmentation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a polygon for each connected area of one non-zero value, and that value less one."""
    outlines, stains = [np.empty(0, object)], [np.empty(0, int)]
    for value in np.unique(segmentation[segmentation > 0]):
        rows, edges = np.nonzero(np.diff(segmentation == value, axis=1, prepend=False, append=False))
        runs = shapely.box(edges[::2], rows[::2], edges[1::2], rows[::2] + 1)
        parts = shapely.get_parts(shapely.simplify(shapely.disjoint_subset_union_all(runs), 0))
        outlines.append(parts)
        stains.append(np.full(len(parts), int(value) - 1))
    return np.concatenate(outlines), np.concatenate(stains)
