"""The large planes of a scene: floors, walls and table tops, which hidden parts are likely to continue."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from ..base.jit import prange, threaded_kernel
from ..sphere.directions import dot, length, panorama_rays, unit
from ..sphere.images import blur
from .layer import NO_PLANE

MAX_PLANES = 48
SAMPLES = 30_000
MIN_SUPPORT = 40  # samples, which are even over the sphere
FURNITURE = 0.12  # a plane with this share of the scene behind it does not bound the place
SMALLEST_WALL = 1.2  # metres
OUTERMOST = 0.005  # share of the scene, at most, behind a floor or outer wall
REVEAL = 0.25  # metres from a wall within which something still belongs to it, as a window frame does
HULL = unit(np.array([way for way in product((-1, 0, 1), repeat=3) if any(way)], np.float32))


@dataclass(frozen=True)
class Planes:
    """Largest first. Each array has a last row of zeros, which NO_PLANE picks."""

    normals: np.ndarray  # [P + 1, 3] facing the source camera
    offsets: np.ndarray  # [P + 1] normal . point
    extents: np.ndarray  # [P + 1, 26] how far it was seen to go along each of HULL; infinite for a floor or wall
    outermost: np.ndarray  # [P + 1] whether next to nothing was seen behind it
    colours: np.ndarray  # [P + 1, 3] its median, in 0..1

    def backstop(self, position: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each of [N, 3] rays first crosses an outermost plane: distance (or infinity) and label."""
        distance, labels = np.full(len(rays), np.inf, np.float32), np.full(len(rays), NO_PLANE, np.int8)
        for label in np.flatnonzero(self.outermost & (self.normals @ position > self.offsets)):
            closing = -(rays @ self.normals[label])
            reach = (self.normals[label] @ position - self.offsets[label]) / closing.clip(min=1e-9)
            nearer = (closing > 0) & (reach < 0.97 * distance)  # a floor keeps what a rug on it would take
            distance[nearer], labels[nearer] = reach[nearer], label
        # A floor does not go on outside the windows.
        points = position + rays * np.nan_to_num(distance, posinf=0)[:, None]
        distance[self.depth_inside(points) < -REVEAL] = np.inf
        return distance, labels

    @property
    def bounding(self) -> np.ndarray:
        return np.isinf(self.extents[:, 0])

    def depth_inside(self, points: np.ndarray) -> np.ndarray:
        """Metres from each of [N, 3] points to the nearest floor or wall; negative beyond one."""
        return (points @ self.normals[self.bounding].T - self.offsets[self.bounding]).min(1, initial=np.inf)

    def may_reach(self, labels: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Whether each of [N, 3] points is within the bounds of its plane: a table does not go on behind a chair."""
        return (labels == NO_PLANE) | (points @ HULL.T <= self.extents[labels]).all(1)

    def flatten(self, distance: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Move labelled pixels of a wavy map onto their planes, easing in from the rest."""
        slope, on = dot(self.normals[labels], panorama_rays(len(distance))), labels != NO_PLANE
        stretch = np.divide(
            self.offsets[labels], slope * distance, out=np.ones_like(distance), where=on & (slope < -0.1)
        )
        return distance * blur(stretch.clip(0.9, 1.1), len(distance) / 128)


def find_planes(quads: np.ndarray, colours: np.ndarray, predicted: bool) -> tuple[Planes, np.ndarray]:
    """From [N, 4, 3] quads about the origin, and their bytes: the planes, by RANSAC, and each quad's label."""
    # Distance from a plane, as a share of distance from the camera; cosine between normals.
    slack, agreement = (0.04, 0.9) if predicted else (0.004, 0.97)
    centres = (quads[:, 0] + quads[:, 2]) / 2
    areas = np.cross(quads[:, 3] - quads[:, 1], quads[:, 2] - quads[:, 0])
    normals, reach = unit(areas), length(centres)
    rng, solid_angles = np.random.default_rng(0), np.cumsum(np.abs(dot(areas, centres)) / reach**3, dtype=float)
    free = samples = np.searchsorted(solid_angles, rng.uniform(0, solid_angles[-1], SAMPLES))

    def members(normal: np.ndarray, point: np.ndarray) -> np.ndarray:
        """[K, F]: which free samples lie on each of K planes."""
        apart = np.abs(normal @ centres[free].T - dot(normal, point)[:, None])
        return (apart < slack * reach[free]) & (normal @ normals[free].T > agreement)

    found: list[np.ndarray] = []
    while len(found) < MAX_PLANES and len(free) >= MIN_SUPPORT:
        seeds = rng.choice(free, 96)
        votes = members(normals[seeds], centres[seeds])
        best = votes[votes.sum(1).argmax()]
        for _ in range(2):
            if best.sum() >= MIN_SUPPORT:
                normal, point = unit(normals[free[best]].mean(0)), centres[free[best]].mean(0)
                best = members(normal[None], point[None])[0]
        if best.sum() < MIN_SUPPORT * (8 if predicted else 1):
            break
        extent = (centres[free[best]] @ HULL.T + 0.04 * reach[free[best], None]).max(0)
        behind = np.mean((centres[samples] - point) @ normal < -0.05 * reach[samples])
        # Opposite directions are at opposite ends of HULL. Median width, so that a long thin thing is not a wall.
        bounding = behind < FURNITURE and np.median(extent + extent[::-1]) > SMALLEST_WALL
        extent += np.inf if bounding else 0
        colour = np.median(colours[free[best]], 0) / 255
        found.append(np.concatenate([normal, [normal @ point, bounding and behind < OUTERMOST], colour, extent]))
        free = free[~best]
    table, labels = np.array([*found, np.zeros(8 + len(HULL))], np.float32), np.empty(len(quads), np.int8)
    # Snapping leaves the pixels beside a predicted edge with the right distance but no useful normal.
    _label(centres, normals, reach * np.float32(slack), table[:-1], -1.0 if predicted else agreement, labels)
    return Planes(table[:, :3], table[:, 3], table[:, 8:], table[:, 4] > 0, table[:, 5:8]), labels


@threaded_kernel
def _label(
    centres: np.ndarray,
    normals: np.ndarray,
    slack: np.ndarray,
    planes: np.ndarray,
    agreement: float,
    labels: np.ndarray,
) -> None:
    for n in prange(len(centres)):
        labels[n], best = NO_PLANE, agreement
        for index in range(len(planes)):
            x, y, z, offset = planes[index, 0], planes[index, 1], planes[index, 2], planes[index, 3]
            if abs(x * centres[n, 0] + y * centres[n, 1] + z * centres[n, 2] - offset) < slack[n]:
                cosine = x * normals[n, 0] + y * normals[n, 1] + z * normals[n, 2]
                if cosine > best:
                    labels[n], best = index, cosine + 0.1  # a smaller plane must fit clearly better
