"""The command that writes splats for other tools."""

from pathlib import Path
from typing import Annotated

from typer import Option

from .console import say
from .options import Force, SplatFile, run


def export(
    splats: SplatFile, out: Annotated[Path, Option(metavar="FILE", help="The .ply to write.")], force: Force = False
) -> None:
    """Write splats as a standard .ply."""
    say(f"Wrote {run('export', locals())}")
