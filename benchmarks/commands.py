"""Every command, each in a new process. Those that need networks get tiny ones, so they time what is round them."""

import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import inputs
from measure import COMPILED, REPOSITORY, ROOM, WIDTHS, Row, most, seconds, watching

import random_models

TINY, PANOROAM = REPOSITORY / "tests/tiny", [sys.executable, "-m", "panoroam"]
READER = REPOSITORY / ".readers/node_modules/@playcanvas/splat-transform/bin/cli.mjs"
FRAMES = {"small": 30, "usual": 30, "large": 5}
NO_NETWORKS = " ".join(f"--without {name}" for name in ("clip", "clip-iqa", "inception", "lpips"))
WEIGHTS = "--model {tiny}/preview.safetensors --vae {tiny}/codec.safetensors"
QUICK_SCENES = f"--count 1 --pano-width 128 --pano-steps 2 --stops 1 --steps 5 --views 2 --size 96 {NO_NETWORKS}"
# A name's arguments, and what the table says of its input.
COMMANDS = {
    "plan": ("plan {pano} --depth {depth} --out OUT.json", "{width} wide"),
    "scene": ("scene {pano} --depth {depth} --out OUT {on}", "{width} wide"),
    "demo": (f"demo --seed {ROOM} --width {{width}} --steps 30 --frames 5 --out OUT {{on}}", "{width} wide, 30 steps"),
    "render": (
        "render {splats} --path loop --width {width} --frames {frames} --out OUT.mp4 {on}",
        "{count}, {frames} frames {width} wide",
    ),
    "export-spz": ("export {splats} --out OUT.spz", "{count}"),
    "export-glb": ("export {splats} --out OUT.glb", "{count}"),
    "export-page": ("export {splats} --out OUT.html", "{count}"),
    "export-fewer": ("export {splats} --max-splats {half} --out OUT.ply {on}", "{count}, to half"),
    "export-mesh": ("export {splats} --as mesh --out OUT.glb {on}", "{count}"),
    "export-dataset": ("export {splats} --as dataset --stops 4 --out OUT {on}", "{count}, 24 pictures"),
    "lift": ("lift {video} --path {asked} --depth {depth} --out OUT {on}", "{walk}"),
    "grow": ("grow {splats} --path {true} --out OUT {on}", "{count}"),
    "sharpen": (
        "sharpen {video} --source {pano} --depth {depth} --path {true} --out OUT.mp4",
        "{walk}, to {width} wide",
    ),
    "pano": ("pano --prompt room --width 256 --steps 4 --out OUT.png {on}", "256 wide, 4 steps, tiny network"),
    "video": (
        f"video {{pano}} --path forward --stage refine --segments 2 {WEIGHTS} "
        "--refine-model {tiny}/refine.safetensors --out OUT {on}",
        "preview and refine, tiny networks",
    ),
    "data-walks": (
        f"data walks --rooms 1 --first-room {ROOM} --frames 4 --width {{width}} --out OUT",
        "4 frames {width} wide",
    ),
    "data-footage": ("data footage {video} --out OUT", "{walk}"),
    "data-pairs": ("data pairs {walks} --points 3 --width 128 --out OUT", "3 frames, 128 wide"),
    **{
        f"train-{name}": (f"train {name} {{{name}}} --out OUT", "2 steps, tiny network")
        for name in ("preview", "refine", "self-forcing", "inpaint")
    },
    "eval-video": (f"eval video {{video}} --truth {{video}} {NO_NETWORKS} --out OUT {{on}}", "{walk}, no networks"),
    "eval-scene": (f"eval scene {{splats}} --room {ROOM} {NO_NETWORKS} --out OUT {{on}}", "{count}, no networks"),
    "eval-presets": (f"eval presets {{pano}} --path forward {WEIGHTS} --out OUT {{on}}", "tiny networks"),
    "eval-trajectories": (
        f"eval trajectories {{walks}} --method preview --speed 1 --count 1 {WEIGHTS} {NO_NETWORKS} --out OUT {{on}}",
        "one place, tiny networks",
    ),
    "eval-autoencoder": (
        "eval autoencoder {walks} --height 32 --steps 10 --out OUT.safetensors {on}",
        "10 steps, 64 wide",
    ),
    "eval-prompts": (f"eval prompts {QUICK_SCENES} --out OUT {{on}}", "one, 128 wide, tiny networks"),
    "eval-ablations": (
        f"eval ablations {QUICK_SCENES} --objects geometry --fill-steps 1 --out OUT {{on}}",
        "one, 128 wide, tiny networks",
    ),
    "doctor": ("doctor {on}", ""),
    "models": ("models list", ""),
}
THEIRS = {  # splat-transform's arguments for the same
    "export-spz": "--spz-version 3 {splats} theirs.spz",
    "export-glb": "{splats} theirs.glb",
    "export-page": "{splats} theirs.html",
    "export-fewer": "{splats} --decimate {half} theirs.ply",
}


class Values:
    """What the braces above stand for. A file is made only when it is asked for."""

    def __init__(self, size, walk_size, device, folder):
        pano, splats = (partial(make, folder, size) for make in (inputs.panorama, inputs.splats))
        walk = partial(inputs.walk, folder, walk_size)
        self.plain = {"width": WIDTHS[size], "frames": FRAMES[size], "device": device, "tiny": TINY}
        self.plain["walk"] = "{1} frames {0} wide".format(*inputs.WALKS[walk_size])
        self.made = {
            "pano": lambda: pano()[0],
            "depth": lambda: pano()[1],
            "splats": splats,
            "count": lambda: inputs.count(splats()),
            "half": lambda: splats().stat().st_size // 136,
            "video": lambda: walk()[0],
            "asked": lambda: walk()[1],
            "true": lambda: walk()[2],
            "walks": lambda: inputs.training_data(folder) / "walks",
        }
        self.folder = folder

    def __getitem__(self, name):
        if name in self.made:
            return self.made[name]()
        return self.plain[name] if name in self.plain else inputs.trainer(self.folder, name)

    def arguments(self, template):
        return [word.format_map(self) for word in template.replace("{on}", "--device {device}").split()]


def launch(command, **variables):
    """Its seconds, peak memory and output."""
    with TemporaryFile() as log:
        start, variables = time.perf_counter(), os.environ | variables
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=subprocess.STDOUT, env=variables)
        with watching(process.pid) as samples:
            process.wait()
            taken = time.perf_counter() - start
        log.seek(0)
        output = log.read().decode(errors="replace")
    if process.returncode:
        raise RuntimeError(output[-2000:])
    return taken, most(samples), output


def twice(arguments, models):
    """Cold and warm seconds, and peak memory. A run that compiled kernels does not count."""
    for _ in range(2):
        with TemporaryDirectory() as scratch:
            shutil.copytree(TINY / "prompts", Path(scratch, "prompts"))
            command = [sys.executable, Path(__file__).with_name("twice.py"), scratch, *arguments]
            taken, peak, output = launch(command, PANOROAM_MODELS=str(models), PANOROAM_CACHE=scratch)
        if COMPILED not in output:
            break
    warm = float(output.split()[-1])
    return taken - warm, warm or None, peak


def rows(size, device, folder, name):
    walk_size = "usual" if (name, size) == ("sharpen", "large") else size  # its frames are ten times as large already
    (template, given), values, models = (
        COMMANDS[name],
        Values(size, walk_size, device, folder),
        folder / "inputs/models",
    )
    if name in ("pano", "eval-prompts", "eval-ablations") and not models.exists():
        random_models.save_scene_models(models)
        random_models.save_generator(*(random_models.place(models, part) for part in ("generator", "lora")))
    title = name.replace("-", " ", 1) if name.startswith(("data", "train", "eval")) else name.replace("-", "`, `")
    row = Row(f"`{title}`", given.format_map(values), *twice(values.arguments(template), models))
    if name in THEIRS and READER.exists():
        *options, out = values.arguments(THEIRS[name])
        theirs = [shutil.which("node"), READER, "-q", "-w", "-g", "cpu", *options, folder / out]
        if name != "export-fewer":  # which also fits what is left to the whole, and they do not
            floor = seconds(partial(launch, [sys.executable, "-c", "import torch"]), 1) + row.warm
            row = replace(row, limit=("starting torch, and the warm run", floor))
        row = replace(row, warm=None, baseline=("splat-transform", launch(theirs)[0]))
    yield row


def start_up(size, device, folder):
    helping = partial(launch, [*PANOROAM, "--help"])
    yield Row("`--help`", cold=seconds(helping), peak=helping()[1], note="the goal is 0.3 s")
    with TemporaryDirectory() as scratch:
        demo = *PANOROAM, *f"demo --width 256 --steps 5 --frames 2 --device {device} --force --out".split(), scratch
        for name in "The first run of all", "The second run":
            taken, peak, output = launch(demo, NUMBA_CACHE_DIR=str(Path(scratch, "kernels")))
            yield Row(name, "`demo`, 256 wide", taken, peak=peak, note=f"compiles {output.count(COMPILED)} kernels")
