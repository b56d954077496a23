"""Cut charts into right triangles by halving them (Evans et al., 2001): large where flat, and without cracks."""

from bisect import bisect_left
from dataclasses import dataclass

import cv2
import numpy as np

from ..sphere.directions import dot, unit
from .charts import SAME, Chart, unproject

TOLERANCES = 1e-3 * 2.0 ** np.arange(0, 32, 1 / 16)  # relative errors in depth, times pixels; finest first
JUMP = 0.05  # the most that an error counts for: a deep outline shows no more than a shallow one
STEEP = 0.3  # cosine to the ray, under which a triangle on an outline is a curtain between two surfaces


@dataclass(frozen=True)
class Sheet:
    """Triangles over one chart."""

    chart: Chart
    pixels: np.ndarray  # [N, 3, 2] column and row of each corner, anticlockwise as the camera sees them
    inverse: np.ndarray  # [N, 3] one over its depth

    def corners(self) -> np.ndarray:
        """[N, 3, 3]"""
        return unproject(self.chart.camera, self.pixels, self.inverse)


def triangulate_charts(charts: list[Chart], budget: int) -> list[Sheet]:
    """With one tolerance for all, the finest within the budget. Charts are 2^n + 1 pixels a side."""
    cutters = [_Cutter(chart) for chart in charts[: budget // 2]]

    def fits(tolerance: float) -> bool:
        left = budget
        return all((left := left - len(cutter.cut(tolerance, left))) >= 0 for cutter in cutters)

    tolerance = TOLERANCES[bisect_left(TOLERANCES[:-1], True, key=fits)]
    sheets = [_sheet(cutter.chart, cutter.cut(tolerance, budget)) for cutter in cutters]
    return [sheet for sheet in sheets if len(sheet.pixels)]


class _Cutter:
    def __init__(self, chart: Chart) -> None:
        self.chart, self.errors, self.wanted = chart, _errors(chart.inverse), cv2.integral(chart.wanted.view(np.uint8))

    def cut(self, tolerance: float, most: int) -> np.ndarray:
        """[N, 3, 2] corners, the right angle last. It gives up once there are more than `most`."""
        end, finished = len(self.errors) - 1, list[np.ndarray]()
        pending = np.array([[[end, end], [0, 0], [0, end]], [[0, 0], [end, end], [end, 0]]], np.int32)
        while len(pending):
            pending = pending[_touches(self.wanted, pending)]
            if len(pending) + sum(len(part) for part in finished) > most:
                return np.concatenate([*finished, pending])
            twice = pending[:, 0] + pending[:, 1]
            u, v = twice.T // 2
            split = (twice[:, 0] % 2 == 0) & (self.errors[v, u] > tolerance)
            finished.append(pending[~split])
            (a, b, c), middle = pending[split].swapaxes(0, 1), twice[split] // 2
            pending = np.concatenate([np.stack([c, a, middle], 1), np.stack([b, c, middle], 1)])
        return np.concatenate(finished)


def _errors(inverse: np.ndarray) -> np.ndarray:
    """[S, S]: what is lost without each pixel as a corner, or without any of those that need it as one."""
    errors, step = np.zeros_like(inverse), 1

    def lost(middle: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Inverse depth is linear across a plane."""
        nearest = np.maximum(np.maximum(a, b), middle).clip(min=1e-9)
        return step * np.minimum(np.abs(middle - (a + b) / 2) / nearest, JUMP)

    while step < len(inverse) - 1:
        grid, level = inverse[::step, ::step], errors[::step, ::step]
        # The middles of the sides of squares, which are needed by the centres of the smaller squares round them.
        below = np.zeros_like(level)
        if step > 1:
            centres = np.pad(errors[step // 2 :: step, step // 2 :: step], 1)
            below = np.maximum.reduce([centres[:-1, :-1], centres[:-1, 1:], centres[1:, :-1], centres[1:, 1:]])
        for values, out, least in (grid, level, below), (grid.T, level.T, below.T):
            rows = values[::2]
            out[::2, 1::2] = np.maximum(lost(rows[:, 1::2], rows[:, :-1:2], rows[:, 2::2]), least[::2, 1::2])
        # Then the squares' centres. Their diagonals alternate as on a chessboard.
        ends, middle = grid[::2, ::2], grid[1::2, 1::2]
        falling = np.indices(middle.shape).sum(0) % 2 == 0
        own = np.where(falling, lost(middle, ends[:-1, :-1], ends[1:, 1:]), lost(middle, ends[1:, :-1], ends[:-1, 1:]))
        sides = level[:-1:2, 1::2], level[2::2, 1::2], level[1::2, :-1:2], level[1::2, 2::2]
        level[1::2, 1::2] = np.maximum.reduce([2**0.5 * own, *sides])
        step *= 2
    return errors


def _touches(sums: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """[N]: whether the box round each triangle holds a pixel of the mask whose integral is `sums`."""
    a, b, c = triangles.swapaxes(0, 1)
    (left, top), (right, bottom) = np.minimum(np.minimum(a, b), c).T, np.maximum(np.maximum(a, b), c).T + 1
    return sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left] > 0


def _sheet(chart: Chart, pixels: np.ndarray) -> Sheet:
    """A triangle across an outline goes to the side that has two of its corners, so the camera sees no gap."""
    inverse = chart.inverse[pixels[..., 1], pixels[..., 0]]
    middle = np.median(inverse, axis=1, keepdims=True)
    pixels, inverse, middle = (array[middle[:, 0] > 0] for array in (pixels, inverse, middle))
    inverse = np.where(inverse > 0, inverse, middle)
    a, b, c = (unproject(chart.camera, pixels, inverse) - chart.camera.position).swapaxes(0, 1)
    steep = np.abs(dot(unit(np.cross(b - a, c - a)), unit(a + b + c))) < STEEP
    torn = steep & _touches(cv2.integral(chart.outline.view(np.uint8)), pixels)
    return Sheet(chart, pixels, np.where(torn[:, None] & (np.abs(inverse - middle) > SAME * middle), middle, inverse))
