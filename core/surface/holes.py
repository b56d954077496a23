"""The holes of a panoramic view, and the known pixels that border them."""

from dataclasses import dataclass

import numpy as np

from ..base.jit import prange, threaded_kernel

DIRECTIONS = 16


@dataclass(frozen=True)
class Holes:
    mask: np.ndarray  # [H, W]
    pixels: np.ndarray  # [N] flat indices of the mask
    donors: np.ndarray  # [N, DIRECTIONS] flat index of the first known pixel in each direction
    steps: np.ndarray  # [N, DIRECTIONS] pixels to it; infinite if there is none

    @classmethod
    def of(cls, mask: np.ndarray) -> "Holes":
        pixels = np.flatnonzero(mask)
        donors, steps = np.zeros((len(pixels), DIRECTIONS), np.int32), np.empty((len(pixels), DIRECTIONS), np.float32)
        _march(mask, pixels, donors, steps)
        return cls(mask, pixels, donors, steps)


@threaded_kernel
def _march(mask: np.ndarray, pixels: np.ndarray, donors: np.ndarray, steps: np.ndarray) -> None:
    height, width = mask.shape
    angles = np.arange(DIRECTIONS) * (2 * np.pi / DIRECTIONS)
    down, right = np.sin(angles), np.cos(angles)
    for n in prange(len(pixels)):
        v, u = divmod(pixels[n], width)
        stretch = min(1 / np.sin(np.pi * (v + 0.5) / height), 4.0)  # columns are narrow near the poles
        for k in range(DIRECTIONS):
            steps[n, k], step = np.inf, 1
            while step < height:
                y, x = int(np.floor(v + 0.5 + step * down[k])), int(u + 0.5 + step * right[k] * stretch + 4 * width)
                if y < 0 or y >= height:
                    y, x = (-1 - y if y < 0 else 2 * height - 1 - y), x + height
                if not mask[y, x % width]:
                    donors[n, k], steps[n, k] = y * width + x % width, step
                    break
                step += 1 + step // 32
