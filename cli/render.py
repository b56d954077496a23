"""The command that films splats."""

from pathlib import Path
from typing import Annotated, get_args

from typer import Option

from ..core.base.settings import Shape, VideoSettings
from .console import say
from .options import Device, Force, SplatFile, run


def render(
    splats: SplatFile,
    path: Annotated[str, Option(metavar="FILE|SHAPE", help=f"A path.json, or: {', '.join(get_args(Shape))}.")],
    out: Annotated[Path, Option(metavar="FILE", help="The .mp4 to write.")],
    width: Annotated[int, Option(help="A multiple of 4.")] = VideoSettings.width,
    frames: Annotated[
        int | None, Option(help=f"[default: {VideoSettings.frames}, or one a point if the path is timed by frames]")
    ] = None,
    fps: Annotated[int, Option(help="Frames a second.")] = VideoSettings.fps,
    length: Annotated[float, Option(help="Metres, of a named shape.")] = VideoSettings.length,
    tint_invented: Annotated[
        bool, Option("--tint-invented", help="Show in magenta what the panorama did not.")
    ] = False,
    device: Device = "auto",
    force: Force = False,
) -> None:
    """Render a walk through splats as a 360 video."""
    say(f"Wrote {run('render', locals())}")
