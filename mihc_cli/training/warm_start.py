"""Starting from a model that already knows what cells look like, whatever its panel."""

from collections.abc import Iterable

import numpy as np

from mihc_cli.networks.cell_net import SHAPE_CHANNELS, CellNet
from mihc_cli.networks.model import Model, ModelInfo
from mihc_cli.objects.labels import class_key, is_pigment
from mihc_cli.stains.optics import hue_angle
from mihc_cli.stains.panel import Panel


def _angles(wanted: Panel, known: Panel) -> np.ndarray:
    return hue_angle(wanted.densities()[:-1, None], known.densities()[:-1])


def nearest_model(panel: Panel, models: Iterable[Model]) -> Model:
    def distance(model: Model) -> float:
        angles = _angles(panel, model.panel)
        return angles.min(axis=0).mean() + angles.min(axis=1).mean()

    return min(models, key=distance)


def adapted_network(start: Model, info: ModelInfo) -> CellNet:
    """Copy the network, giving each output the weights of the one with its name, or else its nearest colour."""
    known_stains = [stain.name for stain in start.panel.stains]
    nearest = _angles(info.panel, start.panel).argmin(axis=1)
    stain_rows = {stain.name: int(row) for stain, row in zip(info.panel.stains, nearest, strict=True)}
    by_name = {(class_key(entry.name), entry.stain): row for row, entry in enumerate(start.info.classes)}
    by_stain = {entry.stain: row for row, entry in enumerate(start.info.classes)}
    class_rows = []
    for entry in info.classes:
        stain = known_stains[stain_rows[entry.stain]] if entry.stain else None
        if is_pigment(entry.name) and (class_key(entry.name), None) not in by_name:
            stain = known_stains[start.panel.densities()[:-1].min(axis=1).argmax()]  # the one that it is mistaken for
        class_rows.append(by_name.get((class_key(entry.name), stain), by_stain[stain]))
    shapes = sum(SHAPE_CHANNELS)
    first_dye = shapes + len(start.info.classes)
    dye_rows = [*stain_rows.values(), len(known_stains)]
    call_rows = []
    for row in nearest[: info.called_stains].tolist():
        own_call, own_class = first_dye + len(known_stains) + 1 + row, shapes + by_stain[known_stains[row]]
        call_rows.append(own_call if start.info.called_stains else own_class)
    rows = [*range(shapes), *(shapes + row for row in class_rows), *(first_dye + row for row in dye_rows), *call_rows]
    weights = {
        name: value[rows] if name.startswith("head.") else value for name, value in start.network.state_dict().items()
    }
    if call_rows and not start.info.called_stains:  # a class's logit, made less sure and mostly negative
        weights["head.weight"][-len(call_rows) :] /= 2
        weights["head.bias"][-len(call_rows) :] = -2
    network = info.new_network()
    network.load_state_dict(weights)
    return network
