"""A walk's poses from the path that was asked for, beside COLMAP's on the same frames. Both include the tracking."""

from functools import partial

import inputs
import numpy as np
from measure import Row, once

from panoroam.core.lift.poses import find_poses, follow_path
from panoroam.core.trajectory.trajectory import read_trajectory
from panoroam.core.video.video import read_video


def error(poses, true):
    """Root mean square after the best scale, as a share of the length."""
    found, true = poses.positions, true[poses.frames] - true[poses.frames.start]
    scale = np.sum(found * true) / np.sum(found**2)
    return np.sqrt(np.mean(np.sum((scale * found - true) ** 2, 1))) / inputs.LOOP.length


def rows(size, device, folder):
    file, *paths = inputs.walk(folder, size)
    (asked, true), found = (read_trajectory(path).points for path in paths), {}

    def solve(method, *arguments):
        found[method] = error(method(read_video(file), *arguments), true)

    cold, warm = (once(partial(solve, follow_path, asked, 1.4)) for _ in range(2))
    colmap, note = ("COLMAP", once(partial(solve, find_poses))), "error {:.3%} against {:.3%} of the length"
    given = "{1} frames, {0} wide".format(*inputs.WALKS[size])
    yield Row("Poses from the path", given, cold, warm, baseline=colmap, note=note.format(*found.values()))
