"""Panorama pixels and directions. World frame: x forward (the centre column), y up, z right."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from ..base.jit import inline, prange, threaded_kernel

# Abramowitz and Stegun 4.4.49, from the 17th power to the 3rd. It is out by 2e-8 on 0..1, less than float32 holds.
_SERIES = 0.0028662257, -0.0161657367, 0.0429096138, -0.07528964, 0.1065626393, -0.142088994, 0.1999355085, -0.333331453
_ARCTAN = tuple(map(np.float32, _SERIES))


def latitudes(height: int) -> np.ndarray:
    """[H] radians at pixel centres, top row first."""
    return np.pi * (0.5 - (np.arange(height) + 0.5) / height)


def longitudes(width: int) -> np.ndarray:
    """[W] radians at pixel centres."""
    return 2 * np.pi * ((np.arange(width) + 0.5) / width - 0.5)


def direction(longitude: np.ndarray, latitude: np.ndarray | float) -> np.ndarray:
    parts = np.cos(latitude) * np.cos(longitude), np.sin(latitude), np.cos(latitude) * np.sin(longitude)
    return np.stack(np.broadcast_arrays(*parts), -1, dtype=np.float32)


@lru_cache(maxsize=4)
def panorama_rays(height: int) -> np.ndarray:
    """[H, 2H, 3] unit vectors through pixel centres. Shared between callers, so never write to it."""
    return direction(longitudes(2 * height), latitudes(height)[:, None])


def even_directions(count: int) -> np.ndarray:
    """[count, 3] unit vectors on a Fibonacci spiral."""
    index = np.arange(count) + 0.5
    return direction(np.pi * (1 + 5**0.5) * index, np.arcsin(1 - 2 * index / count))


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i->...", a, b)


def length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(dot(vectors, vectors))


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(length(vectors), 1e-20)[..., None]


@inline
def arctan2(y: Any, x: Any) -> float:
    """Unlike the library's, it can be vectorised. It keeps to float32 if it is given that."""
    ratio = min(abs(x), abs(y)) / max(abs(x), abs(y), np.float32(1e-30))
    a, b, c, d, e, f, g, h = _ARCTAN
    s = ratio * ratio
    angle = ratio + ratio * s * (((((((a * s + b) * s + c) * s + d) * s + e) * s + f) * s + g) * s + h)
    angle = np.float32(math.pi / 2) - angle if abs(y) > abs(x) else angle
    return math.copysign(np.float32(math.pi) - angle if x < 0 else angle, y)


@inline
def pixel_at(x: float, y: float, z: float, height: int) -> tuple[float, float]:
    """Column and row of a direction, with pixel centres at whole numbers."""
    per_radian = height / math.pi
    column = arctan2(z, x) * per_radian + height - 0.5
    return column, arctan2(math.sqrt(x * x + z * z), y) * per_radian - 0.5


@inline
def nearest_pixel(x: float, y: float, z: float, height: int) -> tuple[int, int]:
    """Row and column, as indices."""
    column, row = pixel_at(x, y, z, height)
    return min(max(int(row + 0.5), 0), height - 1), int(column + 0.5) % (2 * height)


@threaded_kernel
def _pixels(directions: np.ndarray, height: int, margin: int, pixels: np.ndarray) -> None:
    """Both arrays are flat: the loop is vectorised only if its strides are constants."""
    for n in prange(len(pixels) // 2):
        i = np.int64(n)
        x, y, z = directions[np.uint64(3 * i)], directions[np.uint64(3 * i + 1)], directions[np.uint64(3 * i + 2)]
        column, row = pixel_at(x, y, z, height)
        pixels[np.uint64(2 * i)], pixels[np.uint64(2 * i + 1)] = column + margin, row + margin


def to_pixels(directions: np.ndarray, height: int, margin: int = 0) -> np.ndarray:
    """[..., 3] directions of any length to [..., 2] columns and rows, of a panorama padded by `margin`."""
    pixels = np.empty((*directions.shape[:-1], 2), np.float32)
    _pixels(np.ascontiguousarray(directions, np.float32).ravel(), height, margin, pixels.ravel())
    return pixels
