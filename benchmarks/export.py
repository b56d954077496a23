"""Writing and reading a million splats, beside PlayCanvas's splat-transform and, if it is installed, gsply.

With --drawn it times what takes pictures instead: fewer splats, the mesh and the data set.
"""

import argparse
import shutil
import subprocess
import sys
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from panoroam.core.base.device import choose_device
from panoroam.core.base.progress import silent
from panoroam.core.base.settings import FitSettings, RoomSettings
from panoroam.core.base.targets import ExportSettings
from panoroam.core.jobs.demo import room_panorama
from panoroam.core.jobs.export import save_splats
from panoroam.core.jobs.report import hardware
from panoroam.core.splat.formats import READERS, read_splats
from panoroam.core.splat.seed import seed_splats
from panoroam.core.surface.surface import Surface

READER = Path(__file__).resolve().parent.parent / ".readers/node_modules/@playcanvas/splat-transform/bin/cli.mjs"
FILES = {
    "plain.ply": {},
    "padded.ply": {"pad": True},
    "v2.spz": {"spz_version": 2},
    "v3.spz": {"spz_version": 3},
    "v4.spz": {"spz_version": 4},
    "a.splat": {},
    "a.glb": {},
}
DRAWN = {"300k.ply": {"max_splats": 300_000}, "mesh.glb": {"kind": "mesh"}, "dataset": {"kind": "dataset"}}


def seconds(work, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return f"{min(times):.2f}"


def megabytes(path):
    return f"{sum(file.stat().st_size for file in [path, *path.rglob('*.*')]) / 1e6:.1f}"


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def formats(splats, folder):
    row("File", "MB", "Write, s", "Read, s")
    for name, options in FILES.items():
        file = folder / name
        write = seconds(partial(save_splats, splats, file, ExportSettings(**options)))
        row(name, megabytes(file), write, seconds(partial(read_splats, file)) if file.suffix in READERS else "")
    if find_spec("gsply"):
        import gsply

        data, ply, spz = gsply.plyread(folder / "plain.ply"), folder / "gsply.ply", folder / "gsply.spz"
        for file, write, read in (ply, gsply.plywrite, gsply.plyread), (spz, gsply.write_spz, gsply.read_spz):
            times = seconds(partial(write, file, data)), seconds(partial(read, file))
            row(file.name, megabytes(file), *times)
    row("Whole command, from .ply", "panoroam, s", "splat-transform, s")
    for name, options in ("b.spz", ["--spz-version", "3"]), ("b.glb", []):
        ours = [sys.executable, "-m", "panoroam", "export", folder / "plain.ply", "--force", "--out", folder / name]
        theirs = [shutil.which("node"), READER, "-q", "-w", "-g", "cpu", *options, folder / "plain.ply", folder / name]
        runs = (partial(subprocess.run, command, check=True, capture_output=True) for command in (ours, theirs))
        row(name, *(seconds(run, 1) for run in runs))


def drawn(splats, folder, device):
    row("Output", "MB", "s")
    for name, options in DRAWN.items():
        taken = seconds(partial(save_splats, splats, folder / name, ExportSettings(**options), device=device), 1)
        row(name, megabytes(folder / name), taken)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("splats", nargs="?", type=Path, help="by default, a splat for each pixel of a generated room")
    parser.add_argument("--drawn", action="store_true")
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    if arguments.splats:
        scene = read_splats(arguments.splats)
    else:
        surface = Surface.build(*room_panorama(RoomSettings(width=1416), silent))
        scene = seed_splats(surface, FitSettings(merge=False), 2 * 10**6)
    chosen = choose_device(arguments.device)
    print(f"{len(scene):,} splats; {hardware(chosen)}")
    with TemporaryDirectory() as scratch:
        drawn(scene, Path(scratch), chosen) if arguments.drawn else formats(scene, Path(scratch))
