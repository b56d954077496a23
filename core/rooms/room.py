"""Ray-cast a room, lit so that each point has one colour from every side."""

import cv2
import numpy as np

from ..sphere.directions import dot, length, unit
from ..surface.raycast import Raycaster
from .parts import Part
from .world import World


class Room(World):
    def __init__(self, parts: list[Part], textures: np.ndarray, bounds: np.ndarray, sun: np.ndarray) -> None:
        """`bounds` is [2, 3], the inside of the walls; `sun` points at the sun."""
        counts = [len(part.triangles) for part in parts]
        self.triangles = np.concatenate([part.triangles for part in parts]).astype(np.float32)
        self.things = np.repeat([part.thing for part in parts], counts)  # of each triangle, such as "table 2"
        self.bounds, self.sun = bounds.astype(np.float32), unit(sun).astype(np.float32)
        self._uvs = np.concatenate([part.uvs for part in parts]).astype(np.float32)
        self._colours = np.repeat(np.array([part.colour for part in parts], np.float32), counts, 0)
        self._texture = np.repeat([int(part.texture) for part in parts], counts)
        self._atlas = np.concatenate(np.pad(textures, ((0, 0), (0, 1), (0, 1), (0, 0)), "wrap"))
        self._normals = unit(np.cross(*np.diff(self.triangles, axis=1).swapaxes(0, 1)))
        self._cast = Raycaster(self.triangles)

    def colour(self, position: np.ndarray, rays: np.ndarray) -> np.ndarray:
        shape, rays = rays.shape, rays.reshape(-1, 3)
        hits = self._cast(position, rays)
        uvs, size = self._uvs.take(hits.triangle, 0), self._atlas.shape[1] - 1
        weights = np.nan_to_num(np.stack([1 - hits.u - hits.v, hits.u, hits.v], 1)) * (hits.triangle >= 0)[:, None]
        columns, rows = (np.einsum("nk,nkc->cn", weights, uvs) % 1 * size).reshape(2, *shape[:2])
        rows += self._texture[hits.triangle].reshape(rows.shape) * (size + 1)
        texels = cv2.remap(self._atlas, columns, rows, cv2.INTER_LINEAR).reshape(-1, 3)
        normals = self._normals.take(hits.triangle, 0)
        normals *= -np.sign(dot(normals, rays))[:, None]
        points = position.astype(np.float32) + rays * np.nan_to_num(hits.distance, posinf=0)[:, None] + 2e-3 * normals
        lit = texels * self._colours.take(hits.triangle, 0) * self._light(points, normals)
        sky = np.array([0.86, 0.9, 0.95], np.float32) - rays[:, 1:2].clip(0, 1) * np.array([0.9, 0.55, 0.1], np.float32)
        return np.where((hits.triangle >= 0)[:, None], lit, sky).clip(0, 1).reshape(shape)

    def _light(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """[N, 3]: daylight that dims towards corners, a ceiling lamp and the sun, the last two with shadows."""
        gaps = np.minimum(points - self.bounds[0], self.bounds[1] - points).clip(min=0)
        ambient = (0.7 + 0.06 * (normals @ self.sun)) * (1 - 0.2 * (1 - np.abs(normals)) * np.exp(-3 * gaps)).prod(1)
        to_lamp = self.bounds[1] * np.array([0.1, 0.5, 0.1], np.float32) - points
        lamp = dot(normals, unit(to_lamp)).clip(min=0) / (1 + 0.06 * length(to_lamp) ** 2)
        lamp *= self._cast(points, to_lamp).distance > 1
        sun = (normals @ self.sun).clip(min=0) * (
            self._cast(points, np.broadcast_to(self.sun, points.shape)).triangle < 0
        )
        tints = np.array([[1, 1, 1.02], [0.42, 0.39, 0.33], [0.75, 0.68, 0.52]], np.float32)
        return np.stack([ambient, lamp, sun], 1) @ tints
