"""Pieces of the kernels that work along one row of a large panorama."""

import math

import numpy as np

from ...base.jit import inline, kernel
from ...sphere.directions import arctan2

HALF = np.float32(0.5)


@kernel
def place_row(x: np.ndarray, y: np.ndarray, z: np.ndarray, height: int, columns: np.ndarray, rows: np.ndarray) -> None:
    """`pixel_at` for a row of float32 directions, many times as fast."""
    per_radian, middle = np.float32(height / math.pi), np.float32(height - 0.5)
    for u in range(len(x)):
        columns[u] = arctan2(z[u], x[u]) * per_radian + middle
    for u in range(len(x)):
        rows[u] = arctan2(np.sqrt(x[u] * x[u] + z[u] * z[u]), y[u]) * per_radian - HALF


@kernel
def stretch_row(padded: np.ndarray, v: int, out: np.ndarray) -> None:
    """Row `v` of a small map, padded by one pixel, once it is enlarged linearly to the width of `out`."""
    scale = (padded.shape[1] - 2) / len(out)
    row = (v + 0.5) * scale + 0.5
    top = int(row)
    line = padded[top] + np.float32(row - top) * (padded[top + 1] - padded[top])
    for u in range(len(out)):
        column = (u + 0.5) * scale + 0.5
        left = np.uint32(column)
        out[u] = line[left] + (column - left) * (line[left + np.uint32(1)] - line[left])


@inline
def wrapped(step: float, width: int) -> float:
    """A difference of columns, the short way round."""
    return step - width if 2 * step > width else step + width if 2 * step < -width else step
