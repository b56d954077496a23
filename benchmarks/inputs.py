"""Input files of a generated room. Each is made once, and kept in the benchmarks' folder."""

import numpy as np
import torch
from measure import REPOSITORY, ROOM, WIDTHS
from PIL import Image

from panoroam.core.base.files import atomic
from panoroam.core.base.settings import FitSettings
from panoroam.core.depth.depth import Depth
from panoroam.core.rooms.generate import generate_room
from panoroam.core.sphere.directions import panorama_rays
from panoroam.core.splat.formats import read_splats
from panoroam.core.splat.ply import write_ply
from panoroam.core.splat.seed import seed_splats
from panoroam.core.splat.splats import Splats
from panoroam.core.surface.surface import Surface
from panoroam.core.trajectory.shapes import shape
from panoroam.core.trajectory.trajectory import Trajectory
from panoroam.core.video.files import write_video

ORIGIN, LOOP = np.zeros(3), shape("loop", 3.5)
WALKS = {"small": (480, 49), "usual": (960, 81), "large": (960, 810)}  # width and frames


def _kept(folder, names, write):
    files = [folder / "inputs" / name for name in names]
    if not all(file.exists() for file in files):
        with atomic(*files) as drafts:
            write(*drafts)
    return files


def panorama(folder, size):
    """A JPEG, and its depth."""

    def write(picture, depth):
        rays = panorama_rays(WIDTHS[size] // 2)
        Image.fromarray(_picture(generate_room(ROOM), ORIGIN, rays)).save(picture, quality=95)
        np.save(depth, generate_room(ROOM).distance(ORIGIN, panorama_rays(min(len(rays), 1024))))

    return _kept(folder, [f"{size}.jpg", f"{size}.npy"], write)


def _picture(room, place, rays):
    return np.uint8(255 * room.colour(place, rays) + 0.5)


def splats(folder, size):
    """A scene's first splats, as a .ply. The large one holds the usual one ten times over, each a little moved."""

    def write(file):
        if size == "large":
            table, generator = read_splats(splats(folder, "usual")).table().repeat(10, 1), torch.Generator()
            table[:, :3] += table[:, 3:4] * torch.randn(len(table), 3, generator=generator.manual_seed(0))
            table[:, 3:6] /= 10**0.5
            return write_ply(Splats.from_table(table), file)
        picture, distance = generate_room(ROOM).panorama(ORIGIN, WIDTHS[size] // 2)
        write_ply(seed_splats(Surface.build(picture, Depth(distance)), FitSettings(), 10**6), file)

    return _kept(folder, [f"{size}.ply"], write)[0]


def count(file):
    return f"{round(file.stat().st_size / 68, -3):,.0f} splats"


def walk(folder, size):
    """A ray-cast loop; the path that was asked for, which is 25 % too long and drifts; and the true one."""

    def write(video, *paths):
        (width, frames), room = WALKS[size], generate_room(ROOM)
        true, rays = LOOP.sample(frames), panorama_rays(width // 2)
        asked = 1.25 * true + 0.035 * np.sin(np.linspace(0, 2 * np.pi, frames)[:, None] * [1, 0, 1.5])
        fps = 300 if size == "large" else 30  # or the pace would not be a walk's
        write_video((_picture(room, place, rays) for place in true), video, fps)
        for file, points in zip(paths, (asked, true), strict=True):
            file.write_text(Trajectory(points, timing="frames").to_json(), "utf-8")

    return _kept(folder, [f"{size}.mp4", f"{size}-asked.json", f"{size}-true.json"], write)


def training_data(folder):
    """A walk, and the inpainter's pairs of it, at the size of the small models. Both builders resume."""
    from panoroam.train.data.pairs import pairs
    from panoroam.train.data.walks import walks

    root = folder / "inputs/data"
    for test in False, True:
        walks(out=root / "walks", rooms=1, first_room=ROOM + test, frames=240, width=128, depth=True, test=test)
    pairs([root / "walks"], out=root / "pairs", points=3, width=128)
    return root


def trainer(folder, name):
    """The settings for two steps onward from a small model."""
    tiny, data = (REPOSITORY / "tests/tiny").as_posix(), training_data(folder).as_posix()
    model = f"vae = '{tiny}/codec.safetensors'\nprompts = '{tiny}/prompts'\nbase = '{tiny}/preview.safetensors'\n"
    model, source, loss = {
        "preview": (model, "walks", "flow"),
        "refine": (model.replace("preview.", "refine.") + "preview_width = 64\n", "walks", "flow"),
        "self-forcing": (model + "guidance = 1\n", "walks", "dmd"),
        "inpaint": (f"base = '{tiny}/inpainter'\n", "pairs", "noise"),
    }[name]
    file = folder / f"inputs/{name}.toml"
    run = "[run]\nbatch = 2\nsamples = 4\nprecision = 'no'\n[machine]\nworkers = 0\n"
    phase = f"[[phases]]\nloss = '{loss}'\nsteps = 2\n"
    file.write_text(f"[model]\n{model}[sources]\nrooms = '{data}/{source}'\n{run}{phase}", "utf-8")
    return file
