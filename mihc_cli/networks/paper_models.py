"""Making models of the paper's methods, with its published settings."""

from collections.abc import Sequence

from mihc_cli.methods import Method
from mihc_cli.networks.model import ModelClass, PaperInfo, PaperModel
from mihc_cli.stains.panel import Panel

# The authors' low and high thresholds, by the colour that they chose them for.
PUBLISHED: dict[tuple[int, int, int], tuple[float, float]] = {
    (165, 168, 45): (0.2, 0.5),
    (62, 147, 151): (0.4, 0.6),
    (118, 62, 151): (0.2, 0.5),
    (30, 30, 30): (0.2, 0.6),
    (174, 38, 75): (0.2, 0.45),
    (151, 82, 62): (0.1, 0.5),
}
USUAL, COUNTERSTAIN, BACKGROUND = (0.2, 0.5), (0.1, 0.15), (0.5, 0.7)
SMOOTHING = 0.2


def untrained(method: Method, panel: Panel, classes: Sequence[ModelClass] = (), **network: object) -> PaperModel:
    """Each stain's cells take the first of `classes` that carries it, or else the stain's name."""
    own = [ModelClass(name=stain.name, color=stain.rgb, stain=stain.name) for stain in panel.stains]
    info = PaperInfo(
        panel=panel,
        classes=tuple(next(c for c in (*classes, *own) if c.stain == stain.name) for stain in panel.stains),
        method=method,
        hysteresis=(*(PUBLISHED.get(stain.rgb, USUAL) for stain in panel.stains), COUNTERSTAIN, BACKGROUND),
        background_weights=(1,) * len(panel.stains),
        smoothing=(SMOOTHING,) * len(panel.stains),
        **network,  # type: ignore[arg-type]
    )
    return PaperModel(info, info.new_network())
