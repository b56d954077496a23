"""OmniRoam's named paths: level, and starting at the camera."""

from pathlib import Path
from typing import get_args

import numpy as np

from ..base.settings import Shape, look_up
from .trajectory import Trajectory, read_trajectory

SHAPES = get_args(Shape)


def paper_points(
    name: str, count: int = 21, step: float = 0.25, amplitude: float = 1.4, span: float = 0.8, radius: float = 2.0
) -> np.ndarray:
    """[count, 3], evenly spaced in time, at OmniRoam's own size. The zigzag does not start at the origin."""
    k = np.linspace(0, 20, count)
    along, none, turn = step * k, 0 * k, 2 * np.pi * k / 20
    shapes = {
        "forward": (along, none),
        "backward": (-along, none),
        "left": (none, -along),
        "right": (none, along),
        "s_curve": (along, amplitude * np.sin(turn)),
        "loop": (radius * (1 - np.cos(turn)), radius * np.sin(turn)),
        "zigzag_forward": (along, span * (2 * (k % 5) / 5 - 1)),
    }
    x, z = look_up("shape", name, shapes)
    return np.stack([x, none, z], -1)


def shape(name: str, length: float) -> Trajectory:
    """The named path, `length` metres long."""
    points, closed = paper_points(name), name == "loop"
    points = (points[:-1] if closed else points) - points[0]
    return Trajectory(points * (length / Trajectory(points, closed).length), closed)


def shape_or_file(path: str | Path, length: float) -> Trajectory:
    if path in SHAPES:
        return shape(str(path), length)
    return read_trajectory(Path(path), f"a path.json file, or one of {', '.join(SHAPES)}")
