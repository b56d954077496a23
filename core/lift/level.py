"""The vertical and the scale of a solved video, from its floor."""

import math
from dataclasses import dataclass

import numpy as np

from ..panorama.verticals import taper
from ..sphere.directions import length, unit

DROP = 0.3  # sine of the angle under the horizon beyond which points may be the floor's
TILT = math.radians(30)  # the most that a camera leans, on average
SLOPE, SUNK = math.radians(6), 0.15  # the most that a floor slopes; and the points under it, for each one on it
THICK = 0.05  # of the camera's height: allows for the points' error and the bob of a walk
SAMPLES, TRIALS = 4000, 2000
FEWEST, FLOOR_SHARE = 50, 0.1  # of the samples, on a floor


@dataclass(frozen=True)
class Floor:
    normal: np.ndarray  # [3]
    height: float  # of the camera over it
    share: float  # of the points under the horizon that lie on it


def find_floor(offsets: np.ndarray, upright: np.ndarray, level: bool = False) -> Floor | None:
    """`offsets` [N, 3] run from cameras to the points that they see, so that a slow drift in the poses does no harm.

    `upright` is the cameras' mean up. If they are known to be `level`, a slice through walls can be told from a floor.
    """
    rng, offsets = np.random.default_rng(0), offsets[unit(offsets) @ upright < -DROP]
    if len(offsets) < FEWEST:
        return None
    offsets = rng.permutation(offsets)[:SAMPLES]
    # A plane is the vector p with p . offset = 1: down, over the height.
    planes = np.linalg.pinv(offsets[rng.integers(len(offsets), size=(TRIALS, 3))]).sum(2)
    planes = planes[unit(planes) @ upright < -math.cos(SLOPE if level else TILT)]
    if not len(planes):
        return None
    # Things stand on a floor and little lies under it, which tells it from a table.
    under = planes @ offsets.T - 1
    plane = planes[((np.abs(under) < THICK).sum(1) - (under > 3 * THICK).sum(1)).argmax()]
    for _ in range(10):
        weights = taper(offsets @ plane - 1, 1.5 * THICK)
        plane = np.linalg.lstsq(offsets * weights[:, None], weights, rcond=None)[0]
    if np.count_nonzero(weights) < max(FEWEST, FLOOR_SHARE * len(offsets)):
        return None
    sunk = np.count_nonzero(offsets @ plane - 1 > 4 * THICK)
    if level and (unit(plane) @ upright > -math.cos(SLOPE) or sunk > SUNK * np.count_nonzero(weights)):
        return None
    return Floor(-unit(plane), float(1 / length(plane)), float((weights > 0).mean()))


def across_path(upright: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """`upright`, tipped so that the main direction of [N, 3] positions is level."""
    along = np.linalg.eigh(np.cov(positions.T))[1][:, -1]
    return unit(upright - along * (upright @ along))
