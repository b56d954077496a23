"""What `export` writes, and what other tools want. Flags and widgets read it, so it imports nothing heavy."""

from dataclasses import dataclass
from typing import Literal

from .settings import Limited, limited

Target = Literal["supersplat", "unity", "unreal", "blender", "web", "quest"]
Kind = Literal["splats", "mesh", "dataset"]
# Where +x, +y and +z point: right or left, up or down, forward or back.
Axes = Literal["rdf", "rub", "ruf", "luf", "rfu", "lbu"]
Suffix = Literal[".ply", ".spz", ".splat", ".glb", ".html"]

ALL_SPLATS = 2**31 - 1
TITLE = "PanoRoam"  # of a web page


@dataclass(frozen=True)
class ExportSettings(Limited):
    kind: Kind = "splats"
    suffix: Suffix = ".ply"  # of splats, for a name that has none
    axes: Axes = "rdf"  # of .ply, .spz and .splat; the other formats have their own
    pad: bool = False  # a .ply's splats to 248 bytes each
    spz_version: int = limited(3, 2, 4)
    max_splats: int = limited(ALL_SPLATS, 1, ALL_SPLATS)
    steps: int = limited(150, 0, 100_000)  # of the fit that follows merging
    max_triangles: int = limited(200_000, 1000, 5_000_000)
    stops: int = limited(24, 1, 2000)  # of a data set, with six pictures each
    size: int = limited(640, 32, 4096)  # pixels a side, of those pictures


TARGETS: dict[str, ExportSettings] = {
    "supersplat": ExportSettings(),
    # Aras Pranckevičius's plug-in takes coordinates as they are, into a left-handed world.
    "unity": ExportSettings(axes="ruf", pad=True, spz_version=2),
    "unreal": ExportSettings(pad=True, max_splats=2_000_000),  # the most that plug-ins on Niagara draw
    "blender": ExportSettings(axes="lbu", pad=True),  # z up, and turned as Blender turns a glTF file
    "web": ExportSettings(suffix=".spz", max_splats=1_000_000),
    "quest": ExportSettings(suffix=".spz", max_splats=500_000),
}
