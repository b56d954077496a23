"""Where splats are seen from: a place from within, and an object from all round."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import minimum_filter1d

from ..sphere.cameras import CUBE, Camera, CubeStitcher, look
from ..sphere.directions import direction, even_directions, length, longitudes
from ..splat.splats import Splats
from ..splat.survey import Surveyor
from ..trajectory.trajectory import Trajectory

ROWS = 32  # of the panorama that finds the free space
REACH, FARTHEST = 0.55, 6.0  # of the free distance that a visitor walks, and the most in metres
LIFT = 0.25  # metres above and below eye height
ORBIT, ORBIT_SPREAD = 2.5, 0.5  # an object's cameras: their distance in its radii, and the tangent that takes it in


@dataclass(frozen=True)
class Place:
    free: np.ndarray  # [2 ROWS] metres that one can walk from the origin, by longitude
    trajectory: Trajectory | None

    @property
    def centre(self) -> np.ndarray:
        return np.zeros(3)

    def positions(self, count: int) -> np.ndarray:
        """[count, 3]: the origin, then in turn a stop on the path and one elsewhere in the free space."""
        # Irrational strides spread any number of stops evenly.
        heading, outward, height = (np.arange(count) * np.array([[0.618034], [0.414214], [0.732051]]) + 0.5) % 1
        column = (heading * len(self.free)).astype(int)
        positions = direction(longitudes(len(self.free))[column], 0.0) * (self.free[column] * outward**0.5)[:, None]
        positions[:, 1] = LIFT * (2 * height - 1)
        if self.trajectory is not None and count > 1:
            positions[1::2] = self.trajectory.sample(count // 2 + 1, steady=True)[1:]
        positions[0] = 0
        return positions

    def cameras(self, count: int, size: int) -> list[Camera]:
        """Six from each position; the first is at the origin, looking ahead."""
        positions = self.positions(-(-count // 6))
        return [Camera(at, axes @ look_about(n), size) for n, at in enumerate(positions) for axes in CUBE][:count]


@dataclass(frozen=True)
class Exhibit:
    centre: np.ndarray  # [3]
    radius: float

    def cameras(self, count: int, size: int) -> list[Camera]:
        """From all sides; the first looks ahead and down, and each of the others is far from the one before."""
        rays = even_directions(count - 1)[np.argsort(np.arange(count - 1) * 0.414214 % 1)]
        rays = np.vstack([direction(np.zeros(1), -0.6), -rays])
        aims = [look(np.arctan2(z, x), np.arcsin(y)) for x, y, z in rays]
        return [Camera(self.centre - ORBIT * self.radius * axes[2], axes, size, ORBIT_SPREAD) for axes in aims]


Viewpoints = Place | Exhibit


def look_about(turn: int) -> np.ndarray:
    """[3, 3] about the vertical, so that the edges of successive cubes never fall in one place."""
    return look(0).T @ look(2.4 * turn)


def find_viewpoints(splats: Splats, trajectory: Trajectory | None, device: torch.device) -> Viewpoints:
    """Splats are a place if they have a path or our marks, or if there is room to stand among them at the origin."""
    distance = Surveyor(splats, device).survey_around(np.zeros(3), CubeStitcher(ROWS)).distance
    seen = distance[distance > 0]
    roomy = seen.size > 0.4 * distance.size and np.median(seen) > 1 and np.quantile(seen, 0.05) > 0.3
    if roomy or trajectory is not None or splats.invented is not None:
        level = np.where(distance > 0, distance, np.inf)[ROWS // 2 - 2 : ROWS // 2 + 2].min(0)
        return Place(np.minimum(REACH * minimum_filter1d(level, 3, mode="wrap"), FARTHEST), trajectory)
    means = splats.means.numpy()
    centre = np.quantile(means, [0.02, 0.98], axis=0).mean(0)
    return Exhibit(centre, float(np.quantile(length(means - centre) + splats.scales.amax(1).numpy(), 0.98)))
