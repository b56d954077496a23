"""Predicted floors and ceilings are wavy, and worst at the poles. Make them planes."""

import numpy as np

from ..sphere.directions import latitudes
from ..sphere.images import blur, dilate, resize
from .depth import downward

WORK = 256  # rows at which the plane is looked for
POLE = 0.87  # drop beyond which a pit is the model's mistake: within 30 degrees of the pole


def level(inverse: np.ndarray) -> np.ndarray:
    """Inverse distance with its floor, and its ceiling, flat; unchanged where there is none."""
    return _level_floor(_level_floor(inverse, 0.25)[::-1], 0.5)[::-1].copy()


def level_parts(inverse: np.ndarray) -> np.ndarray:
    """At the working size: the inverse distance of a level floor and ceiling where the map is near one, else 0."""

    def floor_part(upright: np.ndarray, min_share: float) -> np.ndarray:
        floor, below, flat = _find_floor(upright, min_share)
        if floor is None:
            return np.zeros(below.shape, np.float32)
        on = ~dilate(~(flat & (np.abs(np.log(below / floor)) < 0.05)), 2)
        return on * downward(WORK) / np.float32(floor)

    return floor_part(inverse, 0.25) + floor_part(inverse[::-1], 0.5)[::-1]


def floor_depth(inverse: np.ndarray) -> float | None:
    """How far the floor is below the camera, if there is one."""
    return _find_floor(inverse, 0.15)[0]


def _find_floor(inverse: np.ndarray, min_share: float) -> tuple[float | None, np.ndarray, np.ndarray]:
    """Its depth; and at the working size, each pixel's depth below the camera and whether it is level."""
    small, drop = resize(np.ascontiguousarray(inverse), WORK), downward(WORK)
    below = np.maximum(drop, 1e-3) / np.maximum(blur(small, 1.5), 1e-6)  # metres under the camera
    outward = below / np.tan(-latitudes(WORK))[:, None]
    flat = (drop > 0.15) & (np.abs(np.gradient(below, axis=0)) < 0.6 * np.abs(np.gradient(outward, axis=0)))
    band = np.broadcast_to((drop > 0.35) & (drop < POLE + 0.03), flat.shape)
    heights = np.sort(below[flat & band])
    support = np.searchsorted(heights, heights * 1.08) - np.searchsorted(heights, heights / 1.08)
    if not len(heights) or support.max() < min_share * band.sum():
        return None, below, flat
    # The lowest level that is well supported: a large table or bed may cover more of the picture than the floor.
    lowest = heights[support > 0.6 * support.max()][-1]
    return float(np.median(heights[(heights > lowest / 1.15) & (heights < lowest * 1.08)])), below, flat


def _level_floor(inverse: np.ndarray, min_share: float) -> np.ndarray:
    floor, below, flat = _find_floor(inverse, min_share)
    if floor is None:
        return inverse

    # First a smooth correction, which carries along whatever stands on the floor.
    error = np.log(below / floor).astype(np.float32)
    weight = (flat & (error > -0.15) & (error < 0.3)).astype(np.float32)
    correction = blur(error * weight, 5) / (blur(weight, 5) + 0.03)
    inverse = inverse * resize(np.exp(correction), len(inverse))

    # Then what is close to the floor goes onto it.
    drop = downward(len(inverse))
    on_floor = np.maximum(drop, 1e-6) / floor
    ratio = inverse / on_floor  # over 1 above the floor
    pull = np.interp(ratio, [0.55, 0.7, 1.04, 1.1], [0, 1, 1, 0]).astype(np.float32)
    # The foot of a wall is close to the floor too, but pulling it down would put a kink in the wall.
    pull *= np.where(ratio > 1, resize(blur(flat.astype(np.float32), 1), len(inverse)), 1)
    pull = np.where((drop > POLE) & (ratio > 0) & (ratio < np.where(drop > 0.93, 1.7, 1.25)), 1, pull)
    return inverse + pull * (on_floor - inverse)
