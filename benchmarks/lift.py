"""`lift` on walks through a generated room: each stage's seconds, and its poses beside COLMAP's on the same frames."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import panoroam
from panoroam.core.base.device import choose_device
from panoroam.core.jobs.report import hardware
from panoroam.core.lift.poses import find_poses, follow_path
from panoroam.core.rooms.generate import generate_room
from panoroam.core.sphere.directions import panorama_rays
from panoroam.core.trajectory.shapes import shape
from panoroam.core.trajectory.trajectory import Trajectory
from panoroam.core.video.files import write_video
from panoroam.core.video.video import read_video

ROOM = generate_room(11)  # nothing was tuned on it
LOOP = shape("loop", 3.5)
SIZES = {"small": (480, 41), "usual": (960, 81), "long": (480, 410)}  # width and frames


def error(found, true):
    """Root mean square after the best scale, as a share of the length."""
    scale = np.sum(found * true) / np.sum(found**2)
    return np.sqrt(np.mean(np.sum((scale * found - true) ** 2, 1))) / LOOP.length


def run(folder, width, frames, device):
    true, rays = LOOP.sample(frames), panorama_rays(width // 2)
    asked = 1.25 * true + 0.035 * np.sin(np.linspace(0, 2 * np.pi, frames)[:, None] * [1, 0, 1.5])
    write_video((np.uint8(255 * ROOM.colour(place, rays) + 0.5) for place in true), file := folder / "walk.mp4", 30)
    np.save(folder / "depth.npy", ROOM.distance(true[0], rays))
    options = {"path": Trajectory(asked, timing="frames"), "depth": folder / "depth.npy", "device": str(device)}
    stages = panoroam.lift(file, out=folder / "out", force=True, **options)["stages"]
    print(f"{frames} frames, {width} wide:", {name: cost["seconds"] for name, cost in stages.items()}, end=" ")
    print(f"{max(cost['peak_ram_gb'] for cost in stages.values()):.1f} GB")
    for name, solve in {"from the path": lambda video: follow_path(video, asked, 1.4), "COLMAP": find_poses}.items():
        start, poses = time.perf_counter(), solve(read_video(file))
        missed = error(poses.positions, true[poses.frames] - true[poses.frames.start])
        print(f"  poses, {name}: {time.perf_counter() - start:.1f} s, {missed:.3%} of the length", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--only", nargs="+", choices=SIZES, default=SIZES)
    arguments = parser.parse_args()
    print(hardware(chosen := choose_device(arguments.device)))
    for size in arguments.only:
        with tempfile.TemporaryDirectory() as scratch:
            run(Path(scratch), *SIZES[size], chosen)
