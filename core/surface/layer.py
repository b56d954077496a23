"""A panorama with depth as a mesh: one quad per pixel, welded to its neighbours except across depth edges.

Quads span whole pixels, unlike a mesh between pixel centres, so things one pixel wide survive and a layer has no gap
when seen from its own origin.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ..base.jit import prange, threaded_kernel
from ..depth.depth import invert
from ..depth.edges import beside_cut, cuts
from ..sphere.directions import direction
from ..sphere.images import Sampler, dilate

NO_PLANE = -1
CORNERS = ((0, 0), (0, 1), (1, 1), (1, 0))  # row and column offsets, clockwise from top left


@dataclass(frozen=True)
class Layer:
    origin: np.ndarray  # [3]
    image: np.ndarray  # [H, 2H, 3] bytes
    distance: np.ndarray  # [H, 2H] metres; 0 where the layer has nothing
    plane: np.ndarray  # [H, 2H] int8: the large plane that each pixel lies on, or NO_PLANE

    @cached_property
    def sampler(self) -> Sampler:
        """Colour by direction from the origin, never blended across a cut."""
        return Sampler(self.image, dilate(beside_cut(invert(self.distance)), 1))

    def quads(self) -> np.ndarray:
        """[N, 4, 3] corners of the pixels that the layer has, row by row."""
        return quads(self.distance) + self.origin.astype(np.float32)


@lru_cache(maxsize=2)
def corner_rays(height: int) -> np.ndarray:
    """[H + 1, 2H + 1, 3] unit vectors through pixel corners; equal to the bit at the seam and at each pole."""
    longitude = np.pi * (np.arange(2 * height + 1) % (2 * height) / height - 1)
    rays = direction(longitude, np.pi * (0.5 - np.arange(height + 1) / height)[:, None])
    rays[0], rays[-1] = (0, 1, 0), (0, -1, 0)
    return rays


@threaded_kernel
def _weld(inverse: np.ndarray, right: np.ndarray, down: np.ndarray, corners: np.ndarray) -> None:
    height, width = inverse.shape
    for index in prange(height + 1):
        v: Any = np.int64(index)
        top, bottom = max(v - 1, 0), min(v, height - 1)
        for u in range(width):
            # The four pixels round this corner, clockwise, and whether each is joined to the next.
            rows, columns = (top, top, bottom, bottom), (u - 1, u, u, u - 1)
            joined = (not right[top, u - 1], not down[top, u], not right[bottom, u - 1], not down[top, u - 1])
            for own in range(2 if v == 0 else 0, 2 if v == height else 4):
                if inverse[rows[own], columns[own]] == 0:
                    continue
                ahead = behind = 0
                while ahead < 3 and joined[(own + ahead) % 4]:
                    ahead += 1
                while behind < 3 and joined[(own + 3 - behind) % 4]:
                    behind += 1
                total, count = 0.0, 0
                for other in range(4):
                    if (other - own) % 4 <= ahead or (own - other) % 4 <= behind:
                        total += inverse[rows[other], columns[other]]
                        count += 1
                corners[rows[own], columns[own], (own + 2) % 4] = count / total


def corner_distances(distance: np.ndarray) -> np.ndarray:
    """[H, W, 4], in the order of CORNERS: harmonic means of the joined pixels, which keep planes flat."""
    inverse, corners = invert(distance), np.zeros((*distance.shape, 4), np.float32)
    _weld(inverse, *cuts(inverse), corners)
    for pole in (corners[0, :, :2], corners[-1, :, 2:]):
        shared = np.median(pole)
        pole[np.abs(pole - shared) < 0.05 * shared] = shared
    return corners


def quads(distance: np.ndarray) -> np.ndarray:
    """[N, 4, 3] corners, about the origin, of the pixels that have a distance."""
    height, present = len(distance), distance > 0
    rays = [corner_rays(height)[v : v + height, u : u + 2 * height][present] for v, u in CORNERS]
    return np.stack(rays, 1) * corner_distances(distance)[present][..., None]
