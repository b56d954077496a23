"""The solids that rooms are built from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..surface.raycast import triangulate
from .textures import Texture

Triple = Sequence[float] | np.ndarray
TILE = 2.0  # metres that a texture covers


@dataclass(frozen=True)
class Part:
    triangles: np.ndarray  # [N, 3, 3]
    uvs: np.ndarray  # [N, 3, 2]
    colour: Triple
    texture: Texture
    thing: str = ""  # the object that it belongs to; empty for the room itself

    def placed(self, at: Triple, yaw: float = 0.0) -> "Part":
        """Turned so that its +x points to longitude `yaw`, then moved."""
        c, s = np.cos(yaw), np.sin(yaw)
        return replace(self, triangles=self.triangles @ np.array([[c, 0, s], [0, 1, 0], [-s, 0, c]]) + at)


def named(thing: str, parts: Iterable[Part]) -> list[Part]:
    """Parts that have a name keep it."""
    return [replace(part, thing=part.thing or thing) for part in parts]


def box(low: Triple, high: Triple, colour: Triple, texture: Texture = Texture.PLAIN) -> Part:
    """Textures keep their size, except the painting, which is stretched to fit."""
    bounds, quads, uvs = np.array([low, high], float), [], []
    for across, up in ((2, 1), (0, 2), (0, 1)):
        for side in (0, 1):
            picks = np.full((4, 3), side)
            picks[:, across], picks[:, up] = (0, 1, 1, 0), (1, 1, 0, 0)
            quads.append(bounds[picks, [0, 1, 2]])
            flat = 0.01 + 0.98 * picks if texture == Texture.PAINTING else quads[-1] / TILE
            uvs.append(flat[:, [across, up]] * (1, -1))
    return Part(triangulate(np.array(quads)), triangulate(np.array(uvs)), colour, texture)


def lathe(profile: Sequence[tuple[float, float]], colour: Triple, texture: Texture = Texture.PLAIN) -> Part:
    """A profile of (radius, height) pairs, turned about the y axis."""
    (radius, height), turn = np.array(profile).T[:, :, None], np.linspace(0, 2 * np.pi, 33)
    grid = np.stack(np.broadcast_arrays(radius * np.cos(turn), height, radius * np.sin(turn)), -1)
    triangles = triangulate(np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]], 2).reshape(-1, 4, 3))
    return Part(triangles, triangles[..., ::2] / TILE, colour, texture)


def ball(radius: float, colour: Triple) -> Part:
    angles = np.linspace(0, np.pi, 13)
    return lathe(list(zip(radius * np.sin(angles), radius * np.cos(angles), strict=True)), colour, Texture.FABRIC)
