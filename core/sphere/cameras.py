"""Square pinhole cameras, and the cubes made of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from .directions import panorama_rays, unit


def look(yaw: float, pitch: float = 0.0) -> np.ndarray:
    """[3, 3] rows: right, down, forward. Radians; yaw turns right and pitch looks up."""
    forward = [math.cos(pitch) * math.cos(yaw), math.sin(pitch), math.cos(pitch) * math.sin(yaw)]
    right = [-math.sin(yaw), 0.0, math.cos(yaw)]
    return np.array([right, np.cross(forward, right), forward], np.float32)


# Front, right, back, left, up, down.
CUBE = np.stack([look(turn * math.pi / 2) for turn in range(4)] + [look(0, math.pi / 2), look(0, -math.pi / 2)])


@dataclass(frozen=True)
class Camera:
    position: np.ndarray  # [3]
    axes: np.ndarray  # [3, 3] rows: right, down, forward
    size: int  # pixels a side
    spread: float = 1.0  # tangent of half the field of view

    @property
    def focal(self) -> float:
        return self.size / (2 * self.spread)

    def rays(self) -> np.ndarray:
        """[S, S, 3] unit vectors."""
        offsets = (np.arange(self.size, dtype=np.float32) + 0.5 - self.size / 2) / self.focal
        right, down, forward = self.axes.astype(np.float32)
        return unit((offsets[:, None] * down + forward)[:, None] + offsets[:, None] * right)


def turned_cube(position: np.ndarray, size: int, rng: np.random.Generator) -> list[Camera]:
    """Six cameras that see everything once, turned at random so that their edges never fall in one place."""
    turn = Rotation.from_quat(rng.normal(size=4)).as_matrix().astype(np.float32)
    return [Camera(position, axes @ turn, size) for axes in CUBE]


class CubeStitcher:
    """Makes panoramas of one size from the six views that `cameras` asks for."""

    def __init__(self, height: int) -> None:
        self.size = math.ceil(0.6 * height / 8) * 8  # about the panorama's resolution, on average over a face
        self.spread = self.size / (self.size - 4)  # two spare pixels, so that lookups never leave a face
        rays, probe = panorama_rays(height), self.cameras(np.zeros(3))[0]
        face = (rays @ CUBE[:, 2].T).argmax(-1)
        self.columns, self.rows = np.empty((2, *face.shape), np.float32)
        for index, axes in enumerate(CUBE):
            x, y, z = axes @ rays[face == index].T
            self.columns[face == index] = probe.focal * x / z + (self.size - 1) / 2
            self.rows[face == index] = probe.focal * y / z + (self.size - 1) / 2 + index * self.size

    def cameras(self, position: np.ndarray) -> list[Camera]:
        return [Camera(position, axes, self.size, self.spread) for axes in CUBE]

    def __call__(self, faces: Sequence[np.ndarray]) -> np.ndarray:
        return cv2.remap(np.concatenate(faces), self.columns, self.rows, cv2.INTER_LINEAR)
