"""The choices that shape a report's figures. They are the same for every image."""

import math
from dataclasses import dataclass

from mihc_cli.errors import MihcError

LARGEST_RADIUS_UM = 200
WIDEST_BAND_UM = 10_000
MOST_BANDS = 20


@dataclass(frozen=True)
class Questions:
    """Percentages are of the cells named in `denominator`, or of all, less those named in `exclude`.

    A name is a class, or a stain and a plus sign for its positive cells. `intensity` is the mean concentration from
    which a positive cell scores 2+ and 3+. `bands` are distances in µm from the tumour border, on each side of it.
    """

    denominator: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    intensity: tuple[float, ...] = (0.4, 0.6)
    tumor: str | None = None
    bands: tuple[float, ...] = (50, 100, 250, 500)
    radius: float = 30

    def __post_init__(self) -> None:
        if len(self.intensity) != 2 or not _rises(self.intensity, math.inf):
            raise MihcError("--intensity takes two rising concentrations, for 2+ and 3+, such as 0.4,0.6.")
        if not 0 < len(self.bands) <= MOST_BANDS or not _rises(self.bands, WIDEST_BAND_UM):
            raise MihcError(
                f"--bands takes up to {MOST_BANDS} rising distances under {WIDEST_BAND_UM:,} µm, such as 50,100."
            )
        if not 0 < self.radius <= LARGEST_RADIUS_UM:
            raise MihcError(f"--radius takes a distance above 0 and up to {LARGEST_RADIUS_UM} µm.")

    @property
    def tumor_names(self) -> tuple[str, ...]:
        return (self.tumor,) if self.tumor else ("Tumor", "Tumour")

    @property
    def denominator_name(self) -> str:
        chosen = f"{' or '.join(self.denominator)} cells" if self.denominator else "all cells"
        return f"{chosen} except {' and '.join(self.exclude)}" if self.exclude else chosen


def _rises(values: tuple[float, ...], limit: float) -> bool:
    return all(low < high for low, high in zip((0, *values), (*values, limit), strict=True))
