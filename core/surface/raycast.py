"""Rays against triangles, by Embree."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene

CHUNK = 2**14  # rays that one thread takes at a time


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
        # The first ray builds the tree, which threads must not race to do.
        self._scene.run(*np.ones((2, 1, 3), np.float32))

    def __call__(self, origins: np.ndarray, rays: np.ndarray) -> Hits:
        """`rays` is [N, 3]; `origins` is [3] or [N, 3]."""
        rays = np.ascontiguousarray(rays, np.float32)
        origins = np.broadcast_to(origins, rays.shape)
        hits = Hits(np.empty(len(rays), np.int32), *np.empty((3, len(rays)), np.float32))

        def run(start: int) -> None:
            part = slice(start, start + CHUNK)
            found = self._scene.run(origins[part].astype(np.float32, order="C"), rays[part], output=1)
            hits.triangle[part], hits.u[part], hits.v[part] = found["primID"], found["u"], found["v"]
            hits.distance[part] = np.where(found["primID"] >= 0, found["tfar"], np.inf)

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(run, range(0, len(rays), CHUNK)))
        return hits


def triangulate(quads: np.ndarray) -> np.ndarray:
    """[N, 4, C] to [2N, 3, C]; triangle i belongs to quad i // 2."""
    return quads.take([0, 1, 2, 0, 2, 3], 1).reshape(-1, 3, quads.shape[-1])
