"""From simulated layers to a scanned image, with the variation between staining runs and scanners."""

import cv2
import numpy as np

from mihc_cli.stains.optics import hue_angle, optical_density, transmitted

GREY = np.full(3, 1 / 3, np.float32)
WARM = np.array([-1, 0.1, 0.9], np.float32)
BLACK = 10  # degrees from grey
NOMINAL_WHITE = (230, 230, 230)


def varied_hues(densities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return one run's version of the dyes (dyes, 3), then neutral, each summing to one."""
    hues = densities / densities.sum(axis=1, keepdims=True)
    # A colour picked from a cell includes some counterstain, which the simulation adds again.
    removable = (hues[:-1] / hues[-1].clip(0.05)).min(axis=1).clip(max=0.6) * (hue_angle(hues[:-1], GREY) >= BLACK)
    hues[:-1] -= (removable * rng.uniform(0, 0.55, len(removable)))[:, None] * hues[-1]
    hues /= hues.sum(axis=1, keepdims=True)
    vividness = np.append(rng.uniform(0.68, 1.2, len(hues) - 1), rng.uniform(0.4, 1.2))
    varied = GREY + (hues - GREY) * vividness[:, None] + rng.normal(0, 0.028, hues.shape)
    black = hue_angle(hues[:-1], GREY) < BLACK  # black chromogens turn brown where they are thin or old
    varied[:-1][black] = hues[:-1][black] + WARM * rng.triangular(-0.02, 0.04, 0.15) + rng.normal(0, 0.01, 3)
    varied = np.vstack([varied, GREY + WARM * rng.normal(0, 0.035) + rng.normal(0, 0.012, 3)]).clip(0)
    return (varied / varied.sum(axis=1, keepdims=True)).astype(np.float32)


def scan(
    layers: np.ndarray,
    densities: np.ndarray,
    white: tuple[int, int, int],
    rng: np.random.Generator,
    variation: float = 1.0,
) -> np.ndarray:
    """Return the uint8 image of `layers` (height, width, dyes + 1) stained with dyes of these densities.

    `variation` scales how far the stains' hues stray from those: 1 is as far as between labs.
    """
    hues = varied_hues(densities, rng)
    stated = densities[:-1] / densities[:-1].sum(axis=1, keepdims=True)
    hues[:-2] += (1 - variation) * (stated - hues[:-2])
    # Chromogens scatter light, so their hue drifts as they thicken.
    drift = rng.normal(0, 0.025 * variation, hues.shape).astype(np.float32)
    density = layers @ hues + (layers * (layers - 2) / (layers + 2)) @ (drift - drift.mean(axis=1, keepdims=True))
    stray = rng.uniform(0, 0.05)
    light = _through_lens(np.exp(-density.clip(0)) * (1 - stray) + stray, rng)
    return _degraded(light.clip(0) ** rng.uniform(0.9, 1.1) * np.array(white, np.float32), rng)


def _through_lens(light: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Blur and shift each colour a little differently, which fringes dark edges, then sharpen as cameras do."""
    blur, fringing = rng.uniform(0.35, 0.85), rng.uniform(0, 0.25)
    planes = []
    for plane in cv2.split(light):
        offsets = np.arange(-3, 4) - rng.normal(0, fringing, (2, 1))
        kernels = np.exp(-0.5 * (offsets / (blur * rng.lognormal(0, fringing))) ** 2)
        across, down = kernels / kernels.sum(axis=1, keepdims=True)
        planes.append(cv2.sepFilter2D(plane, -1, across, down))
    light = cv2.merge(planes)
    return light + max(0.0, rng.uniform(-0.6, 0.6)) * (light - cv2.GaussianBlur(light, (0, 0), 1.2))


def _degraded(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    noise = rng.standard_normal(image.shape, np.float32) * rng.uniform(0.2, 2)
    image = (image + noise).round().clip(0, 255).astype(np.uint8)
    if rng.random() < 0.25:
        jpeg = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(65, 98))])[1]
        return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))[..., ::-1]
    return image


def rescanned(density: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a real image's densities as another staining run and scanner might have given them."""
    mixing = np.eye(3) + rng.normal(0, 0.03, (3, 3))
    mixing += rng.uniform(-0.2, 0.2) * (np.eye(3) - 1 / 3)
    image = transmitted(density @ (mixing * rng.lognormal(0, 0.17)).astype(np.float32), NOMINAL_WHITE)
    if rng.random() < 0.3:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 0.8))
    return misbalanced(_degraded(image, rng), rng)


def misbalanced(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the optical density of an image scanned at NOMINAL_WHITE, given a slightly wrong white level."""
    return optical_density(image, NOMINAL_WHITE * np.exp(rng.normal(-0.005, 0.015) + rng.normal(0, 0.008, 3)))
