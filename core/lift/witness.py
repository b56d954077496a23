"""A panorama of distances, asked what it makes of points in space."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..base.jit import prange, threaded_kernel
from ..depth.depth import invert
from ..sphere.directions import latitudes, length, longitudes, nearest_pixel, panorama_rays
from ..sphere.images import erode, resize, wrap_pad

SAME = 0.06  # relative difference in distance within which two views see one surface
WITNESSES = 10  # the nearest views, with which one is compared
PLANE_ROWS = 128  # coarse, so that noise in the distances does not tilt the planes
# A point is hidden from the view, shown by it, seen through, or shown from the other side than it is asked about.
HIDDEN, SHOWN, THROUGH, BACK = range(4)


class Witness:
    def __init__(self, origin: np.ndarray, distance: np.ndarray) -> None:
        self.origin, self.distance = origin.astype(np.float32), distance

    @cached_property
    def nearest(self) -> np.ndarray:
        return erode(self.distance, 1)

    @cached_property
    def planes(self) -> np.ndarray:
        return local_planes(resize(invert(self.distance), min(PLANE_ROWS, len(self.distance))))

    def __call__(self, points: np.ndarray, viewer: np.ndarray | None = None) -> np.ndarray:
        """For [N, 3] points that are seen from `viewer`, [2, N]: the verdict, and the flat index of the pixel."""
        aside = self.planes @ (np.zeros(3) if viewer is None else viewer - self.origin).astype(np.float32)
        return _look(np.ascontiguousarray(points, np.float32), self.origin, self.distance, self.nearest, aside)

    def points(self, where: np.ndarray) -> np.ndarray:
        return self.origin + panorama_rays(len(where))[where] * self.distance[where][:, None]


def nearest(witnesses: Sequence[Witness], position: np.ndarray, count: int = WITNESSES) -> list[int]:
    """Indices; the first witness, which is the source, is always among them."""
    order = length(np.array([witness.origin for witness in witnesses]) - position).argsort()
    return list(dict.fromkeys([*order[:count].tolist(), 0]))


def from_behind(witnesses: Sequence[Witness], points: np.ndarray, viewer: np.ndarray) -> np.ndarray:
    """[N]: the points whose side towards `viewer` no witness saw, though one saw the other: a wall, past its door."""
    verdicts = np.array([witness(points, viewer)[0] for witness in witnesses])
    return np.any(verdicts == BACK, 0) & ~np.any(verdicts == SHOWN, 0)


def slopes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[H, 2H] each, per radian east and south. The gentler of the two sides is taken, which is not across an edge."""
    padded, per_radian = wrap_pad(values, 1), np.float32(len(values) / np.pi)
    sides = (padded[1:-1, :-2], padded[1:-1, 2:]), (padded[:-2, 1:-1], padded[2:, 1:-1])
    steps = ((values - before, after - values) for before, after in sides)
    east, south = (per_radian * np.where(np.abs(a) < np.abs(b), a, b) for a, b in steps)
    return east / np.cos(latitudes(len(values)), dtype=np.float32)[:, None].clip(min=0.2), south


def local_planes(inverse: np.ndarray) -> np.ndarray:
    """[H, 2H, 3]: at each pixel, the vector whose product with a point of the surface's plane is 1."""
    rays, longitude = panorama_rays(len(inverse)), longitudes(inverse.shape[1])
    eastward = np.stack([-np.sin(longitude), 0 * longitude, np.cos(longitude)], -1, dtype=np.float32)
    east, south = slopes(inverse)
    return inverse[..., None] * rays + east[..., None] * eastward + south[..., None] * np.cross(rays, eastward)


@threaded_kernel
def _look(
    points: np.ndarray, origin: np.ndarray, distance: np.ndarray, nearest: np.ndarray, aside: np.ndarray
) -> np.ndarray:
    """`aside` is over 1 where the viewer is beyond the plane."""
    found, height = np.empty((2, len(points)), np.int32), len(distance)
    for n in prange(len(points)):
        x, y, z = points[n, 0] - origin[0], points[n, 1] - origin[1], points[n, 2] - origin[2]
        (row, column), reach = nearest_pixel(x, y, z, height), np.sqrt(x * x + y * y + z * z)
        if abs(distance[row, column] - reach) < SAME * reach:
            found[0, n] = BACK if aside[row * len(aside) // height, column * len(aside) // height] > 1 + SAME else SHOWN
        else:
            found[0, n] = THROUGH if nearest[row, column] > (1 + SAME) * reach else HIDDEN
        found[1, n] = row * 2 * height + column
    return found
