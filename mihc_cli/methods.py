"""The ways to unmix: mihc's own, and those of Abousamra et al."""

from enum import StrEnum


class Method(StrEnum):
    DEFAULT = "default"
    PSEUDO_INVERSE = "pseudo-inverse"
    NEAREST = "nearest"
    LASSO = "lasso"
    INVERSE_TABLE = "inverse-table"
    INVERSE_AE = "inverse-ae"
    COLOR_AE = "color-ae"
    SEMI_UNMIX_AE = "semi-unmix-ae"
    UNET = "unet"
    UNION_ANCHOR_AE = "union-anchor-ae"
    UNION_ANCHOR_SEMI_AE = "union-anchor-semi-ae"

    @property
    def networks(self) -> tuple["Method", ...]:
        """The networks that have to be trained for it. An ensemble's first is its anchor."""
        return _NETWORKS.get(self, ())

    @property
    def needs_dots(self) -> bool:
        return bool(self.networks) and self != Method.INVERSE_AE

    @property
    def uses_hysteresis(self) -> bool:
        return self in (Method.PSEUDO_INVERSE, Method.LASSO, Method.INVERSE_TABLE, Method.INVERSE_AE)


_NETWORKS = {
    **{alone: (alone,) for alone in (Method.INVERSE_AE, Method.COLOR_AE, Method.SEMI_UNMIX_AE, Method.UNET)},
    Method.UNION_ANCHOR_AE: (Method.COLOR_AE, Method.UNET),
    Method.UNION_ANCHOR_SEMI_AE: (Method.SEMI_UNMIX_AE, Method.UNET),
}
