"""Every published speed figure, from one run. `--only` picks sections."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from panoroam.core.base.device import choose_device
from panoroam.core.base.progress import silent
from panoroam.core.base.settings import PRESETS
from panoroam.core.depth.depth import Depth
from panoroam.core.jobs.report import hardware, versions
from panoroam.core.jobs.scene import build_scene
from panoroam.core.jobs.scene_inputs import Inputs
from panoroam.core.jobs.scene_options import SceneOptions
from panoroam.core.jobs.shelf import Shelf
from panoroam.core.rooms.generate import generate_room
from panoroam.core.sphere.cameras import Camera, look
from panoroam.core.splat.compositors import probe
from panoroam.core.splat.projection import project, visible
from panoroam.core.splat.tiles import bin_splats

ROOM = 11  # a seed that nothing was tuned on
TIMED_STEPS = 100


def seconds(action, device):
    """The median of five calls, after one to warm up."""
    times = []
    for _ in range(6):
        start = time.perf_counter()
        action()
        if device.type == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def compositors(device):
    """Forward and backward through a rough wall of splats that fills a 512 x 512 view."""
    for count in (40_000, 400_000, 4_000_000):
        torch.manual_seed(0)
        means = (torch.rand(count, 3) - 0.5) * torch.tensor([0.1, 4, 4]) + torch.tensor([2.05, 0, 0])
        scales = (0.3 + torch.rand(count, 3)) * 2.6 / count**0.5
        table = torch.cat(
            [means, scales, torch.randn(count, 4), 0.5 + 0.5 * torch.rand(count, 1), torch.rand(count, 3)], 1
        )
        camera = Camera(np.zeros(3), look(0), 512)
        ellipses = project(table[visible(means, camera)].T.to(device), camera).requires_grad_()
        tiles, times = bin_splats(ellipses, camera.size), {}
        for name in (name for name in probe.COMPOSITORS if probe.fault(name, device) is None):

            def both_ways(composite=probe.load(name), ellipses=ellipses, tiles=tiles):  # noqa: B008
                torch.autograd.grad(composite(ellipses, tiles).square().sum(), ellipses)

            times[name] = seconds(both_ways, device)
        print(
            f"{count:>9,} splats:",
            ", ".join(f"{n} {1e3 * t:.1f} ms ({times['torch'] / t:.1f}x)" for n, t in times.items()),
        )


def presets(device):
    """`draft` in full; `paper` in full except for its fit, of which the last 100 steps timed are multiplied up."""
    room = generate_room(ROOM)

    def build(height, settings, progress=silent):
        panorama, distance = room.panorama(np.zeros(3), height)
        report = build_scene(Inputs(panorama, Depth(distance)), settings, Shelf(device, progress=progress)).report
        return sum(stage["seconds"] for stage in report["stages"].values()), report["splats"]

    build(64, PRESETS["draft"])  # compiles the kernels
    draft, splats = build(1024, PRESETS["draft"])
    print(f"draft: {draft:.0f} s, {splats:,} splats")

    # Two cubes, cast before timing starts: over 5,000 steps nearly every view is one that was cast earlier.
    paper, stamps, warm = SceneOptions("paper", fill="classical").settings(), {}, 20
    short = replace(paper, fit=paper.fit.override(steps=warm + TIMED_STEPS, cubes=2))
    total, splats = build(1024, short, lambda stage, done, _: stamps.update({(stage, done): time.perf_counter()}))
    step = (stamps["Fitting", warm + TIMED_STEPS] - stamps["Fitting", warm]) / TIMED_STEPS
    total += step * (paper.fit.steps - short.fit.steps)
    print(f"paper: {total:.0f} s ({step:.3f} s a step), {splats:,} splats; draft is {total / draft:.1f}x faster")


def commands(device):
    """Whole commands, start-up included, from small to ten times the usual pixels."""

    def run(*arguments):
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "panoroam", *map(str, arguments)], check=True, capture_output=True)
        return time.perf_counter() - start

    print(f"--help: {run('--help'):.2f} s")
    for width in (640, 2048, 6480):
        with tempfile.TemporaryDirectory() as name:
            folder, on = Path(name), ("--device", device)
            panorama, distance = generate_room(ROOM).panorama(np.zeros(3), width // 2)
            Image.fromarray(panorama.image).save(folder / "pano.jpg", quality=95)
            np.save(folder / "depth.npy", distance)
            inputs, scene = (folder / "pano.jpg", "--depth", folder / "depth.npy"), folder / "scene.ply"
            times = {
                "plan": run("plan", *inputs, "--out", folder / "ring.json"),
                "scene": run("scene", *inputs, "--out", folder, *on),
                "render 30 frames": run(
                    "render", scene, "--path", "loop", "--width", width, "--frames", 30, "--out", folder / "a.mp4", *on
                ),
                "export": run("export", scene, "--out", folder / "copy.ply"),
            }
            peak = max(
                stage["peak_ram_gb"] for stage in json.loads((folder / "report.json").read_text())["stages"].values()
            )
            print(
                f"{width} wide:", ", ".join(f"{n} {t:.1f} s" for n, t in times.items()), f"; scene peaks at {peak} GB"
            )


if __name__ == "__main__":
    sections = {section.__name__: section for section in (compositors, presets, commands)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=sections, default=list(sections))
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    chosen = choose_device(options.device)
    print(hardware(chosen), versions())
    for section in options.only:
        print(f"\n{section}: {sections[section].__doc__}", flush=True)
        sections[section](chosen)
