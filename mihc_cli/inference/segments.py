"""A map of stains to polygons that follow its pixel edges."""

import cv2
import numpy as np
import shapely


def trace_mask(mask: np.ndarray) -> np.ndarray:
    """Return a valid polygon for each area of non-zero pixels that share edges."""
    # Contours run through pixels' centres, and those of the doubled mask round to the corners of the mask's own.
    doubled = cv2.resize(mask.astype(np.uint8), None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    contours, family = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return np.empty(0, object)
    numbers, parents = np.arange(len(contours)), family[0, :, 3]
    corners = (np.concatenate(contours)[:, 0] + 1) // 2
    rings = shapely.linearrings(corners, indices=numbers.repeat([len(contour) for contour in contours]))
    _, shells = np.unique(np.where(parents < 0, numbers, parents), return_inverse=True)
    order = np.lexsort((parents >= 0, shells))
    polygons = shapely.polygons(shapely.remove_repeated_points(rings[order]), indices=shells[order])
    is_pinched = ~shapely.is_valid(polygons)  # where two pixels meet only at a corner
    polygons[is_pinched] = shapely.make_valid(polygons[is_pinched], method="structure", keep_collapsed=False)
    return shapely.get_parts(polygons)


def trace_segments(segmentation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a polygon for each connected area of one non-zero value, and that value less one."""
    values = np.unique(segmentation[segmentation > 0]).astype(int)
    traced = [trace_mask(segmentation == value) for value in values]
    return np.concatenate([np.empty(0, object), *traced]), np.repeat(values - 1, np.array(list(map(len, traced)), int))
