"""Depth edges: finding sharp ones, and sharpening soft ones. Sky is 0, in distance and in inverse distance."""

from typing import Any

import numpy as np

from ..base.jit import kernel, prange, threaded_kernel
from ..sphere.directions import latitudes
from ..sphere.images import dilate, erode, wrap_pad
from .depth import downward, invert

JUMP = 0.03  # relative change between neighbours that slope does not explain, above which they are different things
STEEP = 4.0  # tangent of the angle to the ray beyond which a predicted surface is taken for a blurred edge


@kernel
def _is_cut(before: float, a: float, b: float, after: float, pixel: float) -> bool:
    """Whether neighbours a and b lie on different surfaces, given the pixels beyond them; `pixel` is in radians."""
    if a == 0 or b == 0:
        return a != b
    step, left, right, scale = b - a, a - before, after - b, max(a, b)
    if abs(step) > max(3 * JUMP, 20 * pixel) * scale:  # so steep that only an unbroken plane is believed
        return max(abs(step - left), abs(step - right)) > 0.3 * abs(step)
    # On a plane the step equals its neighbours; in a crease it lies between them.
    return max(step - max(left, right, 0), min(left, right, 0) - step) > JUMP * scale


@threaded_kernel
def _cuts(inverse: np.ndarray, right: np.ndarray, down: np.ndarray) -> None:
    height, width = inverse.shape
    for index in prange(height):
        v: Any = np.int64(index)
        row = inverse[v]
        above, below, further = inverse[max(v - 1, 0)], inverse[min(v + 1, height - 1)], inverse[min(v + 2, height - 1)]
        for u in range(width):
            right[v, u] = _is_cut(row[u - 1], row[u], row[(u + 1) % width], row[(u + 2) % width], np.pi / height)
            down[v, u] = _is_cut(above[u], row[u], below[u], further[u], np.pi / height)


def cuts(inverse: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[H, W] each: whether a pixel is parted from its right neighbour, and from the one below."""
    right, down = np.empty((2, *inverse.shape), bool)
    _cuts(inverse, right, down)
    return right, down


def beside_cut(inverse: np.ndarray) -> np.ndarray:
    right, down = cuts(inverse)
    return right | np.roll(right, 1, 1) | down | np.roll(down, 1, 0)


def is_soft(distance: np.ndarray) -> bool:
    """Whether edges are ramps over several pixels, as models and resizing leave them, and not single steps."""
    stride = max(len(distance) // 256, 1)
    rows = distance[len(distance) // 6 : -len(distance) // 6 : stride]
    inverse = invert(rows)
    step = np.abs(np.roll(inverse, -1, 1) - inverse)
    beside, afar = (np.maximum(np.roll(step, gap, 1), np.roll(step, -gap, 1)) for gap in (1, rows.shape[1] // 64))
    solid = (rows > 0) & (np.roll(rows, -1, 1) > 0)  # sky is masked out with a hard edge even in predictions
    peaks = solid & (step > STEEP * np.pi / len(distance) * inverse) & (step >= beside) & (step > 3 * afar)
    return bool(peaks.sum() >= 20 and np.median(beside[peaks] / step[peaks]) > 0.4)


def without_sky_blends(distance: np.ndarray) -> np.ndarray:
    """Resizing averages the sky's 0 into its neighbours, which puts them in mid-air near the camera. They are sky."""
    for attempt in range(16):
        rim = dilate(distance == 0, 1) & (distance > 0)
        blended = rim & (distance < np.maximum(0.9 * dilate(distance, 1), 0.1 * dilate(distance, 4)))  # or a ripple
        # In an exact map, a few pixels of the skyline stand before something farther; after resizing, most dip.
        if blended.sum() <= (0 if attempt else 0.5 * rim.sum()):
            break
        distance = distance * ~blended
    return distance


def ramps(inverse: np.ndarray) -> np.ndarray:
    """Pixels of a soft map that hang between an object and what is behind it."""
    padded, per_radian = wrap_pad(inverse, 1), len(inverse) / (2 * np.pi)
    cosine = np.cos(latitudes(len(inverse)))[:, None]
    east = (padded[1:-1, 2:] - padded[1:-1, :-2]) * per_radian / cosine.clip(min=0.3)
    south = (padded[2:, 1:-1] - padded[:-2, 1:-1]) * per_radian
    # Far floors and ceilings are steep too, but honestly so: allow the slope of a level plane through the pixel.
    drop = downward(len(inverse))
    level = 1.5 * inverse * cosine / np.copysign(np.abs(drop).clip(min=0.02), drop)
    south -= np.clip(south, np.minimum(level, 0), np.maximum(level, 0))
    # Far away, one grey level is a large relative step. Slopes under a floor's own are let be.
    slope = np.hypot(east, south) / np.maximum(inverse, 0.08 * np.median(inverse[-len(inverse) // 4 :]))
    # A very blurred edge is less steep, but unlike a slanted wall it is a narrow ridge in the slope.
    radius = max(len(inverse) // 48, 1)
    broad = dilate(erode(slope, radius), radius)
    # A low step is better left as a slope than torn open.
    high = dilate(inverse, radius // 2 + 1) > 1.15 * erode(inverse, radius // 2 + 1)
    return high & ((slope > STEEP) | (slope > STEEP / 2 + broad))


@kernel
def _flood(inverse: np.ndarray, image: np.ndarray, cost: np.ndarray, values: np.ndarray) -> None:
    """A geodesic distance transform, by raster sweeps, that carries values from where the cost is 0."""
    height, width = cost.shape
    rows, columns = np.nonzero(cost)
    for sweep in range(6):
        side = 1 if sweep % 2 else -1
        for n in range(len(rows)):
            v, u = (rows[-1 - n], columns[-1 - n]) if sweep % 2 else (rows[n], columns[n])
            for dv, du in ((0, side), (side, -1), (side, 0), (side, 1)):
                y, x = min(max(v + dv, 0), height - 1), (u + du) % width
                colour = 0.0
                for channel in range(3):
                    colour += abs(float(image[v, u, channel]) - float(image[y, x, channel])) / 255
                climb = abs(inverse[v, u] - inverse[y, x]) / (max(inverse[v, u], inverse[y, x]) + 1e-3)
                total = cost[y, x] + 0.003 + 4 * colour * colour + 0.3 * climb
                if total < cost[v, u]:
                    cost[v, u], values[v, u] = total, values[y, x]


def snap(inverse: np.ndarray, unsure: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Give each unsure pixel the depth of the sure one that it reaches without crossing an edge in the picture."""
    values = inverse.copy()
    _flood(inverse, image, np.where(unsure, np.float32(np.inf), np.float32(0)), values)
    return values


def without_fringes(image: np.ndarray, inverse: np.ndarray, width: int) -> np.ndarray:
    """Pixels on a depth edge mix both sides, and would leave each object's outline on the wall behind it.

    Those within `width` pixels of a cut take the colour of their own side, where it has any clean pixel close by.
    """
    fringe, image = beside_cut(inverse), image.copy()
    _spread(image, inverse, dilate(fringe, width - 1) if width > 1 else fringe, width)
    return image


@kernel
def _spread(image: np.ndarray, inverse: np.ndarray, missing: np.ndarray, rounds: int) -> None:
    """Grow colour `rounds` pixels into `missing`, only between neighbours of like depth."""
    height, width = missing.shape
    rows, columns = np.nonzero(missing)
    for _ in range(rounds):
        was_missing = missing.copy()
        for n in range(len(rows)):
            v, u = rows[n], columns[n]
            for dv, du in ((0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (1, -1), (-1, 1), (-1, -1)):
                y, x = min(max(v + dv, 0), height - 1), (u + du) % width
                alike = abs(inverse[y, x] - inverse[v, u]) <= JUMP * inverse[v, u]
                if missing[v, u] and alike and not was_missing[y, x]:
                    image[v, u], missing[v, u] = image[y, x], False
