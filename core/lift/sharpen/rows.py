"""Pieces of the kernels that work along one row of a large panorama."""

import math
from typing import Any

import numpy as np

from ...base.jit import inline, kernel

# Odd powers of a fit to the arctangent on 0..1, highest first. It is out by under 0.01 pixel at 8K.
ARCTAN = tuple(np.array([-0.0117212, 0.05265332, -0.11643287, 0.19354346, -0.33262347, 0.99997726], np.float32))
HALF, PI = np.float32(0.5), np.float32(math.pi)


@inline
def _angle(y: Any, x: Any) -> float:
    """atan2 in a form that vectorises, which the library's does not."""
    ratio = min(abs(x), abs(y)) / (max(abs(x), abs(y)) + np.float32(1e-20))
    a, b, c, d, e, f = ARCTAN
    square = ratio * ratio
    angle = ratio * (((((a * square + b) * square + c) * square + d) * square + e) * square + f)
    angle = HALF * PI - angle if abs(y) > abs(x) else angle
    return math.copysign(PI - angle if x < 0 else angle, y)


@kernel
def place_row(x: np.ndarray, y: np.ndarray, z: np.ndarray, height: int, columns: np.ndarray, rows: np.ndarray) -> None:
    """`pixel_at` for a row of float32 directions, many times as fast."""
    per_radian, middle = np.float32(height / math.pi), np.float32(height - 0.5)
    for u in range(len(x)):
        columns[u] = _angle(z[u], x[u]) * per_radian + middle
    for u in range(len(x)):
        rows[u] = _angle(np.sqrt(x[u] * x[u] + z[u] * z[u]), y[u]) * per_radian - HALF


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
