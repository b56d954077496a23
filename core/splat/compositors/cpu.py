"""numba: threads share out the tiles, and each loop over a tile's 64 pixels compiles to vector instructions.

Those loops stay vectorised only while they are branch-free, float32 throughout, and touch one scratch array at
constant offsets.
"""

import numpy as np
import torch
from numpy import float32 as f32
from torch import Tensor

from ...base.jit import inline, kernel, prange, threaded_kernel
from ..tiles import MIN_ALPHA, MIN_CLEAR, TILE, Tiles
from .kernels import blend

PIXELS = TILE * TILE
RED, GREEN, BLUE, COVER, CLEAR, BEHIND, X, Y, SCRATCH = range(0, 9 * PIXELS, PIXELS)
BANDS = 16  # each takes every 16th row of tiles, which spreads busy parts of the picture over the threads


@inline
def _alpha(opacity: f32, a: f32, b: f32, c: f32, dx: f32, dy: f32) -> f32:
    power = dx * (f32(0.5) * a * dx + b * dy) + f32(0.5) * c * dy * dy
    # exp(-power) as the 16th power of a short series, because libm's exp does not vectorise. Error under 1e-5.
    t = (power if power < f32(6) else f32(6)) * f32(1 / 16)
    e = f32(1) - t * (f32(1) - t * (f32(1 / 2) - t * (f32(1 / 6) - t * f32(1 / 24))))
    e *= e
    e *= e
    e *= e
    alpha = opacity * e * e
    return alpha if (alpha >= f32(MIN_ALPHA)) & (power >= f32(0)) else f32(0)


@inline
def _start(scratch: np.ndarray, tile: int, across: int) -> None:
    for p in range(PIXELS):
        scratch[CLEAR + p] = 1
        scratch[X + p] = tile % across * TILE + p % TILE + 0.5
        scratch[Y + p] = tile // across * TILE + p // TILE + 0.5


@inline
def _line(planes: np.ndarray, tile: int, across: int, line: int) -> np.ndarray:
    """Where one of a tile's 4 x 8 lines starts, in [4, S, S]."""
    return planes[line // TILE, tile // across * TILE + line % TILE, tile % across * TILE :]


@inline
def _finished(scratch: np.ndarray) -> bool:
    lit = np.int32(0)
    for p in range(PIXELS):
        lit |= np.int32(scratch[CLEAR + p] > f32(MIN_CLEAR))
    return bool(lit == 0)


@threaded_kernel
def _forward(ellipses: np.ndarray, starts: np.ndarray, members: np.ndarray, across: int, pixels: np.ndarray) -> None:
    for band in prange(BANDS):
        scratch = np.empty(SCRATCH, f32)
        for row in range(band, across, BANDS):
            for tile in range(row * across, (row + 1) * across):
                scratch[:COVER] = 0
                _start(scratch, tile, across)
                for pair in range(starts[tile], starts[tile + 1]):
                    n = members[pair]
                    u, v, a, b, c = ellipses[n, 0], ellipses[n, 1], ellipses[n, 2], ellipses[n, 3], ellipses[n, 4]
                    opacity, red, green, blue = ellipses[n, 5], ellipses[n, 6], ellipses[n, 7], ellipses[n, 8]
                    for p in range(PIXELS):
                        weight = scratch[CLEAR + p] * _alpha(opacity, a, b, c, scratch[X + p] - u, scratch[Y + p] - v)
                        scratch[RED + p] += weight * red
                        scratch[GREEN + p] += weight * green
                        scratch[BLUE + p] += weight * blue
                        scratch[CLEAR + p] -= weight
                    if pair % 16 == 0 and _finished(scratch):
                        break
                for p in range(PIXELS):
                    scratch[COVER + p] = f32(1) - scratch[CLEAR + p]
                for line in range(4 * TILE):
                    out = _line(pixels, tile, across, line)
                    for p in range(TILE):
                        out[p] = scratch[line * TILE + p]


@threaded_kernel
def _backward(
    ellipses: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    across: int,
    pixels: np.ndarray,
    gradient: np.ndarray,
    per_pair: np.ndarray,
) -> None:
    for band in prange(BANDS):
        scratch = np.empty(SCRATCH, f32)
        for row in range(band, across, BANDS):
            for tile in range(row * across, (row + 1) * across):
                _start(scratch, tile, across)
                scratch[BEHIND:X] = 0
                for line in range(4 * TILE):
                    slopes, values = _line(gradient, tile, across, line), _line(pixels, tile, across, line)
                    for p in range(TILE):
                        scratch[line * TILE + p] = slopes[p]
                        scratch[BEHIND + line % TILE * TILE + p] += slopes[p] * values[p]
                for pair in range(starts[tile], starts[tile + 1]):
                    n = members[pair]
                    u, v, a, b, c = ellipses[n, 0], ellipses[n, 1], ellipses[n, 2], ellipses[n, 3], ellipses[n, 4]
                    opacity, red, green, blue = ellipses[n, 5], ellipses[n, 6], ellipses[n, 7], ellipses[n, 8]
                    # Moments of alpha dL/dalpha over the tile, and the gradient of the colour.
                    m = mx = my = mxx = mxy = myy = d_red = d_green = d_blue = f32(0)
                    for p in range(PIXELS):
                        dx, dy = scratch[X + p] - u, scratch[Y + p] - v
                        alpha = _alpha(opacity, a, b, c, dx, dy)
                        weight = scratch[CLEAR + p] * alpha
                        gr, gg, gb = scratch[RED + p], scratch[GREEN + p], scratch[BLUE + p]
                        given = weight * (red * gr + green * gg + blue * gb + scratch[COVER + p])
                        behind = scratch[BEHIND + p] - given
                        scratch[BEHIND + p] = behind
                        scratch[CLEAR + p] -= weight
                        pull = given - behind * alpha / (f32(1) - alpha)
                        m += pull
                        mx += pull * dx
                        my += pull * dy
                        mxx += pull * dx * dx
                        mxy += pull * dx * dy
                        myy += pull * dy * dy
                        d_red += weight * gr
                        d_green += weight * gg
                        d_blue += weight * gb
                    out = per_pair[pair]
                    out[0], out[1], out[2], out[3], out[4] = a * mx + b * my, b * mx + c * my, -mxx / 2, -mxy, -myy / 2
                    out[5], out[6], out[7], out[8] = m / max(opacity, f32(MIN_ALPHA)), d_red, d_green, d_blue
                    if pair % 16 == 0 and _finished(scratch):
                        per_pair[pair + 1 : starts[tile + 1]] = 0
                        break


@kernel
def _gather(per_pair: np.ndarray, members: np.ndarray, per_splat: np.ndarray) -> None:
    for pair in range(len(members)):
        for field in range(9):
            per_splat[members[pair], field] += per_pair[pair, field]


def _run_forward(ellipses: Tensor, tiles: Tiles, pixels: Tensor) -> None:
    _forward(ellipses.numpy(), tiles.starts.numpy(), tiles.members.numpy(), tiles.across, pixels.numpy())


def _run_backward(ellipses: Tensor, tiles: Tiles, pixels: Tensor, gradient: Tensor) -> Tensor:
    members, per_splat = tiles.members.numpy(), torch.zeros_like(ellipses)
    per_pair = np.empty((len(members), 9), f32)
    _backward(ellipses.numpy(), tiles.starts.numpy(), members, tiles.across, pixels.numpy(), gradient.numpy(), per_pair)
    _gather(per_pair, members, per_splat.numpy())
    return per_splat


def composite(ellipses: Tensor, tiles: Tiles) -> Tensor:
    return blend(ellipses, tiles, _run_forward, _run_backward)
