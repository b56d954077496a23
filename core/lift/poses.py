"""Where the camera was in each frame of a 360 video, and how it was turned."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from ..base.errors import InputError
from ..base.notes import logger
from ..base.progress import Progress, silent, track
from ..base.settings import DepthSettings
from ..panorama.panorama import require_equirectangular
from ..panorama.verticals import find_edges, plumb
from ..sphere.directions import length, unit
from ..sphere.images import Sampler
from ..video.video import Video
from .adjust import Bundle
from .level import Floor, across_path, find_floor
from .rig import Rig, quiet_colmap
from .tracks import Crops, Sight, follow, key_frames

FEWEST_KEYS, FEWEST_POINTS = 4, 20
FEWEST_ROWS = 64
FOLLOWS = 0.35  # the least share of sightings that a corrected path must explain
EXACT, UNLIKE = 0.06, 0.4  # median errors in log distance: above one a depth map is a guess, above the other wrong
UNTRACKED = (
    "too little can be followed from frame to frame to find the camera's path",
    "Give a sharp, well-lit video of a walk past things that stay still",
)
UP = np.array([0.0, 1, 0])
PLUMBED = 16  # frames whose edges are used
CLEAR_FLOOR = 0.3  # with a smaller share of the points, a floor's slope can be 3 degrees out


@dataclass(frozen=True)
class Poses:
    frames: range  # of the video
    positions: np.ndarray  # [N, 3]
    rotations: np.ndarray  # [N, 3, 3]: `rotation @ ray` takes a direction in the frame's panorama to the world
    landmarks: np.ndarray  # [M, 3] points that the first frame shows
    camera_height: float | None = None  # over the floor, if one was found

    @property
    def usual(self) -> float:
        return min(usual_distance(self.landmarks), 2.5 * (self.camera_height or np.inf))

    def scaled(self, scale: float) -> "Poses":
        height = self.camera_height and self.camera_height * scale
        return Poses(self.frames, self.positions * scale, self.rotations, self.landmarks * scale, height)

    def scaled_to(self, distance: np.ndarray) -> tuple["Poses", bool]:
        """To a map of the distances from the origin; and whether the landmarks bear it out closely."""
        given = Sampler(distance, np.ones(distance.shape, bool))(self.landmarks)
        ratios = np.log((given / length(self.landmarks))[given > 0])
        if len(ratios) < FEWEST_POINTS or (error := np.median(np.abs(ratios - np.median(ratios)))) > UNLIKE:
            cure = "Give the depth of the video's first frame, or leave it out"
            raise InputError("depth", "does not match the distances that the video shows", cure)
        return self.scaled(float(np.exp(np.median(ratios)))), bool(error < EXACT)

    def in_every_frame(self, count: int) -> np.ndarray:
        """[count, 3]; before and after the frames that were solved, the camera waits."""
        return np.pad(self.positions, ((self.frames.start, count - self.frames.stop), (0, 0)), "edge")


def usual_distance(offsets: np.ndarray) -> float:
    """Of the points [..., 3] round a camera: the median of those under the horizon, which leaves the sky out."""
    reach = length(offsets)
    low = (offsets[..., 1] < -0.05 * reach) & (offsets[..., 1] > -0.87 * reach)
    return float(np.median(reach[low] if low.sum() >= FEWEST_POINTS else reach))


def find_poses(
    video: Video,
    frames: range | None = None,
    *,
    camera_height: float = DepthSettings.camera_height,
    progress: Progress = silent,
    mask: np.ndarray | None = None,
    any_scale: bool = False,
) -> Poses:
    """Level and in metres, for the longest stretch of `frames` that can be solved; its first gives origin and heading.

    The frames are solved as one, at a cost that grows faster than their number, so give a long video in pieces.
    With `any_scale` it needs no floor, and without one its unit is arbitrary.
    """
    crops = Crops(video.height, mask)
    poses, offsets = _solve(video, range(video.count) if frames is None else frames, crops, progress)
    floor = find_floor(offsets, _mean_up(poses))
    if floor is None and not any_scale:
        cure = "Give a video taken upright, over flat ground with some texture; or lift it with --depth or --path"
        raise InputError(video.path, "no floor was found to give the scale", cure)
    up = _vertical(video, poses, floor, crops, progress)
    right = unit(np.cross(poses.rotations[0, :, 0], up))
    to_world = np.stack([np.cross(up, right), up, right])
    positions, landmarks = ((points - poses.positions[0]) @ to_world.T for points in (poses.positions, poses.landmarks))
    level = Poses(poses.frames, positions, to_world @ poses.rotations, landmarks, floor.height if floor else None)
    return level.scaled(camera_height / floor.height) if floor else level


def follow_path(
    video: Video, asked: np.ndarray, camera_height: float, progress: Progress = silent, mask: np.ndarray | None = None
) -> Poses:
    """Correct [N, 3] positions that a level video follows roughly. The floor gives the scale, or failing it they do."""
    crops, frames, asked = Crops(video.height, mask), range(video.count), asked - asked[0]
    sights, keys = _track(video, frames, crops, progress)
    keys = sorted({*keys, len(sights) - 1})
    if not len(sights[0].tracks):
        raise InputError(video.path, "its first frame shows nothing", "Start the video after any cut or fade")
    if not length(np.diff(asked[keys], axis=0)).any():
        raise InputError("path", "stays in one place", "Give the path that the video was made for")
    bundle = Bundle.solve([sights[key] for key in keys], asked[keys], 1 / crops.focal, progress)
    cloud = bundle.cloud()
    if bundle.agreement() < FOLLOWS or len(landmarks := cloud.seen_in(sights[0])[0]) < FEWEST_POINTS:
        cure = "Give the path that it was made for, or leave the path out"
        raise InputError(video.path, "the camera does not follow this path, or too little stays still to tell", cure)
    cameras = bundle.between(keys, sights, cloud)
    firm = cloud.firm()
    floor = find_floor(
        np.concatenate([firm.seen_in(sights[key])[0] - cameras.positions[key] for key in keys]), UP, True
    )
    poses = Poses(range(len(sights)), cameras.positions, cameras.rotations, landmarks, floor.height if floor else None)
    wanted, walked = (length(np.diff(points[keys], axis=0)).sum() for points in (asked, poses.positions))
    return poses.scaled(camera_height / floor.height if floor else wanted / walked)


def _track(video: Video, frames: range, crops: Crops, progress: Progress) -> tuple[list[Sight], list[int]]:
    """What each frame shows, and the key frames."""
    require_equirectangular(video.path, video.height, 2 * video.height, FEWEST_ROWS)
    pictures = zip(track(frames, "Tracking", progress), video.frames(frames.start), strict=False)
    sights = list(follow((picture for _, picture in pictures), crops))
    if np.median([len(sight.tracks) for sight in sights]) < FEWEST_POINTS:
        raise InputError(video.path, *UNTRACKED)
    if len(keys := key_frames(sights)) < FEWEST_KEYS:
        raise InputError(video.path, "the camera hardly moves", "Give a video taken while walking")
    return sights, keys


def _solve(video: Video, frames: range, crops: Crops, progress: Progress) -> tuple[Poses, np.ndarray]:
    """In COLMAP's frame and unit; and the offsets [M, 3] from each camera to the points that it sees."""
    with quiet_colmap() as colmap:
        (sights, keys), rig = _track(video, frames, crops, progress), Rig(colmap, crops)
        cloud = rig.triangulate([sights[key] for key in keys], progress)
        found = [rig.locate(sight, cloud) for sight in track(sights, "Locating", progress)] if cloud else []
    run = _longest_run([pose is not None for pose in found])
    if cloud is None or len(found[run]) < FEWEST_KEYS:
        raise InputError(video.path, *UNTRACKED)
    solved, firm = np.array(found[run]), cloud.firm()
    offsets = [firm.seen_in(sight)[0] - pose[:, 3] for sight, pose in zip(sights[run], solved, strict=True)]
    landmarks = cloud.seen_in(sights[run.start])[0]
    return Poses(frames[run], solved[..., 3], solved[..., :3], landmarks), np.concatenate(offsets)


def _vertical(video: Video, poses: Poses, floor: Floor | None, crops: Crops, progress: Progress) -> np.ndarray:
    """From upright edges; failing those from the floor, and failing that from how the camera was held."""
    chosen = np.unique(np.linspace(0, len(poses.frames) - 1, PLUMBED, dtype=int)).tolist()
    edges = [
        find_edges(crops(next(video.frames(poses.frames[index])))[:4], crops.focal) @ poses.rotations[index].T
        for index in track(chosen, "Levelling", progress)
    ]
    clear = floor is not None and floor.share > CLEAR_FLOOR
    guess = floor.normal if floor and clear else across_path(_mean_up(poses), poses.positions)
    up = plumb(np.concatenate(edges), guess)
    if up is None and not clear:
        logger.warning("%s shows few upright edges and little floor, so it may lean by a few degrees.", video.path.name)
    return guess if up is None else up


def _mean_up(poses: Poses) -> np.ndarray:
    return unit(poses.rotations[:, :, 1].mean(0))


def _longest_run(flags: list[bool]) -> slice:
    runs = [list(run) for flag, run in groupby(range(len(flags)), flags.__getitem__) if flag]
    longest = max(runs, key=len, default=None)
    return slice(longest[0], longest[-1] + 1) if longest else slice(0)
