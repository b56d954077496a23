"""The commands that make training data and train."""

import json
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from ..core.base.settings import DepthSettings, PairSettings, WalkDataSettings
from .console import say
from .options import Device, Folder, group, run

data = group("Make training data. A stopped run resumes.", no_args_is_help=True)
train = group("Train a network. A stopped run resumes.", no_args_is_help=True)
Test = Annotated[bool, Option("--test", help="List them for testing, not training.")]
TRAINERS = {
    "preview": ("PreviewTrainer", "Train OmniRoam's preview stage."),
    "refine": ("RefineTrainer", "Train OmniRoam's refine stage."),
    "self-forcing": ("SelfForcingTrainer", "Distil a preview model into the realtime previewer."),
    "inpaint": ("InpaintTrainer", "Train the inpainter's motion adapter."),
}


def _from(module: str, name: str) -> Any:
    return getattr(import_module(f"..train.{module}", __package__), name)


@data.command()
def walks(
    out: Folder,
    sources: Annotated[list[Path] | None, Argument(help="Meshes or splat .ply files: upright, in metres.")] = None,
    rooms: Annotated[int, Option(help="How many rooms to generate.")] = WalkDataSettings.rooms,
    first_room: Annotated[int, Option(help="The first one's seed.")] = WalkDataSettings.first_room,
    walks: Annotated[int, Option(help="In each place.")] = WalkDataSettings.walks,
    seed: Annotated[int, Option(help="Of the first walk.")] = WalkDataSettings.seed,
    frames: Annotated[int, Option(help="Of each walk, 0.02 m apart.")] = WalkDataSettings.frames,
    width: Annotated[int, Option(help="Of the panoramas.")] = WalkDataSettings.width,
    depth: Annotated[bool, Option("--depth", help="Also write depth, for `data pairs`.")] = False,
    floor: Annotated[float | None, Option(help="The floor's y.  [default: the lowest wide level]")] = None,
    test: Test = False,
    device: Device = "auto",
) -> None:
    """Render walks at constant speed through meshes, splats or generated rooms."""
    say(f"{out} has {len(run(_from('data.walks', 'walks'), dict(locals())))} walk(s) of these.")


@data.command()
def footage(
    videos: Annotated[list[Path], Argument(help="360 videos, taken while walking.")],
    out: Folder,
    camera_height: Annotated[
        float, Option(help="Metres above the floor; it sets the scale.")
    ] = DepthSettings.camera_height,
    width: Annotated[int | None, Option(help="Of the panoramas.  [default: the video's]")] = None,
    test: Test = False,
) -> None:
    """Turn real 360 video into level walks at constant speed."""
    say(f"Wrote {len(run(_from('data.footage', 'footage'), dict(locals())))} walk(s) to {out}")


@data.command()
def pairs(
    sources: Annotated[list[Path], Argument(help="Walks with depth, or folders of posed RGB-D frames.")],
    out: Folder,
    points: Annotated[int, Option(help="Frames to take from each.")] = PairSettings.points,
    neighbours: Annotated[int, Option(help="That each frame is paired with.")] = PairSettings.neighbours,
    width: Annotated[int, Option(help="Of the panoramas.")] = PairSettings.width,
) -> None:
    """Make the inpainter's pairs: each frame's mesh as its neighbours see it."""
    say(f"{out} has {run(_from('data.pairs', 'pairs'), dict(locals())):,} pairs of these.")


def _add_trainer(name: str, kind: str, purpose: str) -> None:
    @train.command(name, help=purpose)
    def command(
        config: Annotated[str, Argument(help="A TOML file, or `paper` or `tiny`.")],
        out: Folder,
        data: Annotated[Path | None, Option(metavar="DIR", help="The folder that its paths are in.")] = None,
        device: Annotated[str, Option(help="auto or cpu.")] = "auto",
    ) -> None:
        options = {
            "kind": _from(name.replace("-", "_"), kind),
            "config": config,
            "out": out,
            "data": data,
            "device": device,
        }
        say(f"Wrote {run(_from('loop', 'train'), options)}")


for _name, _entry in TRAINERS.items():
    _add_trainer(_name, *_entry)


@train.command()
def tiny(out: Folder) -> None:
    """Make data, train a whole set of small models on the CPU, and measure them."""
    typer.echo(json.dumps(run(_from("tiny.make", "tiny"), {"out": out}), indent=1))
