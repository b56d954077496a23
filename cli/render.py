"""The command that films splats."""

from pathlib import Path
from typing import Annotated, get_args

from typer import Option

from ..core.base.settings import Shape, VideoSettings
from ..core.base.shots import FLAT_WIDTH, Codec, DepthPass, ShotSettings, View
from ..core.base.targets import ExportSettings
from .console import say
from .options import Device, Force, InputAxes, SplatFile, run


def render(
    splats: SplatFile,
    path: Annotated[str, Option(metavar="FILE|SHAPE", help=f"A path.json, or: {', '.join(get_args(Shape))}.")],
    out: Annotated[Path, Option(metavar="FILE", help="The .mp4 to write; or NAME.png, for only NAME.frames/.")],
    width: Annotated[
        int | None,
        Option(help=f"A multiple of 4; if flat, of 2.  [default: {VideoSettings.width}; flat, {FLAT_WIDTH}]"),
    ] = None,
    frames: Annotated[
        int | None, Option(help=f"[default: {VideoSettings.frames}, or one a point if the path is timed by frames]")
    ] = None,
    fps: Annotated[int, Option(help="Frames a second.")] = VideoSettings.fps,
    length: Annotated[float, Option(help="Metres, of a named shape.")] = VideoSettings.length,
    view: Annotated[
        View | None,
        Option(help="stereo is 360, left eye on top. flat adds NAME.camera.gltf.  [default: 360, or as options imply]"),
    ] = None,
    fov: Annotated[
        float | None, Option(metavar="DEG", help=f"Flat: from left to right.  [default: {ShotSettings.fov:g}]")
    ] = None,
    aspect: Annotated[
        str | None, Option(metavar="W:H", help=f"Flat: the frame's shape.  [default: {ShotSettings.aspect}]")
    ] = None,
    look_at: Annotated[
        str | None, Option(metavar="NAME|X,Y,Z", help="Flat: an object or a point.  [default: ahead along the path]")
    ] = None,
    graph: Annotated[
        Path | None, Option(metavar="FILE", help="Where to find that object.  [default: graph.json beside SPLATS]")
    ] = None,
    eye_distance: Annotated[
        float | None, Option(metavar="M", help=f"Stereo: between the eyes.  [default: {ShotSettings.eye_distance}]")
    ] = None,
    codec: Annotated[Codec, Option(help="auto is H.264 up to 4K, and H.265 above.")] = ShotSettings.codec,
    png: Annotated[bool, Option("--png", help="Also keep each frame, in NAME.frames/.")] = False,
    depth_pass: Annotated[
        DepthPass, Option(help="Depth frames in NAME.depth/: float metres, or 16-bit millimetres.")
    ] = ShotSettings.depth_pass,
    tint_invented: Annotated[
        bool, Option("--tint-invented", help="Show in magenta what the panorama did not.")
    ] = False,
    input_axes: InputAxes = ExportSettings.axes,
    device: Device = "auto",
    force: Force = False,
) -> None:
    """Render a walk through splats as a 360, stereo or flat video."""
    say(f"Wrote {run('render', locals())}")
