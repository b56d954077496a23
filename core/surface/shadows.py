"""Follow rays into what the source camera cannot see.

A ray enters the shadow of an object beside some source pixel, its gate, which shows what lies behind that object. If
the gate is sky, the ray has gone out through a window. If it is a wall, the ray should end at about that wall, even
where nothing has been built there and it would fly on into the sky.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..base.jit import prange, threaded_kernel
from ..sphere.directions import nearest_pixel
from ..sphere.images import dilate

STRIDES = 48, 8  # source pixels that can be leapt when nothing within them is near enough to cast a shadow
OVERSHOOT = 1.3  # still in shadow at this multiple of the gate's distance, a ray has missed something


@dataclass(frozen=True)
class Gates:
    entry: np.ndarray  # [N] distance from the source camera at which the ray went into shadow; 0 if it ends in view
    behind: np.ndarray  # [N] distance of what its gate shows; 0 likewise
    rise: np.ndarray  # [N] sine of the gate's latitude


class Shadows:
    def __init__(self, distance: np.ndarray, sky: float) -> None:
        self.maps, self.sky = np.stack([*(-dilate(-distance, min(s, len(distance))) for s in STRIDES), distance]), sky

    def gates(self, position: np.ndarray, rays: np.ndarray) -> Gates:
        """For [N, 3] unit rays: the shadow in which each is lost, if any."""
        found = np.zeros((len(rays), 3), np.float32)
        _follow(self.maps, self.sky, position.astype(float), rays, found)
        return Gates(*found.T)


@threaded_kernel
def _follow(maps: np.ndarray, sky: float, position: np.ndarray, rays: np.ndarray, found: np.ndarray) -> None:
    height = maps.shape[1]
    pixel = math.pi / height
    for n in prange(len(rays)):
        x, y, z = rays[n, 0], rays[n, 1], rays[n, 2]
        along = x * position[0] + y * position[1] + z * position[2]
        px, py, pz = position[0] - along * x, position[1] - along * y, position[2] - along * z
        # The ray passes the source camera at `miss` metres; seen from there, its points are `angle` off its direction.
        miss = math.sqrt(px * px + py * py + pz * pz)
        angle, entry, behind, rise = math.atan2(miss, along), 0.0, 0.0, 0.0
        while miss > 1e-4 and math.sin(min(angle, 1.0)) * 0.9 * sky > miss:
            ahead, radius = miss / math.tan(angle), miss / math.sin(angle)
            row, column = nearest_pixel(px + ahead * x, py + ahead * y, pz + ahead * z, height)
            stride = 2
            if radius < maps[2, row, column]:
                entry, behind, rise = 0.0, maps[2, row, column], (py + ahead * y) / radius
                for level in (1, 0):
                    after = angle - STRIDES[level] * pixel
                    if after > 0 and max(radius, miss / math.sin(after)) < maps[level, row, column]:
                        stride = STRIDES[level]
            elif behind > 0:
                entry = entry if entry > 0 else radius
                if radius > OVERSHOOT * behind:
                    break
            angle -= stride * pixel
        if entry > 0:
            found[n, 0], found[n, 1], found[n, 2] = entry, behind, rise
