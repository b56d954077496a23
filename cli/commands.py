"""The commands. Each hands its options, by name, to the job of the same name."""

from pathlib import Path
from typing import Annotated, Any, get_args

import typer
from typer import Argument, Option

from ..core.base.settings import (
    DEFAULT_PRESET,
    DEMO_FOLDER,
    DepthKind,
    DepthSettings,
    Fill,
    Preset,
    RingSettings,
    RoomSettings,
    Shape,
    VideoSettings,
)
from . import models, video
from .console import say, working
from .options import Device, Folder, Force, by_preset, group, run

app = group("Turn a 360 panorama into a place you can walk through.", no_args_is_help=True)

Pano = Annotated[Path, Argument(metavar="PANO", help="A 2:1 equirectangular picture.")]
SplatFile = Annotated[Path, Argument(metavar="SPLATS", help="A 3D Gaussian Splatting .ply file.")]
DepthFile = Annotated[
    str | None,
    Option(
        metavar="FILE|ground",
        help="Required. A .npy in metres, a 16-bit PNG in millimetres or a white-is-near map; "
        "or `ground` for a flat floor under a dome.",
    ),
]
Kind = Annotated[DepthKind, Option(help="What the depth file holds.")]
CameraHeight = Annotated[float, Option(help="Metres above the floor. Scales white-is-near maps and `ground`.")]
Steps = Annotated[int | None, by_preset("Fitting steps; 0 keeps the first splats.")]


def _summarise(report: dict[str, Any], out: Path) -> None:
    seconds = sum(stage["seconds"] for stage in report["stages"].values())
    say(f"Built {report['splats']:,} splats in {seconds:.0f} s ({report['backend']['compositor']}). See {out}")


@app.command()
def demo(
    out: Folder = Path(DEMO_FOLDER),
    seed: Annotated[int, Option(help="Chooses the room.")] = RoomSettings.seed,
    width: Annotated[int, Option(help="Of the panorama; the video has half of it.")] = RoomSettings.width,
    steps: Steps = None,
    frames: Annotated[int, Option(help="Of the video.")] = VideoSettings.frames,
    device: Device = "auto",
    force: Force = False,
) -> None:
    """Generate a room, build its scene and render a walk. Downloads nothing."""
    _summarise(run("demo", locals()), out)


@app.command()
def scene(
    panorama: Pano,
    out: Folder,
    depth: DepthFile = None,
    depth_kind: Kind = DepthSettings.kind,
    camera_height: CameraHeight = DepthSettings.camera_height,
    path: Annotated[Path | None, Option(metavar="FILE", help="A path.json to explore in place of the ring.")] = None,
    preset: Annotated[Preset, Option(help="`paper` uses RoamScene3D's settings and is far slower.")] = DEFAULT_PRESET,
    fill: Annotated[Fill | None, by_preset("How hidden surfaces get their colour.")] = None,
    stops: Annotated[int | None, by_preset("Places on the path at which holes are filled.")] = None,
    steps: Steps = None,
    max_splats: Annotated[int | None, by_preset("The most splats to make.")] = None,
    seed: Annotated[int | None, by_preset("For the views that are fitted.")] = None,
    device: Device = "auto",
    force: Force = False,
) -> None:
    """Build a Gaussian-splat scene from a panorama and its depth."""
    _summarise(run("scene", locals()), out)


@app.command()
def plan(
    panorama: Pano,
    out: Annotated[Path, Option(metavar="FILE", help="The path.json to write.")],
    depth: DepthFile = None,
    depth_kind: Kind = DepthSettings.kind,
    camera_height: CameraHeight = DepthSettings.camera_height,
    reach: Annotated[float, Option(help="The share of the free distance to walk.")] = RingSettings.reach,
    clearance: Annotated[float, Option(help="Metres to keep from every surface.")] = RingSettings.clearance,
    force: Force = False,
) -> None:
    """Plan a closed ring through a panorama's free space."""
    ring = run("plan", locals())
    say(f"Wrote a ring {ring.length:.1f} m long to {out}")


app.command()(video.video)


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
app.add_typer(evaluate, name="eval")
app.add_typer(models.app, name="models")
