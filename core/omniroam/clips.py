"""From a path in metres to what the networks take: for each clip, positions in steps, and a speed."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..base.errors import InputError
from ..base.settings import DEFAULT_SPEED, MAX_SPEED, Stage
from ..sphere.directions import length
from ..trajectory.shapes import paper_points
from ..trajectory.trajectory import Trajectory
from .network import Conditions
from .solver import as_trained
from .spec import FRAMES_PER_LATENT, Spec

METRES_PER_FRAME = 0.02  # at speed 1
MAX_CLIPS = 100
STRAY = 0.05  # metres, that a path may be off level or off the camera without a note


@dataclass(frozen=True)
class Clip:
    positions: np.ndarray  # [latent frames, 3] metres, where every fourth frame is

    @property
    def speed(self) -> float:
        """The network sees positions in median steps, so this alone carries their size."""
        return round(_median_step(self.positions) / (FRAMES_PER_LATENT * METRES_PER_FRAME), 3)

    def camera(self) -> Tensor:
        return as_trained(camera_rows(in_steps(self.positions - self.positions[0])))[None]

    def conditions(self) -> Conditions:
        return Conditions(self.camera(), as_trained(log_speed(torch.tensor([[self.speed]]))))


def _median_step(positions: np.ndarray) -> float:
    steps = np.sort(length(np.diff(positions, axis=0)))
    return float(steps[(len(steps) - 1) // 2])  # the lower of two, as in training


def in_steps(positions: np.ndarray) -> np.ndarray:
    step = _median_step(positions)
    return positions / step if step >= 1e-8 else positions


def camera_rows(positions: np.ndarray) -> Tensor:
    """[N, 12]: each is the 3 x 4 matrix of a camera that never turns."""
    rows = torch.eye(3, 4).repeat(len(positions), 1, 1)
    rows[:, :, 3] = torch.tensor(positions)
    return rows.flatten(1)


def log_speed(speed: Tensor) -> Tensor:
    return speed.clamp(1 / MAX_SPEED, MAX_SPEED).log2()


def clip_length(spec: Spec, speed: float) -> float:
    return (spec.frames - 1) * METRES_PER_FRAME * speed


def shape_clip(name: str, spec: Spec, speed: float | None) -> Clip:
    """One of the paper's paths, point for point."""
    points, speed = paper_points(name, spec.latent_frames), speed or (1 if spec.stage == "realtime" else DEFAULT_SPEED)
    return Clip(in_steps(points - points[0]) * FRAMES_PER_LATENT * METRES_PER_FRAME * speed)


def split(trajectory: Trajectory, spec: Spec, speed: float | None) -> list[Clip]:
    """The fewest equal clips that walk the whole path no faster than `speed`."""
    top_speed = speed or _top_speed(spec.stage)
    count, steps = max(1, math.ceil(trajectory.length / clip_length(spec, top_speed) - 1e-3)), spec.latent_frames - 1
    if count > MAX_CLIPS:
        cause = f"is {trajectory.length:.0f} m long, which makes {count} clips"
        raise InputError(trajectory.source, cause, f"Shorten it or raise the speed, to make at most {MAX_CLIPS}")
    points = trajectory.sample(count * steps + (not trajectory.closed))
    if trajectory.closed:
        points = np.vstack([points, points[:1]])
    return [Clip(points[start : start + steps + 1]) for start in range(0, count * steps, steps)]


def doubts(clips: list[Clip], spec: Spec) -> list[str]:
    """Each way in which the path is unlike those that the released networks were trained on."""
    points, speeds = np.vstack([clip.positions for clip in clips]), [clip.speed for clip in clips]
    metres, climb = length(np.diff(points, axis=0)).sum(), np.ptp(points[:, 1])
    found = []
    if (offset := length(points[0])) > STRAY:
        found.append(f"The path starts {offset:.2f} m from the camera. The video starts at it, so the path is moved.")
    if climb > STRAY:
        found.append(f"The path climbs or drops {climb:.2f} m, and the model was trained on level paths only.")
    if min(speeds) < 0.99:
        slowest = f"speed {min(speeds):.2f}, or {clip_length(spec, min(speeds)):.2f} m a clip"
        found.append(f"The path is short or slow ({slowest}). Training clips had {clip_length(spec, 1):.1f} m or more.")
    if len(clips) > 1 and length(points[0] - points[-1]) < STRAY:
        reach = f"One clip covers up to {clip_length(spec, _top_speed(spec.stage)):.1f} m"
        found.append(f"This {metres:.1f} m loop takes {len(clips)} clips, so it may not close. {reach}.")
    if max(speeds) > 1.01 * _top_speed(spec.stage):
        trained = "has no speed control" if spec.stage == "realtime" else f"was trained up to {MAX_SPEED:g}"
        found.append(f"The path needs speed {max(speeds):.1f}, and the model {trained}. It will fall short.")
    if spec.stage == "realtime" and not all(map(_is_straight, clips)):
        found.append("The path curves, and the realtime model is known to follow straight paths only.")
    return found


def _top_speed(stage: Stage) -> float:
    return 1 if stage == "realtime" else MAX_SPEED


def _is_straight(clip: Clip) -> bool:
    steps = np.diff(clip.positions, axis=0)
    return bool(length(steps.sum(0)) >= 0.995 * length(steps).sum())


def frame_positions(clips: list[Clip], frames: np.ndarray) -> np.ndarray:
    """Of frames of the joined clips, which may be fractional; the first is at the origin."""
    points = np.vstack([clips[0].positions[:1], *(clip.positions[1:] for clip in clips)])
    known = FRAMES_PER_LATENT * np.arange(len(points))
    return np.stack([np.interp(frames, known, axis) for axis in (points - points[0]).T], -1)
