"""One piece of simulated tissue as both H-DAB IHC and fluorescence, so that a translation can be scored."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import tifffile

from mihc_cli.shipped import shipped_folder
from mihc_cli.stains.panel import Pattern, read_panel
from mihc_cli.training.canvas import COUNTERSTAIN, Tissue
from mihc_cli.training.scanner import scan
from mihc_cli.training.simulator import simulate_tissue
from mihc_cli.translation.recipe import MPP

CHANNELS = ("DAPI", "Marker")
CELL_UM = {"membrane": 15, "nuclear": 9}
WIDER_THAN_A_NUCLEUS = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (25, 25))
PHOTONS, CAMERA_OFFSET = 2000, 100


@dataclass(frozen=True)
class Pair:
    """`signal` is the true nuclear and marker signal (2, size, size), about 0 to 1, and `counts` the camera's."""

    tissue: Tissue
    ihc: np.ndarray
    signal: np.ndarray
    counts: np.ndarray

    def write_ihc(self, path: Path) -> Path:
        return _write(path, self.ihc, "rgb", {})

    def write_fluorescence(self, path: Path) -> Path:
        return _write(path, self.counts, "minisblack", {"axes": "CYX", "Channel": {"Name": list(CHANNELS)}})


def _write(path: Path, pixels: np.ndarray, photometric: str, metadata: dict[str, object]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    sizes = {"PhysicalSizeX": MPP, "PhysicalSizeY": MPP}
    tifffile.imwrite(path, pixels, photometric=photometric, ome=True, metadata=metadata | sizes)
    return path


def simulate_pair(pattern: Pattern, size: int, lab: int, field: int) -> Pair:
    """`pattern` is membrane or nuclear. The fields of one `lab` share their dyes and their scanner."""
    rng = np.random.default_rng([lab, field, 4])
    panel = read_panel(shipped_folder("models") / "h-dab.toml")
    stain = panel.stains[0].model_copy(update={"pattern": pattern, "cell_diameter_um": CELL_UM[pattern]})
    panel = panel.model_copy(update={"stains": (stain,)})
    tissue = simulate_tissue(panel, size, rng)
    unstained = tissue.layers[..., COUNTERSTAIN:].sum(axis=2)
    dab = tissue.layers[..., 0]
    marker = cv2.GaussianBlur(dab / (dab + 5) * 1.6, (0, 0), 0.9)
    signal = np.stack([cv2.GaussianBlur(_dna(tissue, unstained, pattern), (0, 0), 0.7), marker])
    autofluorescence = np.array([0.03, 0.05])[:, None, None] * unstained
    counts = rng.poisson((signal + autofluorescence) * PHOTONS) + rng.normal(CAMERA_OFFSET, 8, signal.shape)
    ihc = scan(tissue.layers, panel.densities(), panel.background, np.random.default_rng(lab))
    return Pair(tissue, ihc, signal, counts.astype(np.uint16))


def _dna(tissue: Tissue, unstained: np.ndarray, pattern: Pattern) -> np.ndarray:
    """Nuclei are what stands out of the counterstain. DAPI spares the stroma, and DAB does not displace it."""
    raised = cv2.morphologyEx(cv2.GaussianBlur(unstained, (0, 0), 0.6), cv2.MORPH_TOPHAT, WIDER_THAN_A_NUCLEUS)
    dna = (raised / np.quantile(raised, 0.99) - 0.2).clip(0)
    if pattern == "nuclear":
        is_positive = np.append(False, tissue.stain_index == 0)[tissue.cell_map]
        dna = np.where(is_positive, 0.35 + 0.4 * dna, dna)
    return dna.astype(np.float32)
