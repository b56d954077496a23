"""The command that gives a video its panorama's detail."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..core.base.settings import DepthSettings, PictureSettings, VideoSettings
from .console import say
from .options import Force, run
from .picture import Exposure, Heading, Layout, Level, Remove, Tripod
from .scene import CameraHeight, Kind

WIDEST = VideoSettings.limits("width")[1]


def sharpen(
    video: Annotated[Path, Argument(metavar="VIDEO", help="A 360 video of a walk from the panorama.")],
    source: Annotated[Path, Option(metavar="PANO", help="The panorama, at its full size.")],
    depth: Annotated[str, Option(metavar="FILE|ground", help="The panorama's depth, such as lift's depth.npy.")],
    path: Annotated[Path, Option(metavar="FILE", help="Where each frame is, such as lift's path.json.")],
    out: Annotated[Path, Option(metavar="FILE", help="The .mp4 to write.")],
    width: Annotated[int | None, Option(help=f"A multiple of 4.  [default: the panorama's, at most {WIDEST}]")] = None,
    depth_kind: Kind = DepthSettings.kind,
    camera_height: CameraHeight = DepthSettings.camera_height,
    projection: Layout = PictureSettings.projection,
    level: Level = PictureSettings.level,
    heading: Heading = PictureSettings.heading,
    tripod: Tripod = PictureSettings.tripod,
    exposure: Exposure = PictureSettings.exposure,
    remove: Remove = None,
    force: Force = False,
) -> None:
    """Enlarge a 360 video, with detail from the panorama that it starts from."""
    say(f"Wrote {run('sharpen', locals())}")
