"""The commands. Each hands its options, by name, to the job of the same name."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from ..core.base.settings import (
    DEMO_FOLDER,
    RoomSettings,
    VideoSettings,
)
from . import evaluate, export, lift, models, render, scene, sharpen, train, video
from .console import working
from .options import Device, Folder, Force, group, run

app = group("Turn a 360 panorama into a place you can walk through.", no_args_is_help=True)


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


for command in (
    scene.pano,
    scene.scene,
    scene.plan,
    video.video,
    lift.lift,
    lift.grow,
    sharpen.sharpen,
    render.render,
    export.export,
):
    app.command()(command)


@app.command()
def doctor(device: Device = "auto") -> None:
    """Show what works on this machine, and which compositor is used."""
    from ..core.jobs.doctor import doctor as examine

    with working():
        findings = list(examine(device))
    for finding in findings:
        typer.echo(f"{finding.subject:<20}{finding.detail}")
    raise typer.Exit(int(any(finding.broken for finding in findings)))


app.add_typer(train.data, name="data")
app.add_typer(train.train, name="train")
app.add_typer(evaluate.app, name="eval")
app.add_typer(models.app, name="models")
