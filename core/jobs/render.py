"""From splats and a path to a video, and what goes with it."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np
import torch

from ..base.device import choose_device
from ..base.errors import InputError
from ..base.files import atomic, claimed, require_suffix, require_writable
from ..base.progress import Progress, silent, track
from ..base.settings import VideoSettings
from ..base.shots import FLAT_WIDTH, Codec, DepthPass, ShotSettings, View
from ..base.targets import Axes, ExportSettings
from ..graph.graph import SceneGraph, read_graph
from ..splat.camera_file import write_camera
from ..splat.formats import read_splats
from ..splat.shots import FlatShot, plan_shot
from ..splat.splats import Splats
from ..splat.survey import Surveyor
from ..trajectory.shapes import shape_or_file
from ..trajectory.trajectory import MAX_COORDINATE, Trajectory
from ..video.files import write_video
from ..video.frames import Numbered, write_depth, write_frame

AS_POINT = "a point as X,Y,Z in metres: forward, up, right"


def film(
    splats: Splats,
    trajectory: Trajectory,
    out: Path,
    video: VideoSettings,
    settings: ShotSettings,
    device: torch.device,
    progress: Progress,
    target: np.ndarray | None = None,
    force: bool = False,
) -> list[Path]:
    """Write `out`, or only frames if it ends in .png, and the passes beside it. Returns those files and folders."""
    shot, frames_only = plan_shot(trajectory, video, settings, target), out.suffix.lower() == ".png"
    colours = Numbered(out.with_suffix(".frames"), out.stem, ".png")
    depths = Numbered(out.with_suffix(".depth"), out.stem, f".{settings.depth_pass}")
    groups = {
        "video": [] if frames_only else [out],
        "colours": colours.files(video.frames) if frames_only or settings.png else [],
        "depths": depths.files(video.frames) if settings.depth_pass != "none" else [],
        "camera": [out.with_suffix(".camera.gltf")] if isinstance(shot, FlatShot) else [],
    }
    files = list(chain(*groups.values()))
    sequences = [sequence for sequence, name in ((colours, "colours"), (depths, "depths")) if groups[name]]

    def pictures(drafts: dict[str, list[Path]]) -> Iterator[np.ndarray]:
        scene = Surveyor(splats, device)
        for frame in track(range(video.frames), "Rendering", progress):
            picture = shot.picture(scene, frame)
            if drafts["colours"]:
                write_frame(picture, drafts["colours"][frame], settings.view)
            if drafts["depths"]:
                write_depth(shot.depth(scene, frame), drafts["depths"][frame])
            yield picture

    with claimed(*(group[0] for group in groups.values() if group)):
        # The tail of an earlier, longer sequence would be taken for part of this one.
        stale = sorted({file for sequence in sequences for file in sequence.present()} - set(files))
        require_writable(*files, *stale, force=force)
        with atomic(*files) as scratch:
            names = iter(scratch)
            drafts = {name: list(islice(names, len(group))) for name, group in groups.items()}
            if isinstance(shot, FlatShot):
                write_camera(shot.cameras, video.fps, *drafts["camera"])
            if frames_only:
                for _ in pictures(drafts):
                    pass
            else:
                write_video(pictures(drafts), drafts["video"][0], video.fps, view=settings.view, codec=settings.codec)
        for file in stale:
            file.unlink()
    return [*groups["video"], *(sequence.folder for sequence in sequences), *groups["camera"]]


def render_walk(
    splats: Splats, trajectory: Trajectory, out: Path, settings: VideoSettings, device: torch.device, progress: Progress
) -> None:
    """The plain 360 video, into a file that the caller has made sure of."""
    film(splats, trajectory, out, settings, ShotSettings(), device, progress, force=True)


def find_target(look_at: str | Sequence[float], graph: SceneGraph | Path | None) -> np.ndarray:
    """A point, or the middle of the largest thing of that name. A graph's file is read only for a name."""
    try:
        point = np.array(look_at.strip("[]() ").split(",") if isinstance(look_at, str) else look_at, float)
    except (ValueError, TypeError):
        point = np.zeros(0)
    if point.shape == (3,) and (np.abs(point) <= MAX_COORDINATE).all():
        return point
    if graph is None or not isinstance(look_at, str):
        cure = f"Give {AS_POINT}; or an object's name, and its scene graph"
        raise InputError("look at", f"{look_at!r:.60} is not a point, and there is no graph to find it in", cure)
    graph = read_graph(graph) if isinstance(graph, Path) else graph
    boxes = graph.boxes([name for name in graph.located if name.casefold() == look_at.strip().casefold()])
    if not len(boxes):
        cure = f"Give {AS_POINT}; or one of: {', '.join(graph.located) or 'none'}"
        raise InputError("look at", f"no {look_at!r:.60} was located", cure)
    return boxes[np.ptp(boxes, axis=1).prod(1).argmax()].mean(0)


def _choose_view(view: View | None, **options: tuple[object, View]) -> View:
    """The view that is asked for, or else the one that the given options belong to."""
    for name, (value, needed) in options.items():
        if value is not None and (view := view or needed) != needed:
            cause = f"belongs to the {needed} view, and this is the {view} one"
            raise InputError(name.replace("_", " "), cause, "Leave it out, or change --view")
    return view or ShotSettings.view


def render(
    splats: str | Path,
    *,
    path: str | Path | Trajectory,
    out: str | Path,
    width: int | None = None,
    frames: int | None = None,
    fps: int | None = None,
    length: float | None = None,
    view: View | None = None,
    fov: float | None = None,
    aspect: str | None = None,
    look_at: str | Sequence[float] | None = None,
    graph: str | Path | None = None,
    eye_distance: float | None = None,
    codec: Codec | None = None,
    png: bool = False,
    depth_pass: DepthPass | None = None,
    tint_invented: bool = False,
    input_axes: Axes = ExportSettings.axes,
    device: str = "auto",
    force: bool = False,
    progress: Progress = silent,
) -> Path:
    """Film a splat file along a path file, or a named shape `length` metres long.

    Returns the .mp4 file `out`; or, if `out` ends in .png, the folder of frames.
    """
    splats, out = Path(splats), Path(out)
    require_suffix(out, ".mp4", ".png")
    view = _choose_view(
        view,
        fov=(fov, "flat"),
        aspect=(aspect, "flat"),
        look_at=(look_at, "flat"),
        eye_distance=(eye_distance, "stereo"),
    )
    settings = ShotSettings(view, png=png).override(
        fov=fov, aspect=aspect, eye_distance=eye_distance, codec=codec, depth_pass=depth_pass
    )
    video = VideoSettings(FLAT_WIDTH) if view == "flat" else VideoSettings()
    video = video.override(width=width, fps=fps, length=length)
    trajectory = path if isinstance(path, Trajectory) else shape_or_file(path, video.length)
    video = video.override(frames=trajectory.frames if frames is None else frames)
    if graph is None and (beside := splats.parent / "graph.json").is_file():
        graph = beside
    target = None if look_at is None else find_target(look_at, None if graph is None else Path(graph))
    scene, chosen = read_splats(splats, input_axes), choose_device(device)
    scene = scene.tinted(splats) if tint_invented else scene
    return film(scene, trajectory, out, video, settings, chosen, progress, target, force)[0]
