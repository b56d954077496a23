"""numba: each splat is read once for its ellipse, and once for its gradient and its step."""

import math

import numpy as np
import torch
from numba.np.unsafe import ndarray
from numpy import float32 as f32
from torch import Tensor

from ...base.jit import Kernel, kernel, prange, threaded_kernel
from ...metrics.image import CONSTANTS, WINDOW
from ...sphere.cameras import Camera
from ..optimiser import BETAS, EPSILON, SplatOptimiser
from ..tiles import MIN_ALPHA, TILE, Tiles, grid
from .engine import SSIM_WEIGHT, STRIDE, Placed, windows
from .formulas import Numbers, compiled, lens_of

to_fixed_tuple: Kernel = ndarray.to_fixed_tuple
_formulas = compiled(kernel)
activated, adam, bounded, ellipse = _formulas.activated, _formulas.adam, _formulas.bounded, _formulas.ellipse
pull, radii, row_gradient, shows = _formulas.pull, _formulas.radii, _formulas.row_gradient, _formulas.shows
dot, ssim_slopes = _formulas.dot, _formulas.ssim_slopes
RUN = 1024  # splats that a thread takes at a time
LOG_BETAS, FLOOR = (f32(math.log(BETAS[0])), f32(math.log(BETAS[1]))), f32(EPSILON**2)
WEIGHTS, TAPS = np.array(WINDOW, f32), len(WINDOW)


@kernel
def _lens(lens: np.ndarray) -> Numbers:
    """As tuples, which numba cannot hand to its threads."""
    v = to_fixed_tuple(lens, 18)
    return v[0:3], v[3:6], v[6:9], v[9:12], v[12:15], v[15:18]


@threaded_kernel
def _find(table: np.ndarray, lens: np.ndarray, found: np.ndarray) -> None:
    for n in prange(len(table)):
        found[n] = shows((table[n, 0], table[n, 1], table[n, 2]), _lens(lens))


@threaded_kernel
def _place(
    table: np.ndarray, index: np.ndarray, lens: np.ndarray, raw: bool, ellipses: np.ndarray, depths: np.ndarray
) -> None:
    for n in prange(len(index)):
        row = to_fixed_tuple(table[index[n]], 14)
        values = ellipse(activated(row) if raw else row, _lens(lens))
        for field in range(9):
            ellipses[n, field] = values[field]
        depths[n] = values[9]


def place(table: Tensor, camera: Camera, raw: bool = False) -> Placed:
    lens, found = np.ravel(lens_of(camera)), np.empty(len(table), bool)
    _find(table.numpy(), lens, found)
    index = np.flatnonzero(found)
    placed = Placed(torch.from_numpy(index), table.new_empty(len(index), 9), table.new_empty(len(index)))
    _place(table.numpy(), index, lens, raw, placed.ellipses.numpy(), placed.depths.numpy())
    return placed


@threaded_kernel
def _span(ellipses: np.ndarray, columns: int, lines: int, spans: np.ndarray) -> None:
    """Each one's first column of tiles, the one after its last, and the same for lines."""
    for n in prange(len(ellipses)):
        strength = math.log(max(ellipses[n, 5], f32(MIN_ALPHA)) * f32(1 / MIN_ALPHA))
        reach = radii(ellipses[n, 2], ellipses[n, 3], ellipses[n, 4], strength)
        for axis, count in enumerate((columns, lines)):
            first, last = (ellipses[n, axis] - reach[axis] + 0.5) / TILE, (ellipses[n, axis] + reach[axis] - 0.5) / TILE
            touches = (first < count) & (last >= 0)  # which no NaN does
            spans[n, 2 * axis] = int(max(first, 0.0)) if touches else 0
            spans[n, 2 * axis + 1] = int(min(last + 1, count)) if touches else 0


@kernel
def _deal(spans: np.ndarray, order: np.ndarray, across: int) -> tuple[np.ndarray, np.ndarray]:
    """A counting sort by tile, of the splats taken in `order`."""
    ends = np.zeros(across * across + 2, np.int32)
    for n in range(len(spans)):
        for line in range(spans[n, 2], spans[n, 3]):
            for column in range(spans[n, 0], spans[n, 1]):
                ends[line * across + column + 2] += 1
    for number in range(1, len(ends)):
        ends[number] += ends[number - 1]
    members = np.empty(ends[-1], np.int32)
    for n in order:
        for line in range(spans[n, 2], spans[n, 3]):
            for column in range(spans[n, 0], spans[n, 1]):
                members[ends[line * across + column + 1]] = n
                ends[line * across + column + 1] += 1
    return ends[:-1], members


def tile(ellipses: Tensor, depths: Tensor, size: int, height: int | None = None) -> Tiles:
    (columns, lines, across), spans = grid(size, height), np.empty((len(ellipses), 4), np.int16)
    _span(ellipses.contiguous().numpy(), columns, lines, spans)
    # Positive floats order as their bits do, and numpy sorts numbers several times faster than it ranks them.
    keys = depths.numpy().view(np.int32).astype(np.int64) << 32 | np.arange(len(depths))
    keys.sort()
    return Tiles(across, *map(torch.from_numpy, _deal(spans, keys.astype(np.int32), across)))


@kernel
def _window_means(image: np.ndarray, truth: np.ndarray, top: int, count: int) -> np.ndarray:
    """[4, count]: SSIM's moments for one row of windows."""
    columns, means = np.zeros((4, image.shape[1]), f32), np.zeros((4, count), f32)
    for tap in range(TAPS):
        weight, xs, ys = WEIGHTS[tap], image[top + tap], truth[top + tap]
        for u in range(len(xs)):
            x, y = xs[u], ys[u]
            columns[0, u] += weight * x
            columns[1, u] += weight * y
            columns[2, u] += weight * (x * x + y * y)
            columns[3, u] += weight * x * y
    for moment in range(4):
        for tap in range(TAPS):
            for window in range(count):
                means[moment, window] += WEIGHTS[tap] * columns[moment, STRIDE * window + tap]
    return means


@threaded_kernel
def _windows(image: np.ndarray, truth: np.ndarray, count: int, shares: np.ndarray) -> None:
    """Fills [3, rows of windows, 3, W] with `ssim_slopes`, spread over the columns under each window."""
    rows, width = shares.shape[1], shares.shape[3]
    for job in prange(3 * rows):
        channel, row = divmod(np.int64(job), rows)
        means = _window_means(image[channel], truth[channel], STRIDE * row, count)
        slopes = np.empty((3, count), f32)
        for n in range(count):
            slopes[0, n], slopes[1, n], slopes[2, n] = ssim_slopes(
                means[0, n], means[1, n], means[2, n], means[3, n], f32(CONSTANTS[0]), f32(CONSTANTS[1])
            )
        for term in range(3):
            phases = np.zeros((STRIDE, width), f32)  # column u is at [u % STRIDE, u // STRIDE], so that loops are dense
            for tap in range(TAPS):
                into = phases[tap % STRIDE, tap // STRIDE :]
                for n in range(count):
                    into[n] += WEIGHTS[tap] * slopes[term, n]
            for phase in range(STRIDE):
                for n in range((width - phase + STRIDE - 1) // STRIDE):
                    shares[channel, row, term, STRIDE * n + phase] = phases[phase, n]


@threaded_kernel
def _pixels(image: np.ndarray, truth: np.ndarray, shares: np.ndarray, gain: float, gradient: np.ndarray) -> None:
    height, plain = image.shape[1], f32((1 - SSIM_WEIGHT) / 3)
    for job in prange(3 * height):
        channel, v = divmod(np.int64(job), height)
        xs, ys, out = image[channel, v], truth[channel, v], gradient[channel, v]
        for u in range(len(out)):
            out[u] = plain * (f32(xs[u] > ys[u]) - f32(xs[u] < ys[u]))
        for row in range(max(v - TAPS + STRIDE, 0) // STRIDE, min(v // STRIDE + 1, shares.shape[1])):
            weight, share = f32(gain) * WEIGHTS[v - STRIDE * row], shares[channel, row]
            for u in range(len(out)):
                out[u] += weight * (share[0, u] + share[1, u] * xs[u] + share[2, u] * ys[u])


def loss_gradient(image: Tensor, truth: Tensor) -> Tensor:
    rows, columns, gain = windows(image)
    shares, gradient = np.empty((3, rows, 3, image.shape[2]), f32), image.new_empty(image.shape)
    pictures = image.contiguous().numpy(), truth.contiguous().numpy()
    _windows(*pictures, columns, shares)
    _pixels(*pictures, shares, gain, gradient.numpy())
    return gradient


@threaded_kernel
def _update(
    table: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
    largest: np.ndarray,
    updates: np.ndarray,
    pulls: np.ndarray,
    sightings: np.ndarray,
    index: np.ndarray,
    ellipses: np.ndarray,
    slopes: np.ndarray,
    flat_lens: np.ndarray,
    rates: np.ndarray,
) -> None:
    blend = f32(1 - BETAS[0]), f32(1 - BETAS[1])
    for run in prange((len(index) + RUN - 1) // RUN):
        wide, gradient, sizes = np.empty(14), np.empty(14, f32), rates[0].copy()
        lens = _lens(flat_lens)
        for entry in range(run * RUN, min((run + 1) * RUN, len(index))):
            n, shape = index[entry], (ellipses[entry, 2], ellipses[entry, 3], ellipses[entry, 4])
            for k in range(9):
                wide[k] = slopes[entry, k]
            row, slope = to_fixed_tuple(table[n], 14), to_fixed_tuple(wide, 9)
            found, distance = row_gradient(row, lens, shape, slope), math.sqrt(dot(row, row))
            for k in range(14):
                gradient[k], sizes[k] = found[k], rates[0, k] * (distance if k < 3 else f32(1))
            updates[n] += 1
            left = math.exp(updates[n] * LOG_BETAS[0]), math.exp(updates[n] * LOG_BETAS[1])
            unbias = f32(1) / (f32(1) - left[0]), f32(1) / (f32(1) - left[1])
            for k in range(14):
                mean, square, steps = adam(gradient[k] * sizes[k], means[n, k], squares[n, k], blend, unbias, FLOOR)
                means[n, k], squares[n, k], wide[k] = mean, square, table[n, k] - steps * sizes[k] * rates[1, k]
            moved = bounded(to_fixed_tuple(wide, 14), largest[n])
            for k in range(14):
                table[n, k] = moved[k]
            pulled = pull(shape, slope, lens)
            pulls[n] += pulled
            sightings[n] += pulled > 0


def update(optimiser: SplatOptimiser, camera: Camera, placed: Placed, slopes: Tensor, elapsed: float) -> None:
    assert isinstance(placed.index, Tensor)
    arrays = (tensor.numpy() for tensor in (*optimiser.state, placed.index, placed.ellipses, slopes.contiguous()))
    _update(*arrays, np.ravel(lens_of(camera)), np.array(optimiser.rates(elapsed), f32))
