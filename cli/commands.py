"""The commands. Each hands its options, by name, to the job of the same name."""

from pathlib import Path
from typing import Annotated, get_args

import typer
from typer import Argument, Option

from ..core.base.settings import (
    DEMO_FOLDER,
    RoomSettings,
    Shape,
    VideoSettings,
)
from . import models, scene, train, video
from .console import say, working
from .options import Device, Folder, Force, group, run

app = group("Turn a 360 panorama into a place you can walk through.", no_args_is_help=True)

SplatFile = Annotated[Path, Argument(metavar="SPLATS", help="A 3D Gaussian Splatting .ply file.")]


@app.command()
def demo(
    out: Folder = Path(DEMO_FOLDER),
    seed: Annotated[int, Option(help="Chooses the room.")] = RoomSettings.seed,
    width: Annotated[int, Option(help="Of the panorama; the video has half of it.")] = RoomSettings.width,
    steps: scene.Steps = None,
    frames: Annotated[int, Option(help="Of the video.")] = VideoSettings.frames,
    device: Device = "auto",
    force: Force = False,
) -> None:
    """Generate a room, build its scene and render a walk. Downloads nothing."""
    scene.summarise(run("demo", locals()), out)


for command in scene.pano, scene.scene, scene.plan, video.video:
    app.command()(command)


@app.command()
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


@app.command()
def export(
    splats: SplatFile, out: Annotated[Path, Option(metavar="FILE", help="The .ply to write.")], force: Force = False
) -> None:
    """Write splats as a standard .ply."""
    say(f"Wrote {run('export', locals())}")


@app.command()
def doctor(device: Device = "auto") -> None:
    """Show what works on this machine, and which compositor is used."""
    from ..core.jobs.doctor import doctor as examine

    with working():
        findings = list(examine(device))
    for finding in findings:
        typer.echo(f"{finding.subject:<20}{finding.detail}")
    raise typer.Exit(int(any(finding.broken for finding in findings)))


evaluate = group("Measure results.", no_args_is_help=True)
evaluate.command()(video.presets)
app.add_typer(train.data, name="data")
app.add_typer(train.train, name="train")
app.add_typer(evaluate, name="eval")
app.add_typer(models.app, name="models")
