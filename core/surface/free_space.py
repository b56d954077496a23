"""Space that is known to be empty, because some view saw through it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from ..base.jit import prange, threaded_kernel
from ..sphere.directions import nearest_pixel, panorama_rays
from ..sphere.images import erode

SLACK = 0.96  # a point contradicts a view only if it is nearer than this share of what the view saw


@threaded_kernel
def _mark_seen_through(points: np.ndarray, origin: np.ndarray, distance: np.ndarray, empty: np.ndarray) -> None:
    for n in prange(len(points)):
        if not empty[n]:
            x, y, z = points[n, 0] - origin[0], points[n, 1] - origin[1], points[n, 2] - origin[2]
            row, column = nearest_pixel(x, y, z, len(distance))
            empty[n] = x * x + y * y + z * z < (SLACK * distance[row, column]) ** 2


@dataclass(frozen=True)
class FreeSpace:
    views: tuple[tuple[np.ndarray, np.ndarray], ...]  # origin [3] and distance [H, 2H] of each, the source first

    def including(self, origin: np.ndarray, distance: np.ndarray) -> "FreeSpace":
        # An invented view is coarse, so beside an edge it vouches only for the nearer side.
        return FreeSpace((*self.views, (origin.astype(np.float32), erode(distance, 1))))

    def contains(self, points: np.ndarray, views: int | None = None) -> np.ndarray:
        """[..., 3] to [...]: whether any view, or any of the first `views`, saw through each point."""
        flat = np.ascontiguousarray(points, np.float32).reshape(-1, 3)
        empty = np.zeros(len(flat), bool)
        for origin, distance in self.views[:views]:
            _mark_seen_through(flat, origin, distance, empty)
        return empty.reshape(points.shape[:-1])

    def clearance(self, points: np.ndarray, enough: float) -> np.ndarray:
        """[..., 3] to [...] metres from the nearest thing in the source panorama; infinite if over `enough`."""
        return self._obstacles.query(points, distance_upper_bound=enough)[0]

    @cached_property
    def _obstacles(self) -> KDTree:
        distance = self.views[0][1]
        stride = max(len(distance) // 256, 1)
        nearest = erode(distance, (stride + 1) // 2)  # before thinning, so that a thin pole is not lost
        return KDTree(
            (panorama_rays(len(distance))[::stride, ::stride] * nearest[::stride, ::stride, None]).reshape(-1, 3)
        )
