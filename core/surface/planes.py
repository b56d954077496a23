"""The large planes of a scene: floors, walls and table tops, which hidden parts are likely to continue."""

import numpy as np

from ..base.jit import prange, threaded_kernel
from ..sphere.directions import dot, length, unit
from .layer import NO_PLANE

MAX_PLANES = 48
SAMPLES = 30_000
MIN_SUPPORT = 40  # samples, which are even over the sphere


def find_planes(quads: np.ndarray, predicted: bool) -> tuple[np.ndarray, np.ndarray]:
    """From [N, 4, 3] quads about the origin: [P, 3] normals that face it, largest plane first, and [N] labels."""
    # Distance from a plane, as a share of distance from the camera; cosine between normals.
    slack, agreement = (0.03, 0.9) if predicted else (0.004, 0.97)
    centres = (quads[:, 0] + quads[:, 2]) / 2
    areas = np.cross(quads[:, 3] - quads[:, 1], quads[:, 2] - quads[:, 0])
    normals, reach = unit(areas), length(centres)
    rng, solid_angles = np.random.default_rng(0), np.cumsum(np.abs(dot(areas, centres)) / reach**3, dtype=float)
    free = np.searchsorted(solid_angles, rng.uniform(0, solid_angles[-1], SAMPLES))

    def members(normal: np.ndarray, point: np.ndarray) -> np.ndarray:
        """[K, F]: which free samples lie on each of K planes."""
        apart = np.abs(normal @ centres[free].T - dot(normal, point)[:, None])
        return (apart < slack * reach[free]) & (normal @ normals[free].T > agreement)

    planes: list[np.ndarray] = []
    while len(planes) < MAX_PLANES and len(free) >= MIN_SUPPORT:
        seeds = rng.choice(free, 96)
        votes = members(normals[seeds], centres[seeds])
        best = votes[votes.sum(1).argmax()]
        for _ in range(2):
            if best.sum() >= MIN_SUPPORT:
                normal, point = unit(normals[free[best]].mean(0)), centres[free[best]].mean(0)
                best = members(normal[None], point[None])[0]
        if best.sum() < MIN_SUPPORT * (8 if predicted else 1):
            break
        planes.append(np.append(normal, normal @ point))
        free = free[~best]
    table, labels = np.array(planes, np.float32).reshape(-1, 4), np.empty(len(quads), np.int8)
    # Snapping leaves the pixels beside a predicted edge with the right distance but no useful normal.
    _label(centres, normals, reach * np.float32(slack), table, -1.0 if predicted else agreement, labels)
    return table[:, :3], labels


@threaded_kernel
def _label(
    centres: np.ndarray, normals: np.ndarray, slack: np.ndarray, planes: np.ndarray, agreement: float, labels: np.ndarray
) -> None:
    for n in prange(len(centres)):
        labels[n], best = NO_PLANE, agreement
        for index in range(len(planes)):
            x, y, z, offset = planes[index, 0], planes[index, 1], planes[index, 2], planes[index, 3]
            if abs(x * centres[n, 0] + y * centres[n, 1] + z * centres[n, 2] - offset) < slack[n]:
                cosine = x * normals[n, 0] + y * normals[n, 1] + z * normals[n, 2]
                if cosine > best:
                    labels[n], best = index, cosine + 0.1  # a smaller plane must fit clearly better
