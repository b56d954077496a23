"""A closed shell behind everything: the sky where the panorama hides it, and a last resort for cracks."""

import numpy as np
from scipy.ndimage import gaussian_filter

from ..sphere.images import resize

ROWS = 64


def paint_backdrop(image: np.ndarray, distance: np.ndarray, sky: np.ndarray) -> np.ndarray:
    """[ROWS, 2 ROWS, 3] bytes: the sky carried round the sphere; far from any, a blur of what is farthest."""

    def weighted(weight: np.ndarray) -> np.ndarray:
        return resize(np.dstack([image, np.ones_like(weight)]) * weight[..., None], ROWS)

    def spread(sums: np.ndarray, rows: float, columns: float) -> np.ndarray:
        return gaussian_filter(sums, (rows, columns, 0), mode=("nearest", "wrap", "nearest"))

    solid = spread(weighted(np.minimum(distance, 20) ** 2), 1, 1)
    total, of_sky = 1e-10 * solid / solid[..., 3:], weighted(sky.astype(np.float32))
    # Each wider blur counts only where the narrower ones have nothing. Skies change slowly along a row.
    for weight, rows, columns in ((1, 0.5, 0.5), (1e-2, 0.7, 4), (1e-4, 1, 16), (1e-6, 6, 16)):
        total += weight * spread(of_sky, rows, columns)
    return (total[..., :3] / total[..., 3:]).round().astype(np.uint8)
