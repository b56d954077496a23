"""From a 360 video to a folder with a splat scene (OmniRoam 4.5)."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..base.device import choose_device
from ..base.errors import InputError
from ..base.files import check_spared, digest, reserved
from ..base.notes import logger
from ..base.progress import Progress, silent, track
from ..base.settings import (
    DEFAULT_PRESET,
    DEFAULT_SPEED,
    GROUND,
    LIFT_PRESETS,
    DepthKind,
    ExploreSettings,
    FitSettings,
    LiftSettings,
    Preset,
    VideoSettings,
    look_up,
)
from ..depth.depth import Depth, invert
from ..depth.files import read_depth
from ..depth.level import floor_depth
from ..lift.frames import Exposure, Frames, spaced, turned
from ..lift.masks import check_mask, continued
from ..lift.mosaic import mosaic
from ..lift.poses import Poses, find_poses, follow_path
from ..lift.stations import Station, first_depth, visit_stations
from ..omniroam.clips import METRES_PER_FRAME
from ..panorama.load import read_mask
from ..panorama.panorama import Panorama
from ..sphere.cameras import Camera, look, turned_cube
from ..sphere.directions import length
from ..sphere.images import Sampler
from ..splat.fit import Target, fit
from ..splat.seed import backdrop, seed_layers
from ..splat.splats import Splats
from ..surface.layer import Layer
from ..surface.surface import NEAREST_SKY, Surface
from ..trajectory.shapes import shape_or_file
from ..trajectory.trajectory import Trajectory
from ..video.video import Video, read_video
from .explore import fill_from, places_to_explore
from .fitting import SEEDED, face_size
from .report import Stages
from .result import RESULT_FILES, Result, collecting_notes
from .resume import resuming

LIFT_FILES = *RESULT_FILES, "depth.npy"
MAX_FRAMES, MAX_UNGUIDED = 20_000, 3000
MAX_REACH = 0.75 * NEAREST_SKY  # metres from the first frame
STEP = 0.025  # of the usual distance: frames that are closer together add little
USUAL_STATIONS = 12  # a walk with more gets more fitting steps, in proportion
CROPS, CROP_SIZE, CROP_SPREAD = 5, 512, math.tan(math.radians(60))  # the paper's


@dataclass(frozen=True)
class Reconstruction:
    """All that is known before there are splats, about the first frame's position."""

    trajectory: Trajectory  # with a point for every frame
    depth: Depth  # of the first frame
    frames: Frames
    usable: list[int]  # of the frames
    surface: Surface
    stations: list[Station]
    seen: list[Layer]
    invented: list[Layer]

    def targets(self, settings: LiftSettings, shift: np.ndarray | float = 0) -> Iterator[Target]:
        """Views of the frames, without end. Frames come in an order that leaves no long stretch out for long."""
        rng, size = np.random.default_rng(settings.fit.seed), face_size(self.frames.raw.shape[1])
        turn = 0
        while True:
            turn += 1
            index = self.usable[int(turn * (5**0.5 - 1) / 2 % 1 * len(self.usable))]
            position, sampler = self.frames.positions[index] + shift, Sampler(self.frames.picture(index))
            if settings.crops:
                aims = 2 * math.pi * rng.permutation(CROPS) / CROPS
                cameras = [Camera(position, look(aim), CROP_SIZE, CROP_SPREAD) for aim in aims]
            else:
                cameras = turned_cube(position, size, rng)
            for camera in cameras:
                hidden = self.frames.hides(index, rays := camera.rays())
                yield Target(camera, sampler(rays), ~hidden if hidden.any() else None, wary=True)

    def summary(self, settings: LiftSettings) -> dict[str, int]:
        return {"frames": len(self.usable), "stations": len(self.stations), "steps": self.steps(settings)}

    def steps(self, settings: LiftSettings) -> int:
        return round(settings.fit.steps * (_rooms(self.stations) if settings.stretch else 1))


@dataclass(frozen=True)
class Lifted:
    splats: Splats
    trajectory: Trajectory
    depth: Depth
    summary: dict[str, int]


def reconstruct(
    video: Video,
    asked: Trajectory | None,
    depth: Depth | None,
    settings: LiftSettings,
    stage: Stages,
    progress: Progress,
    like: np.ndarray | None = None,
    mask: np.ndarray | None = None,
) -> Reconstruction:
    """All frames are exposed like the first, or like the panorama `like` from the same place.

    `mask` [H, W] is what to ignore in every frame.
    """
    if video.count > (MAX_FRAMES if asked else MAX_UNGUIDED):
        cure = f"Give at most {MAX_FRAMES:,} with a path, or {MAX_UNGUIDED:,} without"
        raise InputError(video.path, f"has {video.count:,} frames", cure)
    stage.depend_on(asked, mask, depth is None, replace(settings, fit=FitSettings(), stretch=False))
    poses = stage.kept("poses", partial(_poses, video, asked, depth, settings.depth.camera_height, mask, progress))
    with stage("frames"):  # not kept: they are large, and only need decoding
        if depth is not None:
            depth = replace(depth, distance=turned(depth.distance, poses.rotations[0], whole_pixels=True))
            poses, exact = poses.scaled_to(depth.distance)
            depth = replace(depth, predicted=depth.predicted or not exact)
        frames = Frames.read(video, poses, _chosen(video, poses, settings), mask, progress)
        if like is not None and not frames.start_like(like):
            cure = "Start the path where the video starts, facing as the scene's panorama does"
            raise InputError(video.path, "its first frame is unlike the scene from the path's first point", cure)
    stage.depend_on(depth, like)
    depth, surface, stations, exposures = stage.kept("depth", partial(_measure, frames, poses, depth, progress))
    frames = replace(frames, exposures=exposures)
    usable = [index for index in range(len(frames)) if frames.agrees(index, [])]  # all have been measured
    if len(usable) < len(frames):
        logger.warning(f"{len(frames) - len(usable)} of {len(frames)} frames are unlike the rest, and were left out.")
    trajectory = Trajectory(poses.in_every_frame(video.count).round(5), timing="frames")
    explored, seen, invented = stage.kept(
        "explore", partial(_explore, surface, stations, trajectory, settings.explore, progress), (surface, stations)
    )
    stage.depend_on(settings)
    return Reconstruction(trajectory, depth, frames, usable, explored, stations, seen, invented)


def _chosen(video: Video, poses: Poses, settings: LiftSettings) -> np.ndarray:
    """The poses whose frames are used."""
    if (reach := length(poses.positions).max()) > MAX_REACH:
        cure = f"Give a part that stays within {MAX_REACH:.0f} m, or check the scale"
        raise InputError(video.path, f"goes {reach:.0f} m from its start", cure)
    if settings.frames:
        return np.unique(np.linspace(0, len(poses.frames) - 1, settings.frames).round().astype(int))
    return spaced(poses.positions, STEP * poses.usual)


def _measure(
    frames: Frames, poses: Poses, given: Depth | None, progress: Progress
) -> tuple[Depth, Surface, list[Station], dict[int, Exposure]]:
    height = poses.camera_height if given is None else floor_depth(invert(given.distance))
    depth = first_depth(frames, given, poses.usual, height)
    surface = Surface.build(Panorama(np.array(frames.raw[0])), depth)
    surface, stations = visit_stations(frames, surface, not depth.predicted, height, progress)
    known = [station.layer for station in stations]
    for index in track(range(len(frames)), "Checking", progress):
        frames.agrees(index, known)
    return depth, surface, stations, frames.exposures


def _explore(
    surface: Surface, stations: list[Station], trajectory: Trajectory, settings: ExploreSettings, progress: Progress
) -> tuple[Surface, list[Layer], list[Layer]]:
    stops = min(round(settings.stops * _rooms(stations)), 200)
    places = places_to_explore(surface, trajectory, replace(settings, stops=stops))
    explored = fill_from(surface, places, settings, progress)
    return explored, *mosaic(stations, explored.layers[len(surface.layers) :], progress)


def _rooms(stations: list[Station]) -> float:
    """How many usual walks this one is worth; at least one."""
    return max(1, len(stations) / USUAL_STATIONS)


def _poses(
    video: Video,
    asked: Trajectory | None,
    depth: Depth | None,
    camera_height: float,
    mask: np.ndarray | None,
    progress: Progress,
) -> Poses:
    if asked is None:
        poses = find_poses(
            video, camera_height=camera_height, progress=progress, mask=mask, any_scale=depth is not None
        )
    else:
        poses = follow_path(video, asked.sample(video.count), camera_height, progress, mask)
    if len(poses.frames) < video.count:
        first, last = poses.frames[0] + 1, poses.frames[-1] + 1
        if depth is not None and first > 1:
            cure = "Leave out --depth, or give the --path"
            raise InputError(video.path, f"the camera can be followed only from frame {first}", cure)
        logger.warning(f"The camera could be followed only from frame {first} to {last}; the rest is left out.")
    if depth is None and poses.camera_height is None:
        logger.warning("No floor was found, so the scene has the scale of the path that was given.")
    return poses


def lift_video(
    video: Video,
    asked: Trajectory | None,
    depth: Depth | None,
    settings: LiftSettings,
    stage: Stages,
    progress: Progress,
    mask: np.ndarray | None = None,
) -> Lifted:
    depth = depth if depth is None or mask is None else continued(depth, mask)
    found = reconstruct(video, asked, depth, settings, stage, progress, mask=mask)

    def fitted() -> Splats:
        behind, fitting = backdrop(found.surface), replace(settings.fit, steps=found.steps(settings))
        budget = fitting.max_splats - len(behind)
        seeds = seed_layers(found.seen, found.invented, fitting, int(SEEDED * budget))
        return Splats.join([fit(seeds, found.targets(settings), budget, fitting, stage.device, progress), behind])

    return Lifted(stage.kept("fit", fitted), found.trajectory, found.depth, found.summary(settings))


def video_mask(file: str | Path | None) -> np.ndarray | None:
    return None if file is None else check_mask(read_mask(Path(file)), file)


def asked_path(path: str | Path | Trajectory, video: Video | None) -> Trajectory:
    """A named shape is as long as the video's speed makes it."""
    metres = METRES_PER_FRAME * (video.speed or DEFAULT_SPEED) * video.count if video else VideoSettings.length
    return path if isinstance(path, Trajectory) else shape_or_file(path, metres)


def lift(
    video: str | Path,
    *,
    out: str | Path,
    path: str | Path | Trajectory | None = None,
    depth: str | Path | None = None,
    mask: str | Path | None = None,
    depth_kind: DepthKind | None = None,
    camera_height: float | None = None,
    preset: Preset = DEFAULT_PRESET,
    steps: int | None = None,
    max_splats: int | None = None,
    seed: int | None = None,
    device: str = "auto",
    force: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Build a splat scene from a 360 video in the folder `out`, and return its report.

    `mask` is a picture, white where the frames are to be ignored. If it is stopped, the same call resumes.
    """
    settings = look_up("preset", preset, LIFT_PRESETS).changed(depth_kind, camera_height, steps, max_splats, seed)
    files, chosen = {name: Path(out, name) for name in LIFT_FILES}, choose_device(device)
    check_spared([path, depth, mask], files.values())
    if depth == GROUND:
        raise InputError("depth", "a video shows more than a flat ground", "Leave it out, and stereo finds the depth")
    with reserved(*files.values(), force=force):
        source, given = read_video(Path(video)), None if depth is None else read_depth(depth, settings.depth)
        asked, ignored = None if path is None else asked_path(path, source), video_mask(mask)
        with collecting_notes(given) as notes, resuming(out, chosen) as stage:
            stage.depend_on(digest(Path(video)))
            lifted = lift_video(source, asked, given, settings, stage, progress, ignored)
        report = {**lifted.summary, "notes": notes, "settings": asdict(settings)}
        result = Result.of(lifted.splats, lifted.trajectory, source.height, stage, report)
        with stage.finishing(files, result.outdates(files, [])) as drafts:
            np.save(drafts["depth.npy"], lifted.depth.distance)
            result.write(drafts, Path(video).stem)
    return result.report
