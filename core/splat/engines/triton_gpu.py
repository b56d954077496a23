"""Triton: a kernel for each stage, over the whole table, so that the host waits only to learn the number of pairs."""

from functools import cache
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from ...metrics.image import CONSTANTS, WINDOW
from ...sphere.cameras import Camera
from ..optimiser import BETAS, EPSILON, SplatOptimiser
from ..tiles import MIN_ALPHA, TILE, Tiles, grid
from .engine import SSIM_WEIGHT, STRIDE, Placed, windows
from .formulas import compiled, lens_of

# mypy: allow-untyped-defs, disable-error-code="assignment"


@triton.jit
def _min(a, b):
    return tl.minimum(a, b)


@triton.jit
def _max(a, b):
    return tl.maximum(a, b)


_formulas = compiled(triton.jit, tl.constexpr, math=tl, min=_min, max=_max, Number=tl.tensor, Numbers=tl.tensor)
activated, adam, bounded, ellipse = _formulas.activated, _formulas.adam, _formulas.bounded, _formulas.ellipse
pull, radii, row_gradient, shows = _formulas.pull, _formulas.radii, _formulas.row_gradient, _formulas.shows
dot, ssim_slopes = _formulas.dot, _formulas.ssim_slopes
BLOCK = 128  # a thread for each item


def _launch(kernel: Any, count: int, *arguments: Any) -> None:
    """Over `count` items. Triton launches on the current GPU, wherever the tensors are."""
    if count:
        with torch.cuda.device_of(arguments[0]):
            kernel[(triton.cdiv(count, BLOCK),)](*arguments, count, BLOCK)


# Triton would compile a kernel again for a count that is 1 or a multiple of 16.
_kernel = triton.jit(do_not_specialize=["count"])


@triton.jit
def _items(count, block: tl.constexpr):
    n = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block)
    return n, n < count


@triton.jit
def _load(first, width: tl.constexpr, live):
    """A tuple of neighbours. Ones stand in for the dead, since a quaternion of zeros divides by zero."""
    values = ()
    for k in tl.static_range(width):
        values += (tl.load(first + k, live, 1.0),)
    return values


@_kernel
def _place(table, ellipses, depths, lens, raw: tl.constexpr, count, block: tl.constexpr):
    n, live = _items(count, block)
    drawn = live & shows(_load(table + 14 * n, 3, live), lens)
    splat = _load(table + 14 * n, 14, drawn)
    if raw:
        splat = activated(splat)
    values = ellipse(splat, lens)
    for k in tl.static_range(9):
        tl.store(ellipses + 9 * n + k, values[k], drawn)
    tl.store(depths + n, tl.where(drawn, values[9], 0.0), live)


def place(table: Tensor, camera: Camera, raw: bool = False) -> Placed:
    placed = Placed(slice(None), table.new_empty(len(table), 9), table.new_empty(len(table)))
    _launch(_place, len(table), table.contiguous(), placed.ellipses, placed.depths, lens_of(camera), raw)
    return placed


@triton.jit
def _touched(centre, radius, tiles, side: tl.constexpr):
    """The first tile along an axis, and how many."""
    first, last = (centre - radius + 0.5) / side, (centre + radius - 0.5) / side
    start, end = tl.maximum(first, 0.0).to(tl.int32), tl.minimum(last + 1, tiles).to(tl.int32)
    return start, tl.where((first < tiles) & (last >= 0), tl.maximum(end - start, 0), 0)  # no NaN touches any


@_kernel
def _span(ellipses, depths, spans, columns, lines, side: tl.constexpr, faintest, count, block: tl.constexpr):
    n, live = _items(count, block)
    drawn = tl.load(depths + n, live, 0.0) > 0
    u, v, a, b, c, opacity = _load(ellipses + 9 * n, 6, drawn)
    reach = radii(a, b, c, tl.log(tl.maximum(opacity / faintest, 1.0)))
    left, wide = _touched(u, reach[0], columns, side)
    top, high = _touched(v, reach[1], lines, side)
    tl.store(spans + n, tl.where(drawn, wide * high, 0), live)
    tl.store(spans + count + n, top * tl.maximum(columns, lines).to(tl.int32) + left, drawn)
    tl.store(spans + count + count + n, wide, drawn)


@_kernel
def _pair(keys, owners, ends, counts, corners, widths, depths, across, count, block: tl.constexpr):
    """A key for each splat and tile: the tile's number above the depth's bits, which order as the depth does."""
    n, live = _items(count, block)
    owner = tl.load(owners + n, live, 0)
    rank, wide = n - tl.load(ends + owner) + tl.load(counts + owner), tl.load(widths + owner, live, 1)
    number = tl.load(corners + owner) + rank // wide * across + rank % wide
    tl.store(keys + n, (number << 32) + tl.load(depths + owner).to(tl.int32, bitcast=True), live)


def tile(ellipses: Tensor, depths: Tensor, size: int, height: int | None = None) -> Tiles:
    (columns, lines, across), spans = grid(size, height), depths.new_empty(3, len(depths), dtype=torch.int32)
    _launch(_span, len(depths), ellipses.contiguous(), depths, spans, float(columns), float(lines), TILE, MIN_ALPHA)
    ends = spans[0].cumsum(0)
    pairs = int(ends[-1]) if len(ends) else 0
    owners = torch.searchsorted(ends, torch.arange(pairs, device=ends.device), right=True, out_int32=True)
    keys = ends.new_empty(pairs)
    _launch(_pair, pairs, keys, owners, ends, *spans, depths, across)
    keys, order = keys.sort(stable=True)
    bounds = torch.arange(0, (across**2 + 1) << 32, 1 << 32, device=keys.device)
    return Tiles(across, torch.searchsorted(keys, bounds, out_int32=True), owners.index_select(0, order))


@_kernel
def _windows(
    image, truth, weights, slopes, height, width, rows, columns, constants,
    taps: tl.constexpr, stride: tl.constexpr, count, block: tl.constexpr,
):  # fmt: skip
    n, live = _items(count, block)
    corner = (n // (rows * columns) * height + n // columns % rows * stride) * width + n % columns * stride
    a = tl.zeros([block], tl.float32)
    b, squares, product = a, a, a
    for down in range(taps):
        for across in tl.static_range(taps):
            at, weight = corner + (down * width + across), tl.load(weights + down) * tl.load(weights + across)
            x, y = tl.load(image + at, live, 0.0), tl.load(truth + at, live, 0.0)
            a += weight * x
            b += weight * y
            squares += weight * (x * x + y * y)
            product += weight * x * y
    values = ssim_slopes(a, b, squares, product, constants[0], constants[1])
    for k in tl.static_range(3):
        tl.store(slopes + 3 * n + k, values[k], live)


@_kernel
def _pixels(
    image, truth, weights, slopes, gradient, height, width, rows, columns, gains,
    taps: tl.constexpr, stride: tl.constexpr, count, block: tl.constexpr,
):  # fmt: skip
    n, live = _items(count, block)
    channel, v, u = n // (height * width), n // width % height, n % width
    x, y = tl.load(image + n, live, 0.0), tl.load(truth + n, live, 0.0)
    total = tl.zeros([block], tl.float32)
    for up in range((taps + stride - 1) // stride):
        for back in tl.static_range((taps + stride - 1) // stride):
            row, column, down, across = v // stride - up, u // stride - back, v % stride + up * stride, u % stride
            across += back * stride
            under = live & (row >= 0) & (row < rows) & (column >= 0) & (column < columns)
            under &= (down < taps) & (across < taps)
            s0, s1, s2 = _load(slopes + 3 * ((channel * rows + row) * columns + column), 3, under)
            total += (
                tl.load(weights + down, under, 0.0) * tl.load(weights + across, under, 0.0) * (s0 + s1 * x + s2 * y)
            )
    tl.store(gradient + n, gains[0] * ((x > y).to(tl.float32) - (x < y).to(tl.float32)) + gains[1] * total, live)


@cache
def _weights(device: torch.device) -> Tensor:
    return torch.tensor(WINDOW, device=device)


def loss_gradient(image: Tensor, truth: Tensor) -> Tensor:
    rows, columns, gain = windows(image)
    slopes, gradient = image.new_empty(3, rows, columns, 3), image.new_empty(image.shape)
    given = image.contiguous(), truth.contiguous(), _weights(image.device), slopes
    sizes, window = (*image.shape[1:], rows, columns), (len(WINDOW), STRIDE)
    _launch(_windows, 3 * rows * columns, *given, *sizes, CONSTANTS, *window)
    _launch(_pixels, image.numel(), *given, gradient, *sizes, ((1 - SSIM_WEIGHT) / 3, gain), *window)
    return gradient


@_kernel
def _update(
    table, means, squares, largest, updates, pulls, sightings, depths, ellipses, slopes,
    lens, rates, decays, betas, floor, count, block: tl.constexpr,
):  # fmt: skip
    n, live = _items(count, block)
    drawn = tl.load(depths + n, live, 0.0) > 0
    row, shape = _load(table + 14 * n, 14, drawn), _load(ellipses + 9 * n + 2, 3, drawn)
    slope = _load(slopes + 9 * n, 9, drawn)
    gradient, distance = row_gradient(row, lens, shape, slope), tl.sqrt(dot(row, row))
    done = tl.load(updates + n, drawn, 0.0) + 1
    unbias = 1 / (1 - tl.exp(done * tl.log(betas[0]))), 1 / (1 - tl.exp(done * tl.log(betas[1])))
    moved = ()
    for k in tl.static_range(14):
        at, size = 14 * n + k, rates[k] * distance if k < 3 else rates[k]
        mean, square = tl.load(means + at, drawn, 0.0), tl.load(squares + at, drawn, 0.0)
        mean, square, steps = adam(gradient[k] * size, mean, square, (1 - betas[0], 1 - betas[1]), unbias, floor)
        tl.store(means + at, mean, drawn)
        tl.store(squares + at, square, drawn)
        moved += (row[k] - steps * size * decays[k],)
    moved, pulled = bounded(moved, tl.load(largest + n, drawn, 0.0)), pull(shape, slope, lens)
    for k in tl.static_range(14):
        tl.store(table + 14 * n + k, moved[k], drawn)
    tl.store(updates + n, done, drawn)
    tl.store(pulls + n, tl.load(pulls + n, drawn, 0.0) + pulled, drawn)
    tl.store(sightings + n, tl.load(sightings + n, drawn, 0.0) + (pulled > 0).to(tl.float32), drawn)


def update(optimiser: SplatOptimiser, camera: Camera, placed: Placed, slopes: Tensor, elapsed: float) -> None:
    tensors = *optimiser.state, placed.depths, placed.ellipses, slopes.contiguous()
    _launch(_update, len(slopes), *tensors, lens_of(camera), *optimiser.rates(elapsed), BETAS, EPSILON**2)
