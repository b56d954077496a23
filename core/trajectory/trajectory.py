"""A camera path, and its file."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np
from scipy.interpolate import CubicSpline

from ..base.errors import InputError
from ..base.files import json_fields
from ..base.text import read_text
from ..sphere.directions import length

VERSION = 1
MAX_POINTS, MAX_LOOKOUTS = 100_000, 200
MAX_COORDINATE, SAME = 10_000, 1e-6  # metres
EXAMPLE = 'Write it as {"version": 1, "closed": false, "points": [[0, 0, 0], [1, 0, 0]]}'


@dataclass(frozen=True)
class Trajectory:
    """Walked at constant speed along a cubic spline or, with `frames` timing, one point per video frame."""

    points: np.ndarray  # [N, 3] metres, world frame
    closed: bool = False
    timing: Literal["speed", "frames"] = "speed"
    source: str = field(default="path", compare=False)  # what to call it in a message
    lookouts: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))  # [M, 3] more places to explore from

    def __post_init__(self) -> None:
        """Paths from files, nodes and programs are all checked here."""
        if self.timing not in ("speed", "frames"):
            raise InputError(self.source, f'"timing" is {self.timing!r:.60}', 'Write "speed" or "frames"')
        points = _checked_points(self.points, "point", self.source)
        if len(points) < 2:
            raise InputError(self.source, f"has {len(points)} point(s)", "Give at least 2")
        if self.timing == "speed" and self.closed and len(points) > 2 and length(points[0] - points[-1]) < SAME:
            points = points[:-1]  # the usual way to write a loop
        object.__setattr__(self, "points", points)
        object.__setattr__(self, "lookouts", _checked_points(self.lookouts, "lookout", self.source))
        if self.timing == "speed" and len(repeats := np.flatnonzero(length(np.diff(self._knots(), axis=0)) < SAME)):
            raise InputError(self.source, f"point {repeats[0] + 2} repeats the one before it", "Remove it")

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
            raise InputError(subject, f'"closed" is {closed!r:.60}', "Write true or false, without quotes")
        if len(fields["points"]) > MAX_POINTS:
            raise InputError(subject, f"has {len(fields['points']):,} points", f"Give at most {MAX_POINTS:,}")
        lookouts = fields.get("lookouts", [])
        if not isinstance(lookouts, list) or len(lookouts) > MAX_LOOKOUTS:
            raise InputError(subject, f'"lookouts" is {lookouts!r:.60}', f"Write a list of up to {MAX_LOOKOUTS} points")
        return cls(fields["points"], closed, timing, str(subject), cast(Any, lookouts))


def read_trajectory(path: Path, kind: str = "a path.json file") -> Trajectory:
    return Trajectory.from_json(read_text(path, kind), path)


def _checked_points(points: Any, kind: str, subject: str) -> np.ndarray:
    for number, point in enumerate(points, 1):
        values = point.tolist() if isinstance(point, np.ndarray) else point
        if not isinstance(values, list | tuple) or len(values) != 3 or not all(map(_is_coordinate, values)):
            cure = f"Write [x, y, z] as three numbers, in metres, within {MAX_COORDINATE:,}"
            raise InputError(subject, f"{kind} {number} is {values!r:.60}", cure)
    return np.array(points, float).reshape(-1, 3)


def _is_coordinate(value: Any) -> bool:
    number = isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, bool)
    return number and bool(abs(value) <= MAX_COORDINATE)


def _mileage(polyline: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(length(np.diff(polyline, axis=0))))
