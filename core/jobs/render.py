"""From splats and a path to a 360 video."""

from pathlib import Path

import torch

from ..base.device import choose_device
from ..base.errors import InputError
from ..base.files import atomic, check_writable, require_suffix
from ..base.progress import Progress, silent, track
from ..base.settings import VideoSettings
from ..sphere.cameras import CubeStitcher
from ..splat.ply import read_ply
from ..splat.render import Renderer
from ..splat.splats import Splats
from ..trajectory.shapes import shape_or_file
from ..trajectory.trajectory import Trajectory
from ..video.files import write_video


def render_walk(
    splats: Splats, trajectory: Trajectory, out: Path, settings: VideoSettings, device: torch.device, progress: Progress
) -> None:
    if settings.width % 4:
        raise InputError("width", f"H.264 cannot hold a 2:1 picture {settings.width} wide", "Give a multiple of 4")
    renderer, stitcher = Renderer(splats, device), CubeStitcher(settings.width // 2)
    positions = track(trajectory.sample(settings.frames), "Rendering", progress)
    write_video((renderer.panorama(position, stitcher) for position in positions), out, settings.fps)


def render(
    splats: str | Path,
    *,
    path: str | Path | Trajectory,
    out: str | Path,
    width: int | None = None,
    frames: int | None = None,
    fps: int | None = None,
    length: float | None = None,
    tint_invented: bool = False,
    device: str = "auto",
    force: bool = False,
    progress: Progress = silent,
) -> Path:
    """Walk a .ply scene along a path file, or a named shape `length` metres long, into the .mp4 file `out`."""
    out, settings = Path(out), VideoSettings().override(width=width, fps=fps, length=length)
    require_suffix(out, ".mp4")
    check_writable(out, force=force)
    trajectory = path if isinstance(path, Trajectory) else shape_or_file(path, settings.length)
    settings = settings.override(frames=trajectory.frames if frames is None else frames)
    scene, chosen = read_ply(Path(splats)), choose_device(device)
    with atomic(out) as (draft,):
        render_walk(scene.tinted(splats) if tint_invented else scene, trajectory, draft, settings, chosen, progress)
    return out
