"""Ray-cast a textured mesh file, lit so that each point has one colour from every side."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ..base.errors import InputError
from ..base.files import reading
from ..sphere.directions import unit
from ..sphere.images import remap
from ..surface.raycast import Raycaster
from .world import World

LIGHT = np.array([0.3, 0.87, 0.39], np.float32)
SKY = 0.75, 0.83, 0.92


class Mesh(World):
    def __init__(self, path: Path) -> None:
        """y is up, and units are metres, as in glTF."""
        import trimesh

        with reading(path, "a mesh", Exception):  # each of the library's formats fails in its own ways
            self.parts: list[Any] = [
                part for part in trimesh.load_scene(path, process=False).dump() if len(getattr(part, "faces", ()))
            ]
        if not self.parts:
            raise InputError(path, "has no triangles", "Give a mesh, or a splat .ply")
        self.triangles = np.concatenate([part.triangles for part in self.parts]).astype(np.float32)
        self._starts = np.cumsum([0, *(len(part.faces) for part in self.parts)])
        self._light = 0.65 + 0.35 * np.abs(unit(np.cross(*np.diff(self.triangles, axis=1).swapaxes(0, 1))) @ LIGHT)
        self._cast, self._paints = Raycaster(self.triangles), [_paint(part) for part in self.parts]

    def colour(self, position: np.ndarray, rays: np.ndarray) -> np.ndarray:
        hits = self._cast(position, rays.reshape(-1, 3))
        colours, owners = (
            np.full((len(hits.u), 3), SKY, np.float32),
            np.searchsorted(self._starts, hits.triangle, "right") - 1,
        )
        for owner in np.unique(owners[owners >= 0]):
            own, (corners, texture) = np.flatnonzero(owners == owner), self._paints[owner]
            weights = np.stack([1 - hits.u[own] - hits.v[own], hits.u[own], hits.v[own]], 1)
            values = np.einsum(
                "nk,nkc->nc", weights, corners[self.parts[owner].faces[hits.triangle[own] - self._starts[owner]]]
            )
            if texture is not None:
                values = remap(texture, values * (1, -1) % 1 * texture.shape[1::-1] - 0.5, cv2.INTER_LINEAR) / 255
            colours[own] = values * self._light[hits.triangle[own], None]
        return colours.reshape(rays.shape)


def _paint(part: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """For each vertex, its place in the texture; or its colour, and no texture."""
    material = getattr(part.visual, "material", None)
    picture = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
    if picture is not None and part.visual.uv is not None:
        return np.asarray(part.visual.uv), np.asarray(picture.convert("RGB"))
    if material is None:
        return part.visual.vertex_colors[:, :3] / 255, None
    gamma = 2.2 if hasattr(material, "baseColorFactor") else 1  # glTF's factors are linear
    return np.tile((material.main_color[:3] / 255) ** (1 / gamma), (len(part.vertices), 1)), None
