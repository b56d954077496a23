"""The commands that make splats from a video, and add to a scene."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..core.base.settings import DEFAULT_PRESET, DepthSettings, Preset
from ..core.base.targets import ExportSettings
from .options import Device, Folder, Force, InputAxes, SplatFile, by_preset, run
from .scene import CameraHeight, Kind, MaxSplats, Steps, summarise

PresetName = Annotated[Preset, Option(help="`standard` fits for longer; `paper` fits the paper's crops, and is slow.")]
Mask = Annotated[
    Path | None, Option(metavar="FILE", help="White where the video is to be ignored: its carrier, or a logo.")
]


def lift(
    video: Annotated[Path, Argument(metavar="VIDEO", help="A 360 video of a walk.")],
    out: Folder,
    path: Annotated[
        str | None,
        Option(metavar="FILE|SHAPE", help="The path that it roughly follows.  [default: find it with COLMAP]"),
    ] = None,
    depth: Annotated[Path | None, Option(metavar="FILE", help="Of the first frame.  [default: by stereo]")] = None,
    mask: Mask = None,
    depth_kind: Kind = DepthSettings.kind,
    camera_height: CameraHeight = DepthSettings.camera_height,
    preset: PresetName = DEFAULT_PRESET,
    steps: Steps = None,
    max_splats: MaxSplats = None,
    seed: Annotated[int | None, by_preset("For the views that are fitted.")] = None,
    device: Device = "auto",
    force: Force = False,
) -> None:
    """Build a Gaussian-splat scene from a 360 video."""
    summarise(run("lift", locals()), out)


def grow(
    splats: SplatFile,
    path: Annotated[str, Option(metavar="FILE|SHAPE", help="Another walk through the scene.")],
    out: Folder,
    video: Annotated[
        Path | None, Option(metavar="FILE", help="A 360 video along it.  [default: continue the background]")
    ] = None,
    mask: Mask = None,
    preset: Annotated[Preset, Option(help="As for `lift` with a video, and else as for `scene`.")] = DEFAULT_PRESET,
    steps: Annotated[int | None, by_preset("Fitting steps, with a video.")] = None,
    max_splats: Annotated[int | None, by_preset("The most splats to add.")] = None,
    input_axes: InputAxes = ExportSettings.axes,
    device: Device = "auto",
    force: Force = False,
) -> None:
    """Add to a scene what is missing along another path."""
    summarise(run("grow", locals()), out)
