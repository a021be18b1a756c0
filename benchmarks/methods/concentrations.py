"""Concentration maps against Vahadane deconvolution of single-stain images, and against simulated truth."""

from functools import cache
from pathlib import Path

import numpy as np
from skimage.metrics import structural_similarity

from mihc_cli.inference.unmixer import Unmixer
from mihc_cli.stains.optics import hue_angle, optical_density
from mihc_cli.stains.panel import Panel
from mihc_cli.training.scanner import scan
from mihc_cli.training.simulator import simulate_tissue
from mihc_cli.workflows.sources import open_sources

H_DAB_MPP = 0.55  # the files state none; this is the models' own, so nothing is resampled
BROWN = ("Tumor", "DAB")
RUIFROK = np.array([[0.27, 0.57, 0.78], [0.65, 0.70, 0.29]])  # DAB and hematoxylin, to start the factorisation from
SIMULATED_SEEDS, SIMULATED_SIDE = (9001, 9002, 9003), 256


def _sparse_amounts(pixels: np.ndarray, stains: np.ndarray, weight: float) -> np.ndarray:
    """Solve the non-negative lasso for two unit stains exactly. scikit-learn's loops over pixels, for minutes."""
    alone = pixels @ stains.T - weight
    both = alone @ np.linalg.inv(stains @ stains.T)
    stronger = alone.clip(0) * (alone == alone.max(axis=1, keepdims=True))
    return np.where((both > 0).all(axis=1, keepdims=True), both, stronger)


def vahadane(density: np.ndarray) -> np.ndarray:
    """Return the DAB map, as the length of its density, by sparse non-negative factorisation with λ = 0.1."""
    pixels = density.reshape(-1, 3).clip(0)
    stained, rng, stains = pixels[pixels.sum(axis=1) > 0.6], np.random.default_rng(0), RUIFROK
    # Where DAB is rare, an even sample makes the factorisation split the hematoxylin in two instead.
    is_brown = hue_angle(stained, RUIFROK[0]) < hue_angle(stained, RUIFROK[1])
    tissue = np.concatenate([rng.choice(stained[half], 10000) for half in (is_brown, ~is_brown)])
    for _ in range(100):
        stains = np.linalg.lstsq(_sparse_amounts(tissue, stains, 0.1), tissue, rcond=None)[0].clip(1e-6)
        stains /= np.linalg.norm(stains, axis=1, keepdims=True)
    return _sparse_amounts(pixels, stains, 0.01)[:, hue_angle(stains, RUIFROK[0]).argmin()].reshape(density.shape[:2])


@cache
def single_stain_images(folder: Path) -> list[tuple[np.ndarray, tuple, np.ndarray]]:
    found = []
    for image in open_sources([folder], H_DAB_MPP).images:
        slide = image.open()
        rgb = slide.read(0, 0, slide.width // 8 * 8, slide.height // 8 * 8, 1)
        found.append((rgb, slide.white, vahadane(optical_density(rgb, slide.white))))
    return found


def ssim(found: np.ndarray, truth: np.ndarray, dye: np.ndarray) -> float:
    """Compare two concentration maps as colour pictures of the dye alone, the scale of the authors' SSIM script."""
    pictures = (np.exp(-amounts[..., None].clip(0) * dye).astype(np.float32) for amounts in (found, truth))
    return float(structural_similarity(*pictures, data_range=1, channel_axis=-1))


def _maps(detector: Unmixer | None, panel: Panel, rgb: np.ndarray, white) -> np.ndarray:
    if detector is None:
        return np.zeros((len(panel.dyes), *rgb.shape[:2]))
    return detector.concentrations(detector.maps(rgb[None], white)[0]).float().cpu().numpy()


def map_scores(detector: Unmixer | None, panel: Panel, folder: Path) -> dict:
    """With no detector, score maps that are zero everywhere, which shows how lenient SSIM is."""
    densities = panel.densities()
    brown = next(n for n, stain in enumerate(panel.stains) if stain.name in BROWN)
    real = [
        ssim(_maps(detector, panel, rgb, white)[brown], dab / np.linalg.norm(densities[brown]), densities[brown])
        for rgb, white, dab in single_stain_images(folder)
    ]
    found, truth = [], []
    for seed in SIMULATED_SEEDS:
        rng = np.random.default_rng(seed)
        layers = simulate_tissue(panel, SIMULATED_SIDE, rng).layers
        found.append(_maps(detector, panel, scan(layers, densities, panel.background, rng), panel.background)[:-1])
        truth.append(np.moveaxis(layers[..., :-2] / densities[:-1].sum(axis=1), -1, 0))
    found, truth = np.hstack(found), np.hstack(truth)
    return {
        "ssim_by_image": real,
        "ssim": np.mean(real),
        "simulated_ssim": np.mean(list(map(ssim, found, truth, densities))),
        "simulated_r": np.corrcoef(found.ravel(), truth.ravel())[0, 1] if found.any() else 0,
    }
