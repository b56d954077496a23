"""Where the camera was in each frame of a 360 video, and how it was turned."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from ..base.errors import InputError
from ..base.notes import logger
from ..base.progress import Progress, silent, track
from ..base.settings import DepthSettings
from ..sphere.directions import unit
from ..video.video import Video
from .level import Floor, across_path, find_edges, find_floor, plumb
from .rig import Rig, quiet_colmap
from .tracks import Crops, follow, key_frames

FEWEST_KEYS = 4
PLUMBED = 16  # frames whose edges are used
CLEAR_FLOOR = 0.3  # with a smaller share of the points, a floor's slope can be 3 degrees out


@dataclass(frozen=True)
class Poses:
    frames: range  # of the video
    positions: np.ndarray  # [N, 3]
    rotations: np.ndarray  # [N, 3, 3]: `rotation @ ray` takes a direction in the frame's panorama to the world


def find_poses(
    video: Video,
    frames: range | None = None,
    *,
    camera_height: float = DepthSettings.camera_height,
    progress: Progress = silent,
) -> Poses:
    """Level and in metres, for the longest stretch of `frames` that can be solved; its first gives origin and heading.

    The frames are solved as one, at a cost that grows faster than their number, so give a long video in pieces.
    """
    crops = Crops(video.height)
    poses, offsets = _solve(video, range(video.count) if frames is None else frames, crops, progress)
    floor = find_floor(offsets, _mean_up(poses))
    if floor is None:
        cure = "Give a video taken upright, over flat ground with some texture"
        raise InputError(video.path, "no floor was found to give the scale", cure)
    up = _vertical(video, poses, floor, crops, progress)
    right = unit(np.cross(poses.rotations[0, :, 0], up))
    to_world = np.stack([np.cross(up, right), up, right])
    positions = (poses.positions - poses.positions[0]) @ to_world.T * (camera_height / floor.height)
    return Poses(poses.frames, positions, to_world @ poses.rotations)


def _solve(video: Video, frames: range, crops: Crops, progress: Progress) -> tuple[Poses, np.ndarray]:
    """In COLMAP's frame and unit; and the offsets [M, 3] from each camera to the points that it sees."""
    with quiet_colmap() as colmap:
        pictures = zip(track(frames, "Tracking", progress), video.frames(frames.start), strict=False)
        sights = list(follow((picture for _, picture in pictures), crops))
        keys = [sights[index] for index in key_frames(sights)]
        if len(keys) < FEWEST_KEYS:
            raise InputError(video.path, "the camera hardly moves", "Give a video taken while walking")
        rig = Rig(colmap, crops)
        cloud = rig.triangulate(keys, progress)
        found = [rig.locate(sight, cloud) for sight in track(sights, "Locating", progress)] if cloud else []
    run = _longest_run([pose is not None for pose in found])
    if cloud is None or len(found[run]) < FEWEST_KEYS:
        cure = "Give a sharp, well-lit video of a walk past things that stay still"
        raise InputError(video.path, "too little can be followed from frame to frame to find the camera's path", cure)
    solved, firm = np.array(found[run]), cloud.firm()
    offsets = [firm.seen_in(sight)[0] - pose[:, 3] for sight, pose in zip(sights[run], solved, strict=True)]
    return Poses(frames[run], solved[..., 3], solved[..., :3]), np.concatenate(offsets)


def _vertical(video: Video, poses: Poses, floor: Floor, crops: Crops, progress: Progress) -> np.ndarray:
    """From upright edges; failing those from the floor, and failing that from how the camera was held."""
    chosen = np.unique(np.linspace(0, len(poses.frames) - 1, PLUMBED, dtype=int)).tolist()
    edges = [
        find_edges(next(video.frames(poses.frames[index])), crops) @ poses.rotations[index].T
        for index in track(chosen, "Levelling", progress)
    ]
    clear = floor.share > CLEAR_FLOOR
    guess = floor.normal if clear else across_path(_mean_up(poses), poses.positions)
    up = plumb(np.concatenate(edges), guess)
    if up is None and not clear:
        logger.warning("%s shows few upright edges and little floor, so it may lean by a few degrees.", video.path)
    return guess if up is None else up


def _mean_up(poses: Poses) -> np.ndarray:
    return unit(poses.rotations[:, :, 1].mean(0))


def _longest_run(flags: list[bool]) -> slice:
    runs = [list(run) for flag, run in groupby(range(len(flags)), flags.__getitem__) if flag]
    longest = max(runs, key=len, default=None)
    return slice(longest[0], longest[-1] + 1) if longest else slice(0)
