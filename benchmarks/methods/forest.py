"""What a QuPath user does today: a random-forest pixel classifier on smoothed colours, trained from the same dots."""

import cv2
import numpy as np
from sklearn.ensemble import RandomForestClassifier

from mihc_cli.inference.paper_detector import PaperDetector, PaperMaps
from mihc_cli.methods import Method
from mihc_cli.networks.paper_models import untrained
from mihc_cli.stains.unmixing import absorbance, on_background
from mihc_cli.training.paper_crops import UNKNOWN, PaperCrops
from mihc_cli.training.patches import dotted_patches
from mihc_cli.training.regions import area_of
from mihc_cli.workflows.training_set import TrainingSet

SIGMAS = (0.5, 1, 2, 4)  # pixels
PIXELS_PER_STAIN, BACKGROUND_PIXELS = 6000, 40000


def features(rgb: np.ndarray) -> np.ndarray:
    """Return each density and the differences between them, at each blur."""
    density = absorbance(rgb)
    planes = np.dstack([density, density - np.roll(density, 1, axis=-1)])
    return np.dstack([cv2.GaussianBlur(planes, (0, 0), sigma) for sigma in SIGMAS])


class Forest(PaperDetector):
    """Its likelihoods become segments and cells as the U-Net's do."""

    def __init__(self, data: TrainingSet) -> None:
        panel, classes = data.info.panel, data.info.classes
        self.model = untrained(Method.NEAREST, panel, classes)
        names, stains = [entry.name for entry in classes], [*(stain.name for stain in panel.stains), None]
        patches = [p for i in data.images for p in dotted_patches(i, names, area_of(data.regions, i), area_of((), i))]
        sources = PaperCrops(panel, patches, (), np.array([stains.index(c.stain) for c in classes]), 10).labelled
        rows = np.concatenate([features(each.rgb)[each.labels != UNKNOWN] for each in sources])
        labels = np.concatenate([each.labels[each.labels != UNKNOWN] for each in sources])
        rng, most = np.random.default_rng(0), [PIXELS_PER_STAIN] * len(stains) + [BACKGROUND_PIXELS]
        used = np.concatenate([rng.permutation(np.flatnonzero(labels == n))[:count] for n, count in enumerate(most)])
        self.forest = RandomForestClassifier(50, min_samples_leaf=10, random_state=0).fit(rows[used], labels[used])

    def maps(self, tiles: np.ndarray, white) -> list[PaperMaps]:
        found = []
        for tile in on_background(tiles, white, self.model.panel):
            chances = np.zeros((len(self.model.info.hysteresis), *tile.shape[:2]), np.float32)
            rows = features(tile).reshape(chances[0].size, -1)
            chances[self.forest.classes_] = self.forest.predict_proba(rows).T.reshape(-1, *tile.shape[:2])
            found.append(PaperMaps([chances]))
        return found
