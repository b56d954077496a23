"""Level walks at constant speed, from real 360 video (OmniRoam 3.3)."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from ...core.base.errors import InputError, require_range
from ...core.base.files import require_writable
from ...core.base.notes import logger
from ...core.base.progress import Progress, silent, track
from ...core.base.settings import DepthSettings, WalkDataSettings
from ...core.lift.poses import Poses, find_poses
from ...core.lift.rig import quiet_colmap
from ...core.omniroam.clips import METRES_PER_FRAME
from ...core.sphere.directions import length, panorama_rays
from ...core.sphere.images import Sampler, resize
from ...core.video.video import Video, read_video
from ...core.video.walk import SPLIT
from .layout import Frame, adding, stamp, write_walk

FEWEST = 42  # frames in a clip
PIECE = 900  # frames solved at once, which bounds the solver's cost and its drift
UNEVEN = 1 / 3  # of the spacing: the least that whole frames can meet at any steady, slower pace
PAUSE = 1.0  # seconds; over a longer stop, the light and the passers-by would jump
PACES = 0.3, 2.5  # metres a second that a walk can have


def footage(
    videos: Sequence[str | Path],
    *,
    out: str | Path,
    test: bool = False,
    camera_height: float | None = None,
    width: int | None = None,
    progress: Progress = silent,
) -> list[Path]:
    """Add clips to the data set `out`, and return their folders. Those that it has are kept as they are."""
    root, metres = Path(out), DepthSettings().override(camera_height=camera_height).camera_height
    made, reasons = list[Path](), list[InputError]()
    for video in _open(videos, root, width):
        origin, height = stamp(video.path), width // 2 if width else video.height
        for found in _clips(video, metres, progress):
            if isinstance(found, InputError):
                logger.warning("Left out %s", found)
                reasons.append(found)
                continue
            poses, clip = found
            made.append(folder := root / f"{video.path.stem}_frame{poses.frames[clip[0]]}")
            with adding(folder, "test" if test else "train", origin, metres, height):
                if not folder.exists():
                    write_walk(folder, _levelled(video, poses, track(clip, folder.name, progress), clip[0], height))
    if not made:
        subject, cause, cure = reasons[0].args
        raise InputError(subject, cause + (", and nothing else was usable" if reasons[1:] else ""), cure)
    return made


def steady_clips(positions: np.ndarray, fps: float) -> list[list[int]]:
    """Runs of indices into [N, 3] positions that are evenly spaced along the path, as closely as wastes little."""
    # A change of frame rate leaves odd steps, which only a wider spacing absorbs.
    choices = [_spaced(positions, stride * _spacing(positions), fps) for stride in (1, 2, 3)]
    covered = [sum(length(np.diff(positions[clip], axis=0)).sum() for clip in clips) for clips in choices]
    return next(clips for clips, metres in zip(choices, covered, strict=True) if metres >= 0.8 * max(covered))


def _spaced(positions: np.ndarray, spacing: float, fps: float) -> list[list[int]]:
    clips = [[0]]
    while (last := clips[-1][-1]) < len(positions) - 1:
        steps = length(positions[last + 1 : last + 1 + math.ceil(PAUSE * fps)] - positions[last])
        steps = steps[: np.append(steps >= spacing, True).argmax() + 1]  # later frames could be on the way back
        best = int(np.abs(steps - spacing).argmin())
        if abs(steps[best] - spacing) <= UNEVEN * spacing:
            clips[-1].append(last + 1 + best)
        else:
            clips.append([last + len(steps)])
    return [clip for clip in clips if len(clip) >= FEWEST]


def _spacing(positions: np.ndarray) -> float:
    """A whole number of usual steps. Their median is over distance, so that stops do not count."""
    steps = np.sort(length(np.diff(positions, axis=0)))
    usual = max(float(steps[np.searchsorted(steps.cumsum(), steps.sum() / 2)]), 1e-6)
    return usual * max(1, round(METRES_PER_FRAME / usual))


def _open(videos: Sequence[str | Path], root: Path, width: int | None) -> list[Video]:
    """Whatever can be refused is, before the long work."""
    if not videos:
        raise InputError("videos", "there are none", "Give 360 videos taken while walking")
    if len({Path(video).stem for video in videos}) < len(videos):
        raise InputError("videos", "two have the same name", "Rename one")
    if width is not None:
        require_range("width", width, *WalkDataSettings.limits("width"))
    require_writable(root / SPLIT, force=True)
    with quiet_colmap():
        return [read_video(Path(video)) for video in videos]


def _clips(video: Video, camera_height: float, progress: Progress) -> Iterator[tuple[Poses, list[int]] | InputError]:
    """Each clip as indices into its poses, and for what gives none, the reason."""
    ends = np.linspace(0, video.count, math.ceil(video.count / PIECE) + 1, dtype=int)
    pieces = [range(*pair) for pair in pairwise(ends.tolist())]
    while pieces:
        if len(piece := pieces.pop(0)) < FEWEST:
            yield _about(video, piece, f"too short for a clip of {FEWEST} frames", "Give a longer, unbroken walk")
            continue
        try:
            poses = find_poses(video, piece, camera_height=camera_height, progress=progress)
        except InputError as error:
            yield _about(video, piece, *error.args[1:])
            continue
        # What lies beyond a cut, or a moment of blur, may be solved on its own.
        pieces[:0] = filter(None, [range(piece.start, poses.frames.start), range(poses.frames.stop, piece.stop)])
        yield from _plausible(video, poses, camera_height)


def _plausible(video: Video, poses: Poses, camera_height: float) -> Iterator[tuple[Poses, list[int]] | InputError]:
    if not (clips := steady_clips(poses.positions, float(video.fps))):
        yield _about(video, poses.frames, f"no {FEWEST} frames at a steady pace", "Give a longer, steadier walk")
    for clip in clips:
        pace = float(np.median(length(np.diff(poses.positions[clip], axis=0)) / np.diff(clip)) * video.fps)
        if PACES[0] <= pace <= PACES[1]:
            yield poses, clip
        else:
            cause = f"the scale is odd: a camera {camera_height:g} m up would be moving at {pace:.2g} m/s"
            cure = f"Check --camera-height, and give a walk at {PACES[0]} to {PACES[1]} m/s, played at its true speed"
            yield _about(video, poses.frames[clip[0] : clip[-1] + 1], cause, cure)


def _about(video: Video, frames: range, cause: str, cure: str) -> InputError:
    return InputError(f"{video.path}, frames {frames[0]} to {frames[-1]}", cause, cure)


def _levelled(video: Video, poses: Poses, clip: Iterator[int], first: int, height: int) -> Iterator[Frame]:
    pictures = enumerate(video.frames(poses.frames[first]), first)
    for index in clip:
        picture = resize(next(picture for number, picture in pictures if number == index), height)
        own_rays = panorama_rays(height) @ poses.rotations[index].astype(np.float32)
        yield poses.positions[index] - poses.positions[first], Sampler(picture)(own_rays), None
