"""Distance for one frame from its neighbours: a sweep over spheres, smoothed by semi-global matching."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from ..base.jit import inline, kernel, prange, threaded_kernel
from ..sphere.directions import panorama_rays, pixel_at
from ..sphere.images import blur, dilate, wrap_pad

LEVELS = 128
NEAREST = 0.15  # of the usual distance in view
CURVE = 0.85  # levels are finer for what is far: this share of their inverse distance grows as a square
# Costs are in grey levels, summed over the three channels.
WORST = 72  # that one neighbour can give: it may be looking at something else
SLOPE, LEAP = 8, 96  # for a change of one level from pixel to pixel, and of more
DOUBT, WRONG = 16.0, 30.0  # over a few pixels: a guess is searched again above the first, and no answer above the other
PULL_LEVELS = 4  # a guess pulls no harder from farther away than this
LANES = np.uint64(255)
COUNTED = 1 << 16  # added to each cost that is not masked, so that one sum has their total and their number
UNSEEN = 12  # of a neighbour that is masked there, over a pixel's best


@dataclass(frozen=True)
class Stereo:
    picture: np.ndarray  # [H, W, 3] bytes
    others: np.ndarray  # [V, H + 2, W + 2] of `pack`
    offsets: np.ndarray  # [V, 3] from each of them to this frame, metres
    later: np.ndarray  # [V] whether each comes after it. What hides a thing on one side seldom does on the other.
    usual: float  # metres to what it shows
    masked: np.ndarray  # [H, W] its own pixels that show nothing, and so cost nothing at any distance

    def mismatch(self, inverse: np.ndarray) -> np.ndarray:
        """[H, W]: the cost of a map of inverse distances, over a few pixels."""
        costs = self._costs(np.arange(inverse.size), inverse.reshape(-1, 1))
        return blur(costs.reshape(inverse.shape).astype(np.float32), 1.2)

    def solve(self, guess: np.ndarray, pull: np.ndarray, unknown: np.ndarray, least: np.ndarray) -> np.ndarray:
        """Inverse distance [H, W], no lower than `least`. The guess is kept, to the bit, where it does as well.

        Only what is `unknown`, or plainly wrong, is searched. `pull` is the cost of leaving the guess.
        """
        before = self.mismatch(guess)
        searched = dilate(unknown | (before > DOUBT), 2)
        pixels, rows = np.flatnonzero(searched), np.full(guess.shape, -1, np.int32)
        rows[searched] = np.arange(len(pixels))
        costs, levels = self._costs(pixels, self._inverse(np.arange(LEVELS))[None]), self._level(guess)
        _add_guess(costs, levels[searched], pull[searched], self._level(least)[searched])
        levels[searched] = _best_levels(_smoothed(costs, rows, levels, self.picture))
        levels = cv2.bilateralFilter(cv2.medianBlur(wrap_pad(levels, 4), 5), 7, 1.0, 3)[4:-4, 4:-4]
        found = self._inverse(levels)
        close = (np.abs(levels - self._level(guess)) < 1) & (pull > 0)
        return np.where(searched & ~(close & (before < self.mismatch(found) + pull)), found, guess)

    def sure(self, inverse: np.ndarray) -> np.ndarray:
        """[H, W]: where a map matches, and would not if it were a little nearer or farther."""
        levels, own = self._level(inverse), self.mismatch(inverse)
        moved = (self.mismatch(self._inverse(levels + shift)) for shift in (-PULL_LEVELS, PULL_LEVELS))
        return (own < WRONG) & (np.minimum(*moved) > 1.3 * own + 1)

    def _inverse(self, levels: np.ndarray) -> np.ndarray:
        share = levels / (LEVELS - 1)
        return (share * (CURVE * share + 1 - CURVE) / (NEAREST * self.usual)).astype(np.float32)

    def _level(self, inverse: np.ndarray) -> np.ndarray:
        root = np.sqrt((1 - CURVE) ** 2 + 4 * CURVE * NEAREST * self.usual * inverse)
        return ((root - 1 + CURVE) * ((LEVELS - 1) / (2 * CURVE))).astype(np.float32)

    def _costs(self, pixels: np.ndarray, inverse: np.ndarray) -> np.ndarray:
        """[N, D] for inverse distances [N or 1, D]."""
        costs, rays = np.empty((len(pixels), inverse.shape[1]), np.int16), panorama_rays(len(self.picture))
        own = rays.reshape(-1, 3)[pixels], self.picture.reshape(-1, 3)[pixels]
        _match(*own, inverse, self.others, self.offsets.astype(np.float32), self.later, costs)
        costs[self.masked.take(pixels)] = 0
        return costs


def pack(picture: np.ndarray, masked: np.ndarray) -> np.ndarray:
    """Each pixel as one number with 16 bits to a channel, so that one product weighs all three, and the mask."""
    return wrap_pad(np.dstack([picture, masked]), 1).astype("<u2").view("<u8")[..., 0]


@inline
def _difference(packed: np.ndarray, column: int, row: int, colour: np.ndarray) -> int:
    """COUNTED plus that from the bilinear colour at a place given in sixteenths of a pixel; 0 if it is masked."""
    u, v, right, down = np.uint64(column >> 4), np.uint64(row >> 4), np.uint64(column & 15), np.uint64(row & 15)
    one, whole = np.uint64(1), np.uint64(16)
    upper = packed[v, u] * (whole - right) + packed[v, u + one] * right
    lower = packed[v + one, u] * (whole - right) + packed[v + one, u + one] * right
    mixed, total = upper * (whole - down) + lower * down + np.uint64(0x80_0080_0080), 0
    for channel in range(3):
        total += abs(np.int64((mixed >> np.uint64(16 * channel + 8)) & LANES) - np.int64(colour[channel]))  # type: ignore[assignment]
    return 0 if mixed >> np.uint64(48) else COUNTED + min(total, WORST)


@kernel
def _combine(sums: np.ndarray, views: int, costs: np.ndarray) -> None:
    """One pixel's [D] costs, from [2, D] sums over the neighbours before it and after."""
    most, fair = 0, 0
    for k in range(len(costs)):
        before, after, early, late = (
            sums[0, k] // COUNTED,
            sums[1, k] // COUNTED,
            sums[0, k] % COUNTED,
            sums[1, k] % COUNTED,
        )
        mean = (early + late) / max(before + after, 1)
        best = min(early / before, late / after) if min(before, after) >= 2 else mean
        costs[k] = 0.7 * best + 0.3 * mean + 0.5
        if before + after > most or (before + after == most > 0 and costs[k] < fair):
            most, fair = before + after, costs[k]
    # Few views often match by chance. So a masked one costs a little more than the best match that is seen most fully.
    fair += UNSEEN * (len(costs) > 1 or not most)
    for k in range(len(costs)):
        seen = (sums[0, k] + sums[1, k]) // COUNTED
        if seen < views:
            costs[k] = (costs[k] * seen + fair * (views - seen)) / views + 0.5


@threaded_kernel
def _match(
    rays: np.ndarray,
    colours: np.ndarray,
    inverse: np.ndarray,
    others: np.ndarray,
    offsets: np.ndarray,
    later: np.ndarray,
    costs: np.ndarray,
) -> None:
    height, levels, batch = others.shape[1] - 2, inverse.shape[1], 256
    for first in prange((len(rays) + batch - 1) // batch):
        columns, rows, sums = np.empty(levels, np.int32), np.empty(levels, np.int32), np.empty((2, levels), np.int32)
        for n in range(first * batch, min((first + 1) * batch, len(rays))):
            tried, colour, x, y, z = inverse[n % len(inverse)], colours[n], rays[n, 0], rays[n, 1], rays[n, 2]
            sums[:] = 0
            for view in range(len(others)):
                dx, dy, dz, side = offsets[view, 0], offsets[view, 1], offsets[view, 2], sums[int(later[view])]
                for k in range(levels):  # apart from the lookups, so that it is vectorised
                    column, row = pixel_at(x + tried[k] * dx, y + tried[k] * dy, z + tried[k] * dz, height)
                    columns[k], rows[k] = 16 * column + 16.5, 16 * row + 16.5
                packed = others[view]
                for k in range(levels):
                    side[k] += _difference(packed, columns[k], rows[k], colour)
            _combine(sums, len(others), costs[n])


@threaded_kernel
def _add_guess(costs: np.ndarray, guess: np.ndarray, pull: np.ndarray, least: np.ndarray) -> None:
    for n in prange(len(costs)):
        for k in range(LEVELS):
            costs[n, k] += pull[n] * min(abs(k - guess[n]) / PULL_LEVELS, 1) + 0.5 + 2 * WORST * (k + 1 < least[n])


@kernel
def _follow(costs: np.ndarray, rows: np.ndarray, levels: np.ndarray, colours: np.ndarray, sums: np.ndarray) -> None:
    """Add the cheapest way along one line of pixels to `sums`. Where `rows` is -1 the level is known."""
    path, previous = np.zeros(LEVELS + 2, np.int16), np.zeros(LEVELS + 2, np.int16)
    path[0] = path[-1] = previous[0] = previous[-1] = 4 * LEAP
    for n in range(len(rows)):
        if rows[n] < 0:
            continue
        contrast = 0
        for channel in range(3):
            contrast += abs(int(colours[n, channel]) - int(colours[max(n - 1, 0), channel]))
        leap: Any = np.int16(max(LEAP * 32 // (32 + contrast), 3 * SLOPE))  # depth edges are mostly colour edges
        if n and rows[n - 1] < 0:
            previous[1:-1] = LEAP
            previous[1 + min(int(levels[n - 1] + 0.5), LEVELS - 1)] = 0
        own, total, lowest, slope = costs[rows[n]], sums[rows[n]], previous.min(), np.int16(SLOPE)
        for k in range(LEVELS):
            beside: Any = np.int16(min(previous[k], previous[k + 2]) + slope)
            path[k + 1] = own[k] + min(min(previous[k + 1], beside), np.int16(lowest + leap)) - lowest
            total[k] += path[k + 1]
        path, previous = previous, path


@threaded_kernel
def _smoothed(costs: np.ndarray, rows: np.ndarray, levels: np.ndarray, picture: np.ndarray) -> np.ndarray:
    sums = np.zeros(costs.shape, np.int16)
    for v in prange(rows.shape[0]):
        _follow(costs, rows[v, ::1], levels[v, ::1], picture[v, ::1], sums)
        _follow(costs, rows[v, ::-1], levels[v, ::-1], picture[v, ::-1], sums)
    for u in prange(rows.shape[1]):
        _follow(costs, rows[:, u], levels[:, u], picture[:, u], sums)
        _follow(costs, rows[::-1, u], levels[::-1, u], picture[::-1, u], sums)
    return sums


def _best_levels(sums: np.ndarray) -> np.ndarray:
    """Between whole levels, by a V through the best and its neighbours."""
    best = sums.argmin(1)
    left, middle, right = np.take_along_axis(sums, (best[:, None] + [-1, 0, 1]).clip(0, LEVELS - 1), 1).T
    return (best + (left - right) / (2 * (np.maximum(left, right) - middle)).clip(min=1)).clip(0, LEVELS - 1)
