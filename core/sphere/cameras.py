"""Pinhole cameras, and the cubes made of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from ..base.jit import kernel
from .directions import direction, latitudes, longitudes
from .images import remap


def look(yaw: float, pitch: float = 0.0) -> np.ndarray:
    """[3, 3] rows: right, down, forward. Radians; yaw turns right and pitch looks up."""
    forward = [math.cos(pitch) * math.cos(yaw), math.sin(pitch), math.cos(pitch) * math.sin(yaw)]
    right = [-math.sin(yaw), 0.0, math.cos(yaw)]
    return np.array([right, np.cross(forward, right), forward], np.float32)


# Front, right, back, left, up, down.
CUBE = np.stack([look(turn * math.pi / 2) for turn in range(4)] + [look(0, math.pi / 2), look(0, -math.pi / 2)])


@kernel
def _rays(axes: np.ndarray, rows: np.ndarray, columns: np.ndarray, rays: np.ndarray) -> None:
    right = axes[0, 0], axes[0, 1], axes[0, 2]
    for v in range(len(rows)):
        (x0, y0, z0), out = rows[v] * axes[1] + axes[2], rays[v].ravel()
        for u in range(len(columns)):
            x, y, z = x0 + columns[u] * right[0], y0 + columns[u] * right[1], z0 + columns[u] * right[2]
            length = np.sqrt(x * x + y * y + z * z)
            out[3 * u], out[3 * u + 1], out[3 * u + 2] = x / length, y / length, z / length


@dataclass(frozen=True)
class Camera:
    position: np.ndarray  # [3]
    axes: np.ndarray  # [3, 3] rows: right, down, forward
    size: int  # pixels across
    spread: float = 1.0  # tangent of half the field of view, from left to right
    height: int | None = None  # pixels, if the picture is not square

    @property
    def shape(self) -> tuple[int, int]:
        return self.height or self.size, self.size

    @property
    def focal(self) -> float:
        return self.size / (2 * self.spread)

    def rays(self) -> np.ndarray:
        """[H, W, 3] unit vectors."""
        rows, columns = ((np.arange(side, dtype=np.float32) + 0.5 - side / 2) / self.focal for side in self.shape)
        rays = np.empty((*self.shape, 3), np.float32)
        _rays(np.array(self.axes, np.float32, order="C"), rows.astype(np.float32), columns.astype(np.float32), rays)
        return rays

    def find(self, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of [N, 3] unit rays are in view, and their places [M, 2]: right and down, from -1 to 1."""
        forward, tall = rays @ self.axes[2], self.shape[0] / self.size
        index = np.flatnonzero(forward > (1 + (1 + tall**2) * self.spread**2) ** -0.5)
        places = rays.take(index, 0) @ self.axes[:2].T / (np.float32(self.spread) * forward[index, None])
        places[:, 1] /= tall
        inside = np.flatnonzero(np.maximum(np.abs(places[:, 0]), np.abs(places[:, 1])) < 1)
        return index[inside], places.take(inside, 0)


def sample_view(picture: np.ndarray, places: np.ndarray) -> np.ndarray:
    """A picture's values at [M, 2] places, from -1 to 1 across its width and its height."""
    pixels = (places + 1) * (np.array(picture.shape[1::-1], np.float32) / 2) - 0.5
    return remap(picture, pixels, cv2.INTER_LINEAR)


def icosahedron(size: int, spread: float) -> list[Camera]:
    """Twenty upright cameras, one through each face."""
    steep, shallow = math.asin(math.sqrt((5 + 2 * 5**0.5) / 15)), math.asin(math.sqrt((5 - 2 * 5**0.5) / 15))
    rings = (steep, 0), (shallow, 0), (-shallow, 0.5), (-steep, 0.5)
    aims = [((turn + offset) * 2 * math.pi / 5, pitch) for pitch, offset in rings for turn in range(5)]
    return [Camera(np.zeros(3), look(*aim), size, spread) for aim in aims]


def turned_cube(position: np.ndarray, size: int, rng: np.random.Generator) -> list[Camera]:
    """Six cameras that see everything once, turned at random so that their edges never fall in one place."""
    turn = Rotation.from_quat(rng.normal(size=4)).as_matrix().astype(np.float32)
    return [Camera(position, axes @ turn, size) for axes in CUBE]


@kernel
def _cube_pixels(level: np.ndarray, sides: np.ndarray, heights: np.ndarray, focal: float, size: int) -> np.ndarray:
    """[H, W, 2] places in a column of faces, of rays that are `level` [W, 3], through `sides`, raised by `heights`."""
    pixels = np.empty((len(heights), len(level), 2), np.float32)
    for v in range(len(heights)):
        for u in range(len(level)):
            x, y, z = level[u, 0], heights[v], level[u, 2]
            face = sides[u] if abs(y) <= max(abs(x), abs(z)) else 4 + int(y < 0)
            zoom = focal / max(abs(x), abs(y), abs(z))
            for axis in range(2):
                along = CUBE[face, axis, 0] * x + CUBE[face, axis, 1] * y + CUBE[face, axis, 2] * z
                pixels[v, u, axis] = zoom * along + (size - 1) / 2 + axis * face * size
    return pixels


class CubeStitcher:
    """Makes panoramas of one size from the six views that `cameras` asks for."""

    def __init__(self, height: int) -> None:
        self.size = math.ceil(0.6 * height / 8) * 8  # about the panorama's resolution, on average over a face
        self.spread = self.size / (self.size - 4)  # two spare pixels, so that lookups never leave a face
        level, heights = direction(longitudes(2 * height), 0.0), np.tan(latitudes(height))
        sides, focal = (level @ CUBE[:4, 2].T).argmax(1), self.cameras(np.zeros(3))[0].focal
        self.pixels = _cube_pixels(level, sides, heights, focal, self.size)

    def cameras(self, position: np.ndarray) -> list[Camera]:
        return [Camera(position, axes, self.size, self.spread) for axes in CUBE]

    def __call__(self, faces: Sequence[np.ndarray]) -> np.ndarray:
        return cv2.remap(np.concatenate(faces), self.pixels, None, cv2.INTER_LINEAR)
