"""OmniRoam's named paths: level, and starting at the camera."""

from pathlib import Path

import numpy as np

from .trajectory import Trajectory, read_trajectory

_T = np.linspace(0, 1, 21)
_TURN = 2 * np.pi * _T
SHAPES = {  # x and z, at any scale
    "forward": (_T, 0 * _T),
    "backward": (-_T, 0 * _T),
    "left": (0 * _T, -_T),
    "right": (0 * _T, _T),
    "s_curve": (5 * _T, 1.4 * np.sin(_TURN)),
    "loop": (1 - np.cos(_TURN[:-1]), np.sin(_TURN[:-1])),
}


def shape(name: str, length: float) -> Trajectory:
    """The named path, `length` metres long."""
    x, z = SHAPES[name]
    points, closed = np.stack([x, 0 * x, z], -1), name == "loop"
    return Trajectory(points * (length / Trajectory(points, closed).length), closed)


def shape_or_file(path: str | Path, length: float) -> Trajectory:
    if path in SHAPES:
        return shape(str(path), length)
    return read_trajectory(Path(path), f"a path.json file, or one of {', '.join(SHAPES)}")
