"""Triton: one warp per tile, splats in batches. Needs no CUDA toolkit, and runs on a CPU under TRITON_INTERPRET=1."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..tiles import MIN_ALPHA, MIN_CLEAR, TILE, Tiles
from .kernels import blend

BATCH = 8  # splats that a warp blends at once


@triton.jit
def _blend_tile(  # type: ignore[no-untyped-def]
    ellipses, starts, members, pixels, gradient, per_splat, across,
    backward: tl.constexpr, side: tl.constexpr, batch: tl.constexpr, min_alpha: tl.constexpr, min_clear: tl.constexpr,
):  # fmt: skip
    tile, pixel = tl.program_id(0), tl.arange(0, side * side)
    column, line = tile % across * side + pixel % side, tile // across * side + pixel // side
    x, y = column.to(tl.float32) + 0.5, line.to(tl.float32) + 0.5
    at, area = line * across * side + column, across * across * side * side
    clear = tl.full([side * side], 1.0, tl.float32)
    red, green, blue, behind = clear * 0, clear * 0, clear * 0, clear * 0
    if backward:
        g_red, g_green = tl.load(gradient + at), tl.load(gradient + at + area)
        g_blue, g_cover = tl.load(gradient + at + 2 * area), tl.load(gradient + at + 3 * area)
        behind = g_red * tl.load(pixels + at) + g_green * tl.load(pixels + at + area)
        behind += g_blue * tl.load(pixels + at + 2 * area) + g_cover * tl.load(pixels + at + 3 * area)
    first, end = tl.load(starts + tile), tl.load(starts + tile + 1)
    while (first < end) & (tl.max(clear, 0) > min_clear):
        pair = first + tl.arange(0, batch)
        live = pair < end
        row = tl.load(members + tl.minimum(pair, end - 1)) * 9  # the last batch repeats its last, made transparent
        a, b, c = tl.load(ellipses + row + 2), tl.load(ellipses + row + 3), tl.load(ellipses + row + 4)
        opacity = tl.load(ellipses + row + 5, live, 0.0)
        r, g, bl = tl.load(ellipses + row + 6), tl.load(ellipses + row + 7), tl.load(ellipses + row + 8)
        dx = x[None, :] - tl.load(ellipses + row)[:, None]
        dy = y[None, :] - tl.load(ellipses + row + 1)[:, None]
        power = 0.5 * (a[:, None] * dx * dx + c[:, None] * dy * dy) + b[:, None] * dx * dy
        alpha = opacity[:, None] * tl.exp(-tl.maximum(power, 0.0))
        alpha = tl.where(alpha >= min_alpha, alpha, 0.0)
        after = clear[None, :] * tl.cumprod(1 - alpha, 0)
        odds = alpha / (1 - alpha)
        weight = after * odds
        if backward:
            lit = r[:, None] * g_red[None, :] + g[:, None] * g_green[None, :] + bl[:, None] * g_blue[None, :]
            given = weight * (lit + g_cover[None, :])
            pull = given - (behind[None, :] - tl.cumsum(given, 0)) * odds
            behind -= tl.sum(given, 0)
            mx, my = tl.sum(pull * dx, 1), tl.sum(pull * dy, 1)
            slopes = (
                a * mx + b * my,
                b * mx + c * my,
                -0.5 * tl.sum(pull * dx * dx, 1),
                -tl.sum(pull * dx * dy, 1),
                -0.5 * tl.sum(pull * dy * dy, 1),
                tl.sum(pull, 1) / tl.maximum(opacity, min_alpha),
                tl.sum(weight * g_red[None, :], 1),
                tl.sum(weight * g_green[None, :], 1),
                tl.sum(weight * g_blue[None, :], 1),
            )
            for k in tl.static_range(9):  # nothing reads the sums meanwhile, so they need no fence
                tl.atomic_add(per_splat + row + k, slopes[k], live, sem="relaxed")
        else:
            red += tl.sum(weight * r[:, None], 0)
            green += tl.sum(weight * g[:, None], 0)
            blue += tl.sum(weight * bl[:, None], 0)
        clear = tl.min(after, 0)
        first += batch
    if not backward:
        tl.store(pixels + at, red)
        tl.store(pixels + at + area, green)
        tl.store(pixels + at + 2 * area, blue)
        tl.store(pixels + at + 3 * area, 1 - clear)


def _launch(
    ellipses: Tensor, tiles: Tiles, pixels: Tensor, gradient: Tensor, per_splat: Tensor, backward: bool
) -> None:
    buffers = ellipses, tiles.starts, tiles.members, pixels, gradient, per_splat
    with torch.cuda.device_of(ellipses):  # Triton launches on the current GPU, wherever the tensors are
        _blend_tile[(tiles.across**2,)](
            *buffers, tiles.across, backward, TILE, BATCH, MIN_ALPHA, MIN_CLEAR, num_warps=1
        )


def _run_forward(ellipses: Tensor, tiles: Tiles, pixels: Tensor) -> None:
    _launch(ellipses, tiles, pixels, pixels, ellipses, backward=False)  # the gradient buffers are not touched


def _run_backward(ellipses: Tensor, tiles: Tiles, pixels: Tensor, gradient: Tensor) -> Tensor:
    per_splat = torch.zeros_like(ellipses)
    _launch(ellipses, tiles, pixels, gradient, per_splat, backward=True)
    return per_splat


def composite(ellipses: Tensor, tiles: Tiles) -> Tensor:
    return blend(ellipses, tiles, _run_forward, _run_backward)
