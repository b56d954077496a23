"""A training step of each trainer for one sample, beside the time that one worker takes to load a sample.

Loading is always at full size. Steps are at full size on a GPU, with random weights; on a CPU they are scaled down as
in video.py and to two blocks, and the least that a full-size step could take is counted instead.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
import torch
from PIL import Image
from safetensors.torch import save_file

from panoroam.core.base.device import choose_device
from panoroam.core.base.settings import NEGATIVE_PROMPT, SamplerSettings
from panoroam.core.base.weights import read_weights
from panoroam.core.jobs.report import hardware
from panoroam.core.omniroam import cost
from panoroam.core.omniroam.checkpoint import write_checkpoint
from panoroam.core.omniroam.network import Network
from panoroam.core.omniroam.text import cache_file
from panoroam.core.rooms.generate import generate_room
from panoroam.train.data.clips import Clips
from panoroam.train.data.layout import write_walk
from panoroam.train.data.pairs import Faces, pairs
from panoroam.train.inpaint import InpaintTrainer
from panoroam.train.loop import train
from panoroam.train.preview import PreviewTrainer
from panoroam.train.refine import RefineTrainer
from panoroam.train.self_forcing import SelfForcingTrainer

from random_models import save_inpainter
from video import FULL, REDUCED, vae_shapes

PEAK = 989e12  # an H100's bfloat16 operations a second, by its data sheet
RUNS = [(PreviewTrainer, "flow"), (RefineTrainer, "flow"), (SelfForcingTrainer, "ode"), (SelfForcingTrainer, "dmd")]


def timed(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def make_data(root):
    """One 2880-wide picture stands for every frame of the walk, which makes no difference to reading it."""
    room, places = generate_room(11), np.outer(np.arange(170), (0.02, 0, 0))
    write_walk(walk := root / "walks/a", ((place, np.zeros((2, 4, 3), np.uint8), None) for place in places))
    Image.fromarray(room.picture(places[0], 1440).image).save(root / "frame.png")
    for frame in walk.glob("*/*.png"):
        frame.unlink()
        frame.hardlink_to(root / "frame.png")
    write_walk(
        root / "posed", ((place, (made := room.panorama(place, 1024))[0].image, made[1]) for place in places[:60:40])
    )
    pairs([root / "posed"], out=root / "pairs")


def loading(root):
    readers = {
        stage: getattr(Clips.of(root / "walks", 81, FULL.spec(stage).width, False), stage)
        for stage in ("preview", "refine")
    }
    for name, read in (readers | {"inpaint": Faces.of(root / "pairs", 512)}).items():
        fresh = np.mean([timed(lambda index=index, read=read: read(index)) for index in range(2)])
        spec = FULL.spec(name)
        save_file(
            {"latents": torch.randn((9, 64, 64) if name == "inpaint" else (32, 21, spec.width // 16, spec.width // 8))},
            file := root / "cached.safetensors",
        )
        cached = timed(lambda file=file: read_weights(file, "")[0]["latents"].clone())
        # Forward, forward again for checkpointing, and a backward pass of at least the same.
        least = 3 * cost.sampling_work(spec, spec.width, SamplerSettings(1, guidance=1), None).total / PEAK
        bound = "" if name == "inpaint" else f"; a step on an H100 takes over {least:.1f} s"
        print(f"{name}: loading takes {fresh:.2f} s, or from the cache {cached:.4f} s{bound}", flush=True)


def step(kind, loss, model, root, device):
    source = "pairs" if loss == "noise" else "walks"
    phases = f"[[phases]]\nloss = '{loss}'\nsteps = 4\nrate = 1e-6"
    tables = (
        f"[model]\n{model}\n[sources]\na = '{source}'\n[run]\nbatch = 1\nsamples = 1\n[machine]\nworkers = 0\n{phases}"
    )
    (root / "run.toml").write_text(tables)
    stamps = []

    def progress(stage, done, total):
        stamps.append(time.perf_counter())
        if done == 3:  # before the last step, which saves and samples
            raise StopIteration

    try:
        train(kind, root / "run.toml", out=root / f"{kind.name} {loss}", device=str(device), progress=progress)
    except StopIteration:
        gpu = device.type == "cuda"
        memory = torch.cuda.max_memory_allocated(device) if gpu else psutil.Process().memory_info().rss
        print(f"{kind.name}, {loss}: {stamps[3] - stamps[2]:.2f} s a step, {memory / 1e9:.1f} GB", flush=True)
    if gpu:
        torch.cuda.reset_peak_memory_stats(device)


def steps(root, device):
    size = FULL if device.type == "cuda" else replace(REDUCED, network=REDUCED.network | {"num_layers": 2})
    save_file(
        {name: 0.02 * torch.randn(shape) for name, shape in vae_shapes(size.vae_dim).items()}, root / "vae.safetensors"
    )
    for prompt in "", NEGATIVE_PROMPT:
        (file := cache_file(root, Path("models_t5_umt5-xxl-enc-bf16.pth"), prompt)).parent.mkdir(exist_ok=True)
        save_file({"context": torch.randn(1, 8, size.spec("preview").text_dim)}, file)
    for stage in "preview", "refine":
        write_checkpoint(Network(size.spec(stage), device=device, dtype=torch.bfloat16), root / f"{stage}.safetensors")
    for kind, loss in RUNS:
        base = "refine" if kind is RefineTrainer else "preview"
        model = f"base = '{base}.safetensors'\nvae = 'vae.safetensors'\nprompts = '.'\ncaption = ''\ncritic_steps = 1"
        with patch("panoroam.train.self_forcing.TEACHER_STEPS", 4):  # its paths are cached before the timed step
            step(kind, loss, f"{model}\npreview_width = {size.width}", root, device)
    save_inpainter(root / "inpainter", device.type == "cuda", side=512)
    step(InpaintTrainer, "noise", "base = 'inpainter'", root, device)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    chosen = choose_device(parser.parse_args().device)
    print(hardware(chosen), __doc__, sep="\n")
    with tempfile.TemporaryDirectory() as folder:
        make_data(Path(folder))
        loading(Path(folder))
        steps(Path(folder), chosen)
