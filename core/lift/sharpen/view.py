"""The source's depth, drawn from another position."""

import math
from dataclasses import dataclass, field

import numpy as np

from ...base.jit import inline, kernel, prange, threaded_kernel
from ...depth.depth import Depth, invert
from ...depth.edges import JUMP, beside_cut
from ...depth.prepare import prepare
from ...panorama.panorama import Panorama
from ...sphere.directions import latitudes, length, longitudes
from ...sphere.images import dilate, resize
from .rows import place_row, wrapped

UNSEEN = -1.0  # in place of an inverse distance
DOUBT = 3  # pixels by which the edges of predicted depth may miss those of the picture
TEAR = 5.0  # pixels of parallax between neighbours, beyond which they are different things


@dataclass(frozen=True)
class Pose:
    position: np.ndarray  # [3] metres from the source's camera
    turn: np.ndarray = field(default_factory=lambda: np.eye(3))  # [3, 3] from the frame's directions to the world's

    def tear(self, height: int) -> float:
        """The step in inverse distance that opens a gap of TEAR pixels."""
        return TEAR * math.pi / height / max(float(length(self.position)), 1e-6)


@dataclass(frozen=True)
class View:
    pose: Pose
    inverse: np.ndarray  # [H, 2H] inverse distance from the pose; 0 for sky, UNSEEN where the source saw nothing

    def seen(self, height: int) -> np.ndarray:
        """[height, 2 height]: the share of each pixel that the source saw."""
        return resize((self.inverse >= 0).astype(np.float32), height)


def relief(depth: Depth, panorama: Panorama, fade: bool) -> tuple[np.ndarray, np.ndarray]:
    """[H, 2H] inverse distance, in which each thing takes a rim of its background along.

    An outline is a blend of both sides, placed more finely than depth can say. With the rim it moves in one piece.
    Also [H, 2H, 3] of 0 or 1: what is near a rim, what is in it, and with `fade` a further ring over which it fades.
    """
    inverse = invert(prepare(depth, panorama))
    reach, cut = math.ceil(panorama.height / len(depth.distance)) + DOUBT * depth.predicted, beside_cut(inverse)
    inner, rim = (dilate(cut, r) & (dilate(inverse, r) > (1 + JUMP) * inverse) for r in (reach, reach + fade))
    marks = np.dstack([dilate(rim, 1), rim, rim & ~inner]).astype(np.uint8)
    return np.where(rim, dilate(inverse, reach + fade), inverse), marks


def draw(inverse: np.ndarray, pose: Pose) -> View:
    """Rasterise the mesh between the source's pixel centres, which unlike casting rays needs no tree."""
    moved, drawn = np.empty((3, *inverse.shape), np.float32), np.full(inverse.shape, UNSEEN, np.float32)
    _move(inverse, *circles(len(inverse)), np.float32(pose.position), np.float32(pose.turn.T), moved)
    _rasterise(inverse, *moved, pose.tear(len(inverse)), drawn)
    for pole, beside in ((0, 1), (-1, -2)):  # triangles round a pole are not triangles in the picture
        drawn[pole] = np.where(drawn[pole] < 0, drawn[beside], drawn[pole])
    return View(pose, drawn)


def circles(height: int) -> tuple[np.ndarray, np.ndarray]:
    """Cosines and sines of the longitudes [2, 2H] and of the latitudes [2, H]."""
    around, up = (np.array([np.cos(at), np.sin(at)], np.float32) for at in (longitudes(2 * height), latitudes(height)))
    return around, up


@inline
def turned(turn: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        turn[0, 0] * x + turn[0, 1] * y + turn[0, 2] * z,
        turn[1, 0] * x + turn[1, 1] * y + turn[1, 2] * z,
        turn[2, 0] * x + turn[2, 1] * y + turn[2, 2] * z,
    )


@threaded_kernel
def _move(
    inverse: np.ndarray, around: np.ndarray, up: np.ndarray, position: np.ndarray, turn: np.ndarray, moved: np.ndarray
) -> None:
    """`moved` takes each pixel's column, row and inverse distance in the new view."""
    height, width = inverse.shape
    for v in prange(height):
        rays = np.empty((3, width), np.float32)
        for u in range(width):
            near = inverse[v, u]
            x, z = up[0, v] * around[0, u] - near * position[0], up[0, v] * around[1, u] - near * position[2]
            x, y, z = turned(turn, x, up[1, v] - near * position[1], z)
            rays[0, u], rays[1, u], rays[2, u] = x, y, z
            moved[2, v, u] = near / np.sqrt(x * x + y * y + z * z + np.float32(1e-12))
        place_row(rays[0], rays[1], rays[2], height, moved[0, v], moved[1, v])


@kernel
def _rasterise(
    inverse: np.ndarray, columns: np.ndarray, rows: np.ndarray, values: np.ndarray, tear: float, drawn: np.ndarray
) -> None:
    height, width = inverse.shape
    for v in range(height - 1):
        for u in range(width):
            w = u + 1 if u + 1 < width else 0
            corners = inverse[v, u], inverse[v, w], inverse[v + 1, u], inverse[v + 1, w]
            if max(corners) - min(corners) > tear:
                continue
            # The first corner, and steps from it to the one across, the one below and the one opposite.
            x, y = columns[v, u], rows[v, u]
            ax, bx = wrapped(columns[v, w] - x, width), wrapped(columns[v + 1, u] - x, width)
            cx = wrapped(columns[v + 1, w] - x, width)
            ay, by, cy = rows[v, w] - y, rows[v + 1, u] - y, rows[v + 1, w] - y
            left, right = math.ceil(x + min(0, ax, bx, cx) - 0.02), math.floor(x + max(0, ax, bx, cx) + 0.02)
            top, bottom = math.ceil(y + min(0, ay, by, cy) - 0.02), math.floor(y + max(0, ay, by, cy) + 0.02)
            for row in range(max(top, 0), min(bottom + 1, height)):
                for column in range(left, right + 1):
                    dx, dy = column - x, row - y
                    across = (cy * dx - cx * dy) * (cy * ax - cx * ay) >= 0  # which side of the diagonal
                    ex, ey, third = (ax, ay, values[v, w]) if across else (bx, by, values[v + 1, u])
                    area = ex * cy - ey * cx
                    s, t = (dx * cy - dy * cx) / area, (ex * dy - ey * dx) / area
                    if s >= -0.02 and t >= -0.02 and s + t <= 1.02:
                        value = values[v, u] + s * (third - values[v, u]) + t * (values[v + 1, w] - values[v, u])
                        at = column + width if column < 0 else column - width if column >= width else column
                        drawn[row, at] = max(drawn[row, at], value, 0)
