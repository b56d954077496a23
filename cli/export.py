"""The command that writes splats for other tools."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from ..core.base.targets import TITLE, Axes, ExportSettings, Kind, Target
from .console import say
from .options import Device, Force, InputAxes, SplatFile, run


def _unless_given(meaning: str, name: str) -> Any:
    return Option(help=f"{meaning}  [default: {getattr(ExportSettings, name)}]", show_default=False)


def _beside(meaning: str, name: str) -> Any:
    return Option(metavar="FILE", help=f"{meaning}  [default: {name} beside the splats]", show_default=False)


def export(
    splats: SplatFile,
    out: Annotated[
        Path, Option(metavar="FILE", help="The .ply, .spz, .splat, .glb or .html to write; a folder for a data set.")
    ],
    target: Annotated[
        Target | None, Option("--for", help="Sets the axes, padding and budget, and the format if --out has no suffix.")
    ] = None,
    kind: Annotated[
        Kind, Option("--as", help="A mesh is a textured .glb. A data set is for COLMAP and nerfstudio.")
    ] = ExportSettings.kind,
    max_splats: Annotated[int | None, Option(help="Merge down to this many, and fit them to the original.")] = None,
    steps: Annotated[int | None, _unless_given("Of that fit.", "steps")] = None,
    axes: Annotated[Axes | None, _unless_given("Where x, y, z point: rdf is right, down, forward.", "axes")] = None,
    input_axes: InputAxes = ExportSettings.axes,
    pad: Annotated[
        bool | None, Option(help="Give each splat of a .ply the full 248 bytes.", show_default=False)
    ] = None,
    spz_version: Annotated[int | None, _unless_given("2, 3 or 4.", "spz_version")] = None,
    max_triangles: Annotated[int | None, _unless_given("Of a mesh.", "max_triangles")] = None,
    stops: Annotated[int | None, _unless_given("Of a data set, with six pictures each.", "stops")] = None,
    size: Annotated[int | None, _unless_given("Of those pictures, in pixels a side.", "size")] = None,
    path: Annotated[Path | None, _beside("Where the scene is seen from, and a page's tour.", "path.json")] = None,
    graph: Annotated[Path | None, _beside("A mesh's labelled boxes.", "graph.json")] = None,
    title: Annotated[str, Option(help="Of a page.")] = TITLE,
    device: Device = "auto",
    force: Force = False,
) -> None:
    """Write splats for another tool: as a splat file, a web page, a mesh or a data set."""
    say(f"Wrote {run('export', locals())}")
