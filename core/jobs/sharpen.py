"""From a 360 video and the panorama that it starts from, to a larger video with the panorama's detail."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..base.errors import InputError, require_range
from ..base.files import atomic, check_spared, require_suffix, reserved
from ..base.notes import logger
from ..base.progress import Progress, silent, track
from ..base.settings import GROUND, DepthKind, DepthSettings, VideoSettings
from ..base.shots import ShotSettings
from ..depth.depth import Depth, invert
from ..depth.files import read_depth
from ..lift.sharpen.sharpener import Sharpener
from ..panorama.load import Source
from ..panorama.panorama import Panorama
from ..sphere.images import blur, resize
from ..trajectory.trajectory import Trajectory, read_trajectory
from ..video.files import write_video
from ..video.video import Video, read_video
from .picture_options import PictureOptions

LITTLE = 0.1  # of the sphere; a frame with less of the source in it counts as only enlarged


def choose_height(video: Video, panorama: Panorama, width: int | None) -> int:
    least, most = 2 * video.height, int(VideoSettings.limits("width")[1])
    if least > most:
        raise InputError(video.path, f"is {least} wide, which is more than can be written", f"Reduce it to {most}")
    if panorama.height < video.height:
        cause = f"is {2 * panorama.height} wide, so it has less detail than the video, which is {least} wide"
        raise InputError("source", cause, "Give the panorama at its full size, or upscale it")
    if width is None:
        width = min(panorama.height // 2 * 4, most)
    require_range("width", width, least, most)
    return ShotSettings("360").height(width)


def positions(trajectory: Trajectory, count: int) -> np.ndarray:
    """[count, 3]. A generated video of a closed path ends where it began."""
    if trajectory.closed and count > 1 and trajectory.frames != count:
        return np.vstack([trajectory.sample(count - 1), trajectory.points[:1]])
    return trajectory.sample(count)


def sharpened(
    video: Video, panorama: Panorama, depth: Depth, trajectory: Trajectory, width: int | None, progress: Progress
) -> Iterator[np.ndarray]:
    """The frames, one at a time."""
    height = choose_height(video, panorama, width)
    for note in depth.notes:
        logger.warning(note)
    if trajectory.frames not in (None, video.count):
        logger.warning(f"The path has {trajectory.frames} frames and the video {video.count}, so it is spread evenly.")
    sharpener, shares = Sharpener(panorama, depth, video.height, height), []
    places = track(positions(trajectory, video.count), "Sharpening", progress)
    for position, frame in zip(places, video.frames(), strict=False):
        yield sharpener(frame, position)
        shares.append(sharpener.share)
    logger.info(f"The source reached {np.mean(shares):.0%} of the picture, on average.")
    if missed := sum(share < LITTLE for share in shares):
        logger.warning(
            f"{missed} of {len(shares)} frames show too little of the source, and were only enlarged. "
            "If they are near it, check that the panorama, the depth and the path belong to this video."
        )


def sharpen_video(
    video: Video,
    panorama: Panorama,
    depth: Depth,
    trajectory: Trajectory,
    out: Path,
    width: int | None,
    progress: Progress,
) -> None:
    with atomic(out) as (draft,):
        write_video(sharpened(video, panorama, depth, trajectory, width, progress), draft, video.fps, video.speed)


def _depth_of(picture: Source, file: str | Path, settings: DepthSettings) -> Depth:
    """The picture's own depth must be turned with it, but lift's is turned already. Their edges tell which this is."""
    depths = [read_depth(file, settings, picture)]
    if picture.placement.turn is None or file == GROUND:
        return depths[0]
    with suppress(InputError):  # a sweep's depth is no whole sphere
        depths.append(read_depth(file, settings))
    seen = _edges(picture.panorama.image)
    return max(depths, key=lambda depth: np.corrcoef(_edges(invert(depth.distance)), seen)[0, 1])


def _edges(values: np.ndarray) -> np.ndarray:
    """[N] where a picture or a map steps or creases, beyond what is usual in the row."""
    small = resize(values, 128).astype(np.float32)
    strength = np.sqrt(np.atleast_3d(np.abs(blur(small, 0.7) - blur(small, 1.4))).sum(2))
    return (strength - strength.mean(1, keepdims=True)).ravel()


def sharpen(
    video: str | Path,
    *,
    source: str | Path,
    depth: str | Path,
    path: str | Path | Trajectory,
    out: str | Path,
    width: int | None = None,
    depth_kind: DepthKind | None = None,
    camera_height: float | None = None,
    force: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> Path:
    """Enlarge a 360 video into the .mp4 file `out`, with detail from the panorama `source` wherever it still holds.

    `depth` is the panorama's, and `path` says where each frame is from there. The width defaults to the panorama's.
    `options` are those of `PictureOptions`, as the video was made with.
    """
    video, out = Path(video), Path(out)
    require_suffix(out, ".mp4")
    check_spared([video], [out])
    with reserved(out, force=force):
        footage, trajectory = read_video(video), path if isinstance(path, Trajectory) else read_trajectory(Path(path))
        picture = PictureOptions(**options).load(source)
        distances = _depth_of(picture, depth, DepthSettings().override(kind=depth_kind, camera_height=camera_height))
        sharpen_video(footage, picture.panorama, distances, trajectory, out, width, progress)
    return out
