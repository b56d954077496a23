"""Which way a camera faces as it follows a path."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ..base.errors import InputError
from ..sphere.directions import length
from .trajectory import Trajectory

STEP, MAX_STEPS = 0.02, 50_000  # metres between the places where the heading is worked out, and the most of them
TURN = 0.5  # metres; the standard deviation of the stretch over which a corner is taken
STILL = 0.02  # metres; a shorter path leads nowhere, and a nearer target lies in no direction


def yaws_ahead(trajectory: Trajectory, count: int, steady: bool = False) -> np.ndarray:
    """Radians along the path at each of `trajectory.sample(count, steady)`, without jumps of a full turn."""
    miles = np.append(0, length(np.diff(trajectory.curve(), axis=0)).cumsum())
    if miles[-1] < STILL:
        return np.zeros(count)
    when = np.linspace(0, 1, count, endpoint=not trajectory.closed)
    if trajectory.timing == "frames" and not steady:
        when = np.interp(when, np.linspace(0, 1, len(miles)), miles / miles[-1])
    return np.interp(when, *_headings(trajectory, float(miles[-1])))


def _headings(trajectory: Trajectory, metres: float) -> tuple[np.ndarray, np.ndarray]:
    """Shares of the way, and the smooth heading at each."""
    count, closed = int(np.clip(metres / STEP, 64, MAX_STEPS)), trajectory.closed
    places = trajectory.sample(count + (not closed), steady=True)
    steps = np.diff(np.vstack([places, places[:1]]) if closed else places, axis=0)
    sigma, mode = min(TURN / metres, 1 / 8) * count, "wrap" if closed else "reflect"
    # Steps are averaged a little, against shake. The angle is averaged far more: at a hairpin, steps would cancel.
    x, _, z = gaussian_filter1d(steps, sigma / 4, axis=0, mode=mode).T
    shares, moving = (np.arange(count) + 0.5) / count, np.hypot(x, z) > 0.05 * metres / count
    if not moving.any():  # straight up or down
        return shares, np.zeros(count)
    angles = np.unwrap(np.arctan2(z, x)[moving])
    winding = closed * 2 * np.pi * np.round((angles[-1] - angles[0]) / (2 * np.pi))
    angles = np.interp(shares, shares[moving], angles - winding * shares[moving], period=1 if closed else None)
    angles = np.pad(gaussian_filter1d(angles, sigma, mode=mode), 1, "wrap" if closed else "edge")
    shares = (np.arange(-1, count + 1) + 0.5) / count
    return shares, angles + winding * shares


def aims_at(positions: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Yaws and pitches, in radians, from each of [N, 3] positions."""
    if len(near := np.flatnonzero(length(target - positions) < STILL)):
        raise InputError("look at", f"frame {near[0]} is taken at that very place", "Look at a place off the path")
    x, y, z = (target - positions).T
    return np.arctan2(z, x), np.arctan2(y, np.hypot(x, z))
