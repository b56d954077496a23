"""Procedural textures. Each tiles, except the painting."""

from enum import IntEnum

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter

SIZE = 512


class Texture(IntEnum):
    PLAIN, PLANKS, GRAIN, FABRIC, RUG, BRICK, PAINTING = range(7)


def paint_textures(rng: np.random.Generator) -> np.ndarray:
    """[len(Texture), SIZE, SIZE, 3] factors on a part's colour."""
    v, u = np.mgrid[:SIZE, :SIZE] / SIZE

    def noise(rows: float, columns: float) -> np.ndarray:
        field = gaussian_filter(rng.normal(size=(SIZE, SIZE)), (rows, columns), mode="wrap")
        return field / field.std()

    def courses(rows: int, columns: int, offsets: np.ndarray, joint: float) -> tuple[np.ndarray, np.ndarray]:
        """Staggered blocks: a random shade for each, and the joints between them."""
        row, down = np.divmod(v * rows, 1)
        column, along = np.divmod(u * columns + offsets[row.astype(int)], 1)
        shades = rng.uniform(-1, 1, (rows, columns))[row.astype(int), column.astype(int) % columns]
        return shades, (down < joint * rows) | (along < joint * columns)

    boards, gaps = courses(14, 2, rng.random(14), 0.003)
    bricks, mortar = courses(24, 8, np.arange(24) / 2, 0.005)
    diamonds = np.abs(u * 4 % 1 - 0.5) + np.abs(v * 4 % 1 - 0.5)
    weave = 0.03 * noise(1, 1)
    greys = [
        1 + 0.008 * noise(12, 12),
        np.where(gaps, 0.6, 1 + 0.16 * boards + 0.06 * noise(1, 20)),
        1 + 0.08 * noise(1.5, 30),
        1 + weave + 0.02 * noise(10, 10),
        np.where(diamonds * 5 % 1 < 0.3, 1.55, 0.9) + weave,
        np.where(mortar, 1.3, 0.95 + 0.15 * bricks + 0.04 * noise(2, 2)),
    ]
    painting = np.empty((SIZE, SIZE, 3), np.float32)
    painting[:] = np.array([0.45, 0.65, 0.85]) + v[..., None] * np.array([0.9, 0.3, -0.4])
    cv2.circle(painting, (int(rng.uniform(0.2, 0.8) * SIZE), SIZE // 4), SIZE // 10, (1, 0.9, 0.6), -1)
    for ridge in (0.45, 0.6, 0.78):
        painting[v > ridge + 0.05 * noise(SIZE / 16, SIZE / 16)[0]] = rng.uniform(0.6, 1.4, 3) * (0.95 - ridge)
    return np.stack([*(np.dstack([grey] * 3) for grey in greys), painting]).astype(np.float32)
