"""The dark and bright levels of a signal that covers an unknown share of the pixels."""

from typing import NamedTuple

import numpy as np
from skimage.filters import threshold_otsu

DARK_SHARE, BRIGHT_SHARE, HOT_SHARE = 0.1, 0.01, 0.0005


class Range(NamedTuple):
    low: float
    high: float

    @property
    def span(self) -> float:
        return self.high - self.low

    def rescaled(self, values: np.ndarray) -> np.ndarray:
        """Map the range to 0–1, clipping the rest."""
        return ((values.astype(np.float32) - self.low) / self.span).clip(0, 1)


def signal_range(values: np.ndarray) -> Range:
    """The bright level is taken from the foreground alone, so empty glass round the tissue does not lower it."""
    low, hot = np.quantile(values, [DARK_SHARE, 1 - HOT_SHARE]).tolist()
    values = values.clip(low, hot)
    # The root keeps a little bright debris from passing for the whole foreground.
    roots = np.sqrt(values - values.min())
    return Range(low, float(np.quantile(values[roots >= threshold_otsu(roots)], 1 - BRIGHT_SHARE)))
