"""Splats in other tools' axes, which are named by where +x, +y and +z point: "rdf" is right, down, forward."""

import math
from dataclasses import replace
from typing import get_args

import numpy as np
import torch

from ..base.settings import look_up
from ..base.targets import Axes
from .splats import HALF_TURN, Splats, times

_LETTERS = {"r": (1, 0, 0), "l": (-1, 0, 0), "d": (0, 1, 0), "u": (0, -1, 0), "f": (0, 0, 1), "b": (0, 0, -1)}


def from_file(axes: str) -> np.ndarray:
    """[3, 3]: takes right-down-forward coordinates to these."""
    look_up("axes", axes, dict.fromkeys(get_args(Axes)))
    return np.array([_LETTERS[letter] for letter in axes], float)


def from_world(axes: str) -> np.ndarray:
    """[3, 3]: takes world coordinates to these."""
    return from_file(axes) @ HALF_TURN


def turned(splats: Splats, matrix: np.ndarray) -> Splats:
    """Splats whose file coordinates are those of `splats` times an orthogonal `matrix`, which may mirror."""
    if np.array_equal(matrix, np.eye(3)):
        return splats
    from scipy.spatial.transform import Rotation

    world = HALF_TURN.T @ matrix @ HALF_TURN
    # A Gaussian is its own image through its centre, so a mirror acts on its shape as the opposite matrix does.
    x, y, z, w = Rotation.from_matrix(world * np.linalg.det(world)).as_quat()
    product = np.array([[w, -x, -y, -z], [x, w, -z, y], [y, z, w, -x], [z, -y, x, w]])
    harmonics = splats.harmonics
    if harmonics is not None:
        count = whole_bands(harmonics.shape[1])
        harmonics = harmonics.new_tensor(_mixing(matrix)[:count, :count]) @ harmonics[:, :count] if count else None
    means, quats = (
        torch.from_numpy(times(rows.numpy(force=True), turn)).to(rows)
        for rows, turn in ((splats.means, world), (splats.quats, product))
    )
    return replace(splats, means=means, quats=quats, harmonics=harmonics)


def whole_bands(count: int) -> int:
    """How many of `count` view-dependent coefficients make up whole bands, to the third."""
    return min(math.isqrt(count + 1), 4) ** 2 - 1


def _mixing(matrix: np.ndarray) -> np.ndarray:
    """[15, 15]: new coefficients from old. A turned harmonic is a sum of those in its band, so the fit is exact."""
    rays = np.random.default_rng(0).normal(size=(64, 3))
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    return np.linalg.lstsq(_harmonics(rays @ matrix.T), _harmonics(rays), rcond=None)[0].round(9)


def _harmonics(rays: np.ndarray) -> np.ndarray:
    """[N, 15]: bands 1 to 3, with the order and signs of 3D Gaussian Splatting, each up to one factor."""
    x, y, z = rays.T
    xx, yy, zz = x * x, y * y, z * z
    second = [2 * x * y, -2 * y * z, (3 * zz - 1) / 3**0.5, -2 * x * z, xx - yy]
    third = [
        -(10**0.5) * y * (3 * xx - yy),
        240**0.5 * x * y * z,
        -(6**0.5) * y * (5 * zz - 1),
        2 * z * (5 * zz - 3),
        -(6**0.5) * x * (5 * zz - 1),
        60**0.5 * z * (xx - yy),
        -(10**0.5) * x * (xx - 3 * yy),
    ]
    return np.stack([-y, z, -x, *second, *third], 1)
