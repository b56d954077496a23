"""What the commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from ..core.base.targets import Axes
from .console import working

Folder = Annotated[Path, Option(metavar="DIR", help="The folder to write.")]
SplatFile = Annotated[Path, Argument(metavar="SPLATS", help="A .ply, .spz or .splat file.")]
InputAxes = Annotated[
    Axes, Option(help="Where x, y, z point in SPLATS: rdf is right, down, forward. Some .spz files are rub.")
]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Force = Annotated[bool, Option("--force", help="Overwrite an earlier result.")]


def group(purpose: str, **options: Any) -> typer.Typer:
    return typer.Typer(
        help=purpose, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None, **options
    )


def by_preset(meaning: str, *names: str) -> Any:
    return Option(*names, help=f"{meaning}  [default: from the preset]", show_default=False)


def model_option(meaning: str, form: str = "FILE") -> Any:
    return Option(metavar=form, help=f"{meaning}  [default: see `panoroam models`]")


def run(job: str | Callable[..., Any], options: dict[str, Any]) -> Any:
    """Call a job, or the public one of that name, with a command's options."""
    from .. import __getattr__ as public

    with working() as display:
        return (public(job) if isinstance(job, str) else job)(**options, progress=display.progress)
