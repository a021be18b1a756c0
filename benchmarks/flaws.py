"""What happens to a slide between staining runs, scanners and hands, applied to uint8 images whose glass is `white`."""

import cv2
import numpy as np

from mihc_cli.stains.optics import optical_density, transmitted

INKS = {"green": (40, 150, 95), "blue": (45, 75, 190), "red": (205, 45, 60), "black": (45, 45, 50)}


def restained(rgb: np.ndarray, white: tuple, strength: float) -> np.ndarray:
    return transmitted(optical_density(rgb, white) * strength, white)


def cast(rgb: np.ndarray, gains: tuple) -> np.ndarray:
    return (rgb * np.array(gains)).round().clip(0, 255).astype(np.uint8)


def compressed(rgb: np.ndarray, quality: int) -> np.ndarray:
    jpeg = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return cv2.imdecode(jpeg, cv2.IMREAD_COLOR)[..., ::-1]


def band(shape: tuple, mpp: float, width_um: float, rng: np.random.Generator) -> np.ndarray:
    """Return how far, in µm, each pixel is inside a gently bent band through the middle of the image."""
    y, x = (np.indices(shape[:2], np.float32) - np.reshape(shape[:2], (2, 1, 1)) / 2) * mpp
    angle = rng.uniform(0, np.pi)
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    return (width_um / 2 - np.abs(across + 10 * np.sin(along / 120 + rng.uniform(0, 6)))).astype(np.float32)


def inked(rgb: np.ndarray, white: tuple, depth: np.ndarray, ink: str, rng: np.random.Generator) -> np.ndarray:
    """Draw a streaky, translucent stroke. It lies on the coverslip, so its edge is soft."""
    streaks = cv2.resize(rng.normal(1, 0.12, (12, 12)), rgb.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    amount = (depth / 8 + 0.5).clip(0, 1) * streaks * rng.uniform(0.5, 1.2)
    return transmitted(optical_density(rgb, white) + amount[..., None] * optical_density(INKS[ink], (240,) * 3), white)


def folded(rgb: np.ndarray, white: tuple, depth: np.ndarray) -> np.ndarray:
    """Lay two more thicknesses of the section, a little out of focus, over the band."""
    density = optical_density(rgb, white)
    layers = cv2.GaussianBlur(np.roll(density, (90, 50), (0, 1)) + np.roll(density, (-70, 110), (0, 1)), (0, 0), 1.5)
    return transmitted(density + (depth / 2 + 0.5).clip(0, 1)[..., None] * layers, white)


def blurred(rgb: np.ndarray, depth: np.ndarray, sigma: float) -> np.ndarray:
    return np.where(depth[..., None] > 0, cv2.GaussianBlur(rgb, (0, 0), sigma), rgb)


def sooty(rgb: np.ndarray, white: tuple, mpp: float, places: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Put a clump of black grains, about the size of a macrophage, at each x, y."""
    soot = np.zeros(rgb.shape[:2], np.float32)
    for place in places:
        for grain in rng.normal(place, rng.uniform(1.2, 2.5) / mpp, (rng.integers(8, 30), 2)):
            cv2.circle(soot, grain.astype(int).tolist(), round(rng.uniform(0.4, 1.2) / mpp), (rng.uniform(1, 3),), -1)
    return transmitted(
        optical_density(rgb, white) + cv2.GaussianBlur(soot, (0, 0), 0.3 / mpp)[..., None] * (0.9, 1, 1.1), white
    )
