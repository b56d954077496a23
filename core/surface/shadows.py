"""Follow rays into what the source camera cannot see.

A ray enters the shadow of an object beside some source pixel, its gate, which shows what lies behind that object. If
the gate is sky, the ray has gone out through a window. If it is a wall, the ray should end at about that wall, even
where nothing has been built there and it would fly on into the sky. If it is a table top, a ray that goes through its
plane close by has fallen into the gap that a vase left.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..base.jit import kernel, prange, threaded_kernel
from ..sphere.directions import nearest_pixel
from ..sphere.images import dilate, erode
from .layer import NO_PLANE, Layer
from .planes import HULL, REVEAL, Planes

STRIDES = 48, 8  # source pixels that can be leapt when nothing within them is near enough to cast a shadow
CLOSE_BY = 0.16  # radians from the gate
OVERSHOOT = 1.3  # still in shadow at this multiple of the gate's distance, a ray has missed something


@dataclass(frozen=True)
class Gates:
    entry: np.ndarray  # [N] distance from the source camera at which the ray went into shadow; 0 if it ends in view
    behind: np.ndarray  # [N] distance of what its gate shows; 0 likewise
    rise: np.ndarray  # [N] sine of the gate's latitude
    pierced: np.ndarray  # [N] the gate's plane, if the ray went through it; else NO_PLANE


class Shadows:
    def __init__(self, source: Layer, planes: Planes, sky: float) -> None:
        nearest = [erode(source.distance, min(stride, len(source.distance))) for stride in STRIDES]
        self.maps, self.labels, self.sky = np.stack([*nearest, source.distance]), source.plane, sky
        self.planes = planes
        self.table = np.column_stack([planes.normals, planes.offsets, planes.extents])

    def gates(self, position: np.ndarray, rays: np.ndarray, reach: np.ndarray | None = None) -> Gates:
        """For [N, 3] unit rays, followed for `reach` metres or to the sky: the shadow in which each is lost, if any."""
        found, pierced = np.zeros((len(rays), 3), np.float32), np.full(len(rays), NO_PLANE, np.int8)
        reach = np.minimum(np.full(len(rays), 0.9 * self.sky, np.float32), np.inf if reach is None else reach)
        _follow(self.maps, self.labels, self.table, position.astype(float), rays, reach, found, pierced)
        return Gates(found[:, 0], found[:, 1], found[:, 2], pierced)

    def leaks(
        self, position: np.ndarray, rays: np.ndarray, distance: np.ndarray, seen: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For a view's [H, W, 3] rays: those whose hit should have been hidden, and those that missed into open sky.

        `distance` is infinite for a miss; `seen` marks hits on the source layer.
        """

        def follow(which: Any) -> tuple[Gates, np.ndarray]:
            reach = distance[which].ravel()
            gates = self.gates(position, rays[which].reshape(-1, 3), 0.97 * reach)
            walled = (gates.entry > 0) & (gates.behind < self.sky)
            return gates, (gates.pierced != NO_PLANE) | (walled & seen[which].ravel() & (reach > 0.8 * self.sky))

        # Leaks are rare, so a sparse pass first finds where to look.
        leaked, outside, missed = np.zeros_like(seen), np.zeros_like(seen), np.isinf(distance)
        leaked[::3, ::3].flat[:] = follow(np.s_[::3, ::3])[1]
        suspect = dilate(leaked & ~missed, 5) | missed
        gates, leaked[suspect] = follow(suspect)
        # Looking down past a skyline finds more ground, unless the source saw sky below the horizon.
        skyward = (gates.behind >= self.sky) & ((rays[suspect][:, 1] > 0) | (gates.rise < 0))
        outside[suspect] = skyward & ~self._indoors(position, rays[suspect], gates.entry)
        return leaked, outside & missed

    def _indoors(self, position: np.ndarray, rays: np.ndarray, entry: np.ndarray) -> np.ndarray:
        """Whether each ray went into shadow with a floor or wall still ahead: behind a chair, not a window frame."""
        along, walls = rays @ position, self.planes.normals[self.planes.bounding]
        points = position + rays * (np.sqrt((entry**2 + along**2 - position @ position).clip(min=0)) - along)[:, None]
        return (self.planes.depth_inside(points) > REVEAL) & (rays @ walls.T < 0).any(1)


@kernel
def _under(plane: np.ndarray, x: float, y: float, z: float, margin: float) -> bool:
    """Whether a point is behind a plane, and within its bounds."""
    if plane[0] * x + plane[1] * y + plane[2] * z > plane[3] - margin:
        return False
    outside = 0
    for k in range(len(HULL)):
        outside += HULL[k, 0] * x + HULL[k, 1] * y + HULL[k, 2] * z > plane[4 + k]
    return outside == 0


@threaded_kernel
def _follow(
    maps: np.ndarray,
    labels: np.ndarray,
    planes: np.ndarray,
    position: np.ndarray,
    rays: np.ndarray,
    reach: np.ndarray,
    found: np.ndarray,
    pierced: np.ndarray,
) -> None:
    height = maps.shape[1]
    pixel = math.pi / height
    for n in prange(len(rays)):
        dx, dy, dz = rays[n, 0], rays[n, 1], rays[n, 2]
        along = dx * position[0] + dy * position[1] + dz * position[2]
        px, py, pz = position[0] - along * dx, position[1] - along * dy, position[2] - along * dz
        # The ray passes the source camera at `miss` metres; seen from there, its points are `angle` off its direction.
        miss = math.sqrt(px * px + py * py + pz * pz)
        angle, end = math.atan2(miss, along), math.atan2(miss, along + reach[n])
        entry, behind, rise, gate, label = 0.0, 0.0, 0.0, 0.0, NO_PLANE
        while miss > 1e-4 and angle > end:
            ahead = miss / math.tan(angle)
            x, y, z, radius = px + ahead * dx, py + ahead * dy, pz + ahead * dz, math.sqrt(miss * miss + ahead * ahead)
            row, column = nearest_pixel(x, y, z, height)
            stride = 2
            if radius < maps[2, row, column]:
                # The last pixel before an edge often has no plane of its own; it keeps its neighbour's.
                edge = labels[row, column] == NO_PLANE and abs(maps[2, row, column] - behind) < 16 * pixel * behind
                if not edge or gate - angle > 4.5 * pixel:
                    label, gate = labels[row, column], angle
                entry, behind, rise = 0.0, maps[2, row, column], y / radius
                for level in range(len(STRIDES)):
                    after = max(angle - STRIDES[level] * pixel, end)
                    if radius < maps[level, row, column] and miss < math.sin(after) * maps[level, row, column]:
                        stride = STRIDES[level]
                        break
            elif behind > 0:
                entry = entry if entry > 0 else radius
                if label != NO_PLANE and gate - angle < CLOSE_BY and _under(planes[label], x, y, z, 0.01 * radius):
                    pierced[n] = label
                    break
                if radius > OVERSHOOT * behind:
                    break
            angle -= stride * pixel
        if entry > 0:
            found[n, 0], found[n, 1], found[n, 2] = entry, behind, rise
