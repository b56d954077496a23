"""The options with which commands read a panorama's file."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ..core.base.settings import Levelling, Projection

Layout = Annotated[Projection, Option(help="What the picture is, if `auto` judges it wrongly.")]
Level = Annotated[Levelling, Option(help="Level the picture by its GPano tags, or by its upright edges too.")]
Heading = Annotated[float, Option(metavar="DEG", help="Face this far to the right of the picture's centre.")]
Tripod = Annotated[float, Option(metavar="DEG", help="Paint over this angle round the picture's lowest point.")]
Exposure = Annotated[float, Option(metavar="STOPS", help="Brighten or darken an .hdr or .exr.")]
Remove = Annotated[Path | None, Option(metavar="MASK", help="White over people or things to paint out.")]
Flatten = Annotated[Path | None, Option(metavar="MASK", help="White over mirrors and windows to put on their walls.")]
