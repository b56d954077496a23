"""The source panorama's colours, looked up from another position, in bands of rows."""

import math
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from ...base.jit import inline, kernel, prange, threaded_kernel
from ...sphere.directions import length
from ...sphere.images import wrap_pad
from .blend import enlarge
from .rows import HALF, place_row, stretch_row, wrapped
from .view import UNSEEN, View, circles, turned

BAND = 2**19  # pixels that are looked up at a time
MARGIN = 8  # pixels round the source
TAPS = 4  # at most, along each side of a pixel that covers several of the source's
NEARBY = 0.05  # metres from the source, within which a rim still lies on its own background
AROUND = np.ones((3, 3), np.uint8)
STILL = np.zeros((2, 2, 4), np.float32)  # no flow


def places(view: View, flow: np.ndarray, height: int, source_height: int) -> Iterator[tuple[int, np.ndarray]]:
    """For each band of a picture `height` high: its top row, and [2, rows, 2H] columns and rows of the source.

    `flow` is [2, h, 2h]: radians of longitude and of colatitude from a pixel of the picture to its place in the view.
    Where the source saw nothing, the row is UNSEEN.
    """
    inverse, flow = wrap_pad(view.inverse, 1), np.stack([wrap_pad(part, 1) for part in flow])
    pose = np.float32(view.pose.position), np.float32(view.pose.turn), np.float32(view.pose.tear(len(view.inverse)))
    step, (around, up) = BAND // (2 * height), circles(height)
    for top in range(0, height, step):
        band = np.empty((2, min(step, height - top), 2 * height), np.float32)
        _aim(inverse, flow, around, up, *pose, top, source_height, band)
        yield top, band


class Source:
    def __init__(self, image: np.ndarray, rim: np.ndarray | None = None) -> None:
        """`rim` holds the marks of `relief`, of any size."""
        self.height, self._padded, self._rim = len(image), wrap_pad(image, MARGIN), rim

    def paint(self, view: View, flow: np.ndarray, frame: np.ndarray, height: int) -> np.ndarray:
        """The frame at that height, with the source's colours wherever the source saw it.

        The rest is left as it was, so that a gap's border is no edge.
        """
        canvas = frame.copy() if height == len(frame) else enlarge(frame, height)
        bounds = np.stack([cv2.erode(frame, AROUND), cv2.dilate(frame, AROUND)])
        moved = min(float(length(view.pose.position)) / NEARBY, 1.0)
        for top, band in places(view, flow, height, self.height):
            columns, rows = band + np.float32(MARGIN)
            colours = cv2.remap(self._padded, columns, rows, cv2.INTER_CUBIC)
            under = canvas[top : top + len(colours)].copy()
            _lay(self._padded, *band, colours, canvas[top : top + len(colours)])
            if self._rim is not None:
                _tame(self._rim, len(self._rim) / self.height, band, bounds, under, moved, top, canvas)
        return canvas


@threaded_kernel
def _aim(
    inverse: np.ndarray,
    flow: np.ndarray,
    around: np.ndarray,
    up: np.ndarray,
    position: np.ndarray,
    turn: np.ndarray,
    tear: float,
    top: int,
    source_height: int,
    band: np.ndarray,
) -> None:
    for index in prange(band.shape[1]):
        v: Any = top + np.int64(index)
        work = np.empty((6, band.shape[2]), np.float32)
        east, south, near, x, y, z = work[0], work[1], work[2], work[3], work[4], work[5]
        stretch_row(flow[0], v, east)
        stretch_row(flow[1], v, south)
        _inverse_row(inverse, v, east, south, tear, near)
        _ray_row(around, up[0, v], up[1, v], east, south, near, position, turn, x, y, z)
        place_row(x, y, z, source_height, band[0, index], band[1, index])
        for u in range(len(near)):
            if near[u] < 0:
                band[1, index, u] = UNSEEN


@kernel
def _inverse_row(padded: np.ndarray, v: int, east: np.ndarray, south: np.ndarray, tear: float, out: np.ndarray) -> None:
    """Linear within a surface; the nearest pixel at a tear or beside a gap."""
    height, width = padded.shape[0] - 2, padded.shape[1] - 2
    scale, per_radian, one = width / len(out), height / math.pi, np.uint32(1)
    for u in range(len(out)):
        column = (u + 0.5) * scale + 0.5 + east[u] * per_radian
        column = column + width if column < 0.5 else column - width if column > width + 0.5 else column
        row = min(max((v + 0.5) * scale + 0.5 + south[u] * per_radian, 1), height)
        left, top = np.uint32(column), np.uint32(row)
        a, b, c, d = padded[top, left], padded[top, left + one], padded[top + one, left], padded[top + one, left + one]
        across, down, least = column - left, row - top, min(a, b, c, d)
        if least < 0 or max(a, b, c, d) - least > tear:
            across, down = np.rint(across), np.rint(down)
        out[u] = (1 - down) * (a + across * (b - a)) + down * (c + across * (d - c))


@inline
def _advance(cosine: float, sine: float, angle: float) -> tuple[Any, Any]:
    """The cosine and sine of an angle that is a little larger."""
    along, across = np.float32(1) - HALF * angle * angle, angle - np.float32(1 / 6) * angle * angle * angle
    return cosine * along - sine * across, sine * along + cosine * across


@kernel
def _ray_row(
    around: np.ndarray,
    level: float,
    rise: float,
    east: np.ndarray,
    south: np.ndarray,
    near: np.ndarray,
    position: np.ndarray,
    turn: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    z: np.ndarray,
) -> None:
    """From the source's camera towards what each pixel shows: position + ray * distance, over the distance."""
    for u in range(len(x)):
        forward, right = _advance(around[0, u], around[1, u], east[u])
        flat, high = _advance(level, rise, -south[u])
        a, b, c = turned(turn, flat * forward, high, flat * right)
        x[u], y[u], z[u] = a + near[u] * position[0], b + near[u] * position[1], c + near[u] * position[2]


@threaded_kernel
def _lay(padded: np.ndarray, columns: np.ndarray, rows: np.ndarray, colours: np.ndarray, canvas: np.ndarray) -> None:
    """Copy what was seen. A pixel that covers several of the source's takes their mean, or it would shimmer."""
    height, width = rows.shape
    around = padded.shape[1] - 2 * MARGIN
    for index in prange(height):
        v: Any = np.int64(index)
        other = v + 1 if v + 1 < height else max(v - 1, 0)
        for u in range(width):
            x, y = columns[v, u], rows[v, u]
            if y == UNSEEN:
                continue
            beside = u + 1 if u + 1 < width else 0
            ax, ay = wrapped(columns[v, beside] - x, around), rows[v, beside] - y
            bx, by = wrapped(columns[other, u] - x, around), rows[other, u] - y
            wide, tall = ax * ax + ay * ay, bx * bx + by * by
            if max(wide, tall) < 1.5**2 or max(abs(ay), abs(by), abs(ax), abs(bx)) > 2 * MARGIN - 4:  # or a tear
                for channel in range(3):
                    canvas[v, u, channel] = colours[v, u, channel]
                continue
            across, down = min(int(math.sqrt(wide) + 0.5), TAPS) or 1, min(int(math.sqrt(tall) + 0.5), TAPS) or 1
            red = green = blue = 0.0
            for i in range(across):
                for j in range(down):
                    s, t = (i + 0.5) / across - 0.5, (j + 0.5) / down - 0.5
                    r, g, b = _linear(padded, x + s * ax + t * bx + MARGIN, y + s * ay + t * by + MARGIN)
                    red, green, blue = red + r, green + g, blue + b
            share = 1 / (across * down)
            canvas[v, u, 0], canvas[v, u, 1] = np.uint8(red * share + 0.5), np.uint8(green * share + 0.5)
            canvas[v, u, 2] = np.uint8(blue * share + 0.5)


@threaded_kernel
def _tame(
    rim: np.ndarray,
    scale: float,
    band: np.ndarray,
    bounds: np.ndarray,
    under: np.ndarray,
    moved: float,
    top: int,
    canvas: np.ndarray,
) -> None:
    """A rim of the old background would outline a thing on a new one, so it is kept to the frame's colours there."""
    shrink = bounds.shape[1] / len(canvas)
    for index in prange(band.shape[1]):
        v: Any = top + np.int64(index)
        for u in range(band.shape[2]):
            column, row = max(band[0, index, u] + 0.5, 0) * scale, max(band[1, index, u] + 0.5, 0) * scale
            i, j = min(int(row), rim.shape[0] - 1), min(int(column), rim.shape[1] - 1)
            if not rim[i, j, 0] or band[1, index, u] == UNSEEN:
                continue
            fade, y, x = _linear(rim, column - 0.5, row - 0.5)[2], int((v + 0.5) * shrink), int((u + 0.5) * shrink)
            for channel in range(3):
                colour = raw = canvas[v, u, channel]
                if rim[i, j, 1]:
                    colour = min(max(colour, bounds[0, y, x, channel]), bounds[1, y, x, channel])
                tamed = (1 - fade) * colour + fade * under[index, u, channel]
                canvas[v, u, channel] = np.uint8((1 - moved) * raw + moved * tamed + 0.5)


@inline
def _linear(image: np.ndarray, column: float, row: float) -> tuple[float, float, float]:
    column, row = min(max(column, 0), image.shape[1] - 1.001), min(max(row, 0), image.shape[0] - 1.001)
    u, v = np.uint32(column), np.uint32(row)
    x, y, w, z = column - u, row - v, u + np.uint32(1), v + np.uint32(1)
    a, b, c, d = (1 - x) * (1 - y), x * (1 - y), (1 - x) * y, x * y
    return (
        a * image[v, u, 0] + b * image[v, w, 0] + c * image[z, u, 0] + d * image[z, w, 0],
        a * image[v, u, 1] + b * image[v, w, 1] + c * image[z, u, 1] + d * image[z, w, 1],
        a * image[v, u, 2] + b * image[v, w, 2] + c * image[z, u, 2] + d * image[z, w, 2],
    )
