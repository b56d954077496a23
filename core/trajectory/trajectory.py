"""A camera path, and its file."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from scipy.interpolate import CubicSpline

from ..base.errors import InputError
from ..base.files import json_fields, reading
from ..sphere.directions import length

VERSION = 1
MAX_POINTS, MAX_LOOKOUTS = 100_000, 200
MAX_COORDINATE = 10_000  # metres
EXAMPLE = 'Write it as {"version": 1, "closed": false, "points": [[0, 0, 0], [1, 0, 0]]}'


@dataclass(frozen=True)
class Trajectory:
    """Walked at constant speed along a cubic spline or, with `frames` timing, one point per video frame."""

    points: np.ndarray  # [N, 3] metres, world frame
    closed: bool = False
    timing: Literal["speed", "frames"] = "speed"
    source: str = field(default="path", compare=False)  # what to call it in a message
    lookouts: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))  # [M, 3] more places to explore from

    @property
    def frames(self) -> int | None:
        """How many frames the path is meant to last, if it says."""
        return len(self.points) if self.timing == "frames" else None

    def sample(self, count: int, steady: bool = False) -> np.ndarray:
        """[count, 3] positions, even in time, or if `steady` in distance. A closed path stops one step short."""
        knots = self._knots()
        if self.timing == "frames" and not steady:
            curve, times = knots, np.arange(len(knots), dtype=float)
        else:
            curve = self.curve()
            times = _mileage(curve)
        wanted = np.linspace(0, times[-1], count, endpoint=not self.closed)
        return np.stack([np.interp(wanted, times, axis) for axis in curve.T], -1)

    def curve(self) -> np.ndarray:
        """The whole way, as a fine polyline."""
        knots = self._knots()
        if self.timing == "frames":
            return knots
        chords = _mileage(knots)
        spline = CubicSpline(chords, knots, bc_type="periodic" if self.closed else "natural")
        pieces = (len(knots) - 1) * max(2048 // len(knots), 4)
        return spline(np.interp(np.linspace(0, len(knots) - 1, pieces + 1), np.arange(len(knots)), chords))

    @property
    def length(self) -> float:
        return float(_mileage(self.curve())[-1])

    def _knots(self) -> np.ndarray:
        return np.vstack([self.points, self.points[:1]]) if self.closed else self.points

    def to_json(self) -> str:
        lookouts = {"lookouts": self.lookouts.tolist()} if len(self.lookouts) else {}
        head = json.dumps({"version": VERSION, "closed": self.closed, "timing": self.timing, **lookouts})
        rows = ",\n  ".join(json.dumps(point) for point in self.points.tolist())
        return f'{head[:-1]}, "points": [\n  {rows}\n]}}\n'

    @classmethod
    def from_json(cls, text: str | bytes, subject: str | Path) -> "Trajectory":
        fields = json_fields(text, subject, VERSION, EXAMPLE)
        if not isinstance(fields.get("points"), list):
            raise InputError(subject, 'has no list of "points"', EXAMPLE)
        closed, timing = fields.get("closed", False), fields.get("timing", "speed")
        if not isinstance(closed, bool):
            raise InputError(subject, f'"closed" is {closed!r}', "Write true or false, without quotes")
        if timing not in ("speed", "frames"):
            raise InputError(subject, f'"timing" is {timing!r}', 'Write "speed" or "frames"')
        if not 2 <= len(fields["points"]) <= MAX_POINTS:
            raise InputError(subject, f"has {len(fields['points'])} point(s)", f"Give from 2 to {MAX_POINTS:,}")
        points = _checked_points(fields["points"], "point", subject)
        if timing == "speed":
            if closed and len(points) > 2 and length(points[0] - points[-1]) < 1e-6:
                points = points[:-1]  # the usual way to write a loop
            if len(repeats := np.flatnonzero(length(np.diff(points, axis=0)) < 1e-6)):
                raise InputError(subject, f"point {repeats[0] + 2} repeats the one before it", "Remove it")
        lookouts = fields.get("lookouts", [])
        if not isinstance(lookouts, list) or len(lookouts) > MAX_LOOKOUTS:
            raise InputError(subject, f'"lookouts" is {lookouts!r:.60}', f"Write a list of up to {MAX_LOOKOUTS} points")
        return cls(points, closed, timing, str(subject), _checked_points(lookouts, "lookout", subject))


def read_trajectory(path: Path, kind: str = "a path.json file") -> Trajectory:
    with reading(path, kind):
        return Trajectory.from_json(path.read_bytes(), path)


def _checked_points(points: list[Any], kind: str, subject: str | Path) -> np.ndarray:
    for number, point in enumerate(points, 1):
        triple = isinstance(point, list) and len(point) == 3
        if not triple or not all(type(value) in (int, float) and abs(value) <= MAX_COORDINATE for value in point):
            cure = f"Write [x, y, z] as three numbers, in metres, within {MAX_COORDINATE:,}"
            raise InputError(subject, f"{kind} {number} is {point!r:.60}", cure)
    return np.array(points, float).reshape(-1, 3)


def _mileage(polyline: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(length(np.diff(polyline, axis=0))))
