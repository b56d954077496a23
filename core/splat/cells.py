"""Cut a layer into rectangles of pixels: large where colour and shape are plain, single pixels at edges."""

import cv2
import numpy as np

from ..base.jit import kernel
from ..depth.depth import invert
from ..depth.edges import cuts
from ..sphere.images import wrap_pad
from ..surface.layer import Layer

ROOT_ROWS = 64  # the largest cell is this share of the height: viewers drop or distort wider splats
ASPECT = 6
SILHOUETTE = 0.05  # what a depth edge counts for, as a squared step in colour
STRADDLE = 20.0  # the error of one pixel's worth of cell that lies across a depth edge; allowed only by tiny budgets
# Fields of the running sums. The first two, and the next two, are along a row and down a column.
DETAIL, CUTS, PRESENT = 0, 2, 4


class Cells:
    """A layer's detail, summed so that it can be cut at any tolerance."""

    def __init__(self, layer: Layer) -> None:
        self.height, present = len(layer.distance), layer.distance > 0
        inverse, image = invert(layer.distance), layer.image / np.float32(255)
        padded, parted = wrap_pad(inverse, 1), cuts(inverse)
        fields = np.empty((*present.shape, 5), np.float32)
        neighbours = (padded[1:-1, :-2], padded[1:-1, 2:]), (padded[:-2, 1:-1], padded[2:, 1:-1])
        for axis, (before, after) in enumerate(neighbours):
            step = np.diff(image, axis=1 - axis, append=image[-1:] if axis else image[:, :1])
            slope, bend = (after - inverse) * layer.distance, (after + before - 2 * inverse) * layer.distance
            shape = np.minimum(0.05 * slope**2 + (0.03 * self.height / np.pi * bend) ** 2, SILHOUETTE)
            fields[..., DETAIL + axis] = (np.einsum("hwc,hwc->hw", step, step) / 3 + shape) * present
            fields[..., CUTS + axis] = parted[axis]
        fields[..., PRESENT] = present
        self.sums = cv2.integral(fields, sdepth=cv2.CV_64F)
        self.count = int(present.sum())

    def cut(self, tolerance: float) -> np.ndarray:
        """[N, 4] top, bottom, left, right. `tolerance` is the squared error, over a pixel's area, allowed in a cell."""
        cells = np.empty((self.count, 4), np.int32)
        return cells[: _cut(self.sums, tolerance, cells)].copy()


@kernel
def _total(sums: np.ndarray, field: int, top: int, bottom: int, left: int, right: int) -> float:
    return float(
        sums[bottom, right, field] - sums[top, right, field] - sums[bottom, left, field] + sums[top, left, field]
    )


@kernel
def _errors(sums: np.ndarray, top: int, bottom: int, left: int, right: int) -> tuple[float, float]:
    """What is lost by not halving a cell's width, and its height."""
    height, width = sums.shape[0] - 1, sums.shape[1] - 1
    high, wide, narrowing = bottom - top, right - left, np.sin(np.pi * (top + bottom) / (2 * height))
    across, down = (
        _total(sums, CUTS, top, bottom, left, right - 1),
        _total(sums, CUTS + 1, top, bottom - 1, left, right),
    )
    if across + down > 0:
        area = high * wide * max(narrowing, 0.1)
        return STRADDLE * area * across / (across + down), STRADDLE * area * down / (across + down)
    # A splat reaches well past its cell, so what lies round the cell counts too.
    rows = max(top - high // 2, 0), min(bottom + high // 2, height)
    columns = max(left - wide // 2, 0), min(right + wide // 2, width)
    share = high * wide * narrowing / _total(sums, PRESENT, *rows, *columns) / 12
    across = share * (wide * wide - 1) * _total(sums, DETAIL, *rows, *columns)
    down = share * (high * high - 1) * _total(sums, DETAIL + 1, *rows, *columns)
    if wide * narrowing >= ASPECT * high and wide > 1:
        return max(across, down), 0.0
    if high >= ASPECT * wide * narrowing and high > 1:
        return 0.0, max(across, down)
    return across, down


@kernel
def _cut(sums: np.ndarray, tolerance: float, cells: np.ndarray) -> int:
    height, width = sums.shape[0] - 1, sums.shape[1] - 1
    side, count = max(height // ROOT_ROWS, 1), 0
    pending = [(0, 0, 0, 0)][:0]
    for row in range(0, height, side):
        end = min(row + side, height)
        widest = max(np.sin(np.pi * row / height), np.sin(np.pi * end / height))
        span = min(side * 2 ** int(-np.log2(widest)), width // 16)
        for column in range(0, width, span):
            pending.append((row, end, column, min(column + span, width)))
            while pending:
                top, bottom, left, right = pending.pop()
                if _total(sums, PRESENT, top, bottom, left, right) == 0:
                    continue
                across, down = _errors(sums, top, bottom, left, right)
                if max(across, down) <= tolerance:
                    cells[count] = top, bottom, left, right
                    count += 1
                elif across > down:
                    pending.append((top, bottom, (left + right) // 2, right))
                    pending.append((top, bottom, left, (left + right) // 2))
                else:
                    pending.append(((top + bottom) // 2, bottom, left, right))
                    pending.append((top, (top + bottom) // 2, left, right))
    return count


def single_pixels(layer: Layer) -> np.ndarray:
    """The cells of one splat per pixel."""
    rows, columns = np.nonzero(layer.distance)
    return np.stack([rows, rows + 1, columns, columns + 1], 1).astype(np.int32)
