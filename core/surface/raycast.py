"""Rays against triangles, by Embree."""

from dataclasses import dataclass

import numpy as np
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene


@dataclass(frozen=True)
class Hits:
    triangle: np.ndarray  # [N] index, or -1
    distance: np.ndarray  # [N] in lengths of the ray; infinite for a miss
    u: np.ndarray  # [N] weights of the triangle's second and third corners
    v: np.ndarray


class Raycaster:
    """Both sides of every triangle are solid."""

    def __init__(self, triangles: np.ndarray) -> None:
        """`triangles` is [N, 3, 3]."""
        self._scene = EmbreeScene(robust=True)  # else rays slip between neighbours
        self._mesh = TriangleMesh(self._scene, np.ascontiguousarray(triangles, np.float32))

    def __call__(self, origins: np.ndarray, rays: np.ndarray) -> Hits:
        """`rays` is [N, 3]; `origins` is [3] or [N, 3]."""
        rays = np.ascontiguousarray(rays, np.float32)
        found = self._scene.run(np.broadcast_to(origins, rays.shape).astype(np.float32, order="C"), rays, output=1)
        return Hits(found["primID"], np.where(found["primID"] >= 0, found["tfar"], np.inf), found["u"], found["v"])


def triangulate(quads: np.ndarray) -> np.ndarray:
    """[N, 4, C] to [2N, 3, C]; triangle i belongs to quad i // 2."""
    return quads.take([0, 1, 2, 0, 2, 3], 1).reshape(-1, 3, quads.shape[-1])
