"""From a path in metres to what the networks take: for each clip, positions in steps, and a speed."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..base.errors import InputError
from ..base.settings import DEFAULT_SPEED, MAX_SPEED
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
    """The fewest equal clips that walk the whole path no faster than `speed`; in realtime, the nearest number."""
    if spec.stage == "realtime":
        count = round(trajectory.length / clip_length(spec, 1))
    else:
        count = math.ceil(trajectory.length / clip_length(spec, speed or MAX_SPEED) - 1e-3)
    if count > MAX_CLIPS:
        cause = f"is {trajectory.length:.0f} m long, which makes {count} clips"
        raise InputError(trajectory.source, cause, f"Shorten it or raise the speed, to make at most {MAX_CLIPS}")
    if trajectory.length < 1e-3:
        raise InputError(trajectory.source, "does not move", "Give points that lie apart")
    steps = spec.latent_frames - 1
    points = trajectory.sample(max(count, 1) * steps + (not trajectory.closed), steady=True)  # as in training
    if trajectory.closed:
        points = np.vstack([points, points[:1]])
    return [Clip(points[start : start + steps + 1]) for start in range(0, len(points) - 1, steps)]


def at_own_pace(clips: list[Clip]) -> list[Clip]:
    """As the realtime model walks them, which is at speed 1 whatever was asked."""
    speed = float(np.mean([clip.speed for clip in clips]))
    return [Clip(clip.positions / speed) for clip in clips]


def doubts(clips: list[Clip], spec: Spec) -> list[str]:
    """Each way in which the path is unlike those that the released networks were trained on."""
    points, slowest = np.vstack([clip.positions for clip in clips]), min(clip.speed for clip in clips)
    metres, climb = length(np.diff(points, axis=0)).sum(), np.ptp(points[:, 1])
    found = []
    if (offset := length(points[0])) > STRAY:
        found.append(f"The path starts {offset:.2f} m from the camera. The video starts at it, so the path is moved.")
    if climb > STRAY:
        found.append(f"The path climbs or drops {climb:.2f} m, and the model was trained on level paths only.")
    if spec.stage == "realtime":
        if abs(slowest - 1) > 0.02:
            found.append(f"Realtime has one speed, so it walks about {metres / slowest:.1f} m and not {metres:.1f} m.")
        if not all(map(_is_straight, clips)):
            found.append("The path curves, and the realtime model is known to follow straight paths only.")
        return found
    if slowest < 0.99:
        pace = f"speed {slowest:.2f}, or {clip_length(spec, slowest):.2f} m a clip"
        found.append(f"The path is short or slow ({pace}). Training clips had {clip_length(spec, 1):.1f} m or more.")
    if len(clips) > 1 and length(points[0] - points[-1]) < STRAY:
        reach = f"One clip covers up to {clip_length(spec, MAX_SPEED):.1f} m"
        found.append(f"This {metres:.1f} m loop takes {len(clips)} clips, so it may not close. {reach}.")
    return found


def _is_straight(clip: Clip) -> bool:
    steps = np.diff(clip.positions, axis=0)
    return bool(length(steps.sum(0)) >= 0.995 * length(steps).sum())


def frame_positions(clips: list[Clip]) -> np.ndarray:
    """Of every frame of the joined clips; the first is at the origin."""
    points = np.vstack([clips[0].positions[:1], *(clip.positions[1:] for clip in clips)])
    return Trajectory(points - points[0], timing="frames").sample(FRAMES_PER_LATENT * (len(points) - 1) + 1)
