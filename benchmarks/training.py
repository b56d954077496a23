"""A training step of each trainer for one sample, beside the time that one worker takes to load a sample.

A full-size step's operations and memory are counted on tensors without values. Loading is timed at full size. Steps
are timed with random weights: at full size on a GPU, and on a CPU scaled down as in video.py and to two blocks.
"""

import argparse
import gc
import tempfile
import time
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
import torch
from measure import LiveBytes
from PIL import Image
from safetensors.torch import save_file
from torch._subclasses import FakeTensorMode
from torch.utils.flop_counter import flop_registry

from panoroam.core.base.device import choose_device
from panoroam.core.base.settings import NEGATIVE_PROMPT
from panoroam.core.base.weights import read_weights
from panoroam.core.jobs.report import hardware
from panoroam.core.omniroam import realtime
from panoroam.core.omniroam.checkpoint import write_checkpoint
from panoroam.core.omniroam.model import Model
from panoroam.core.omniroam.network import Network
from panoroam.core.omniroam.text import cache_file
from panoroam.core.rooms.generate import generate_room
from panoroam.train.config import Config, Machine, Phase, Run
from panoroam.train.data.clips import Clips
from panoroam.train.data.layout import write_walk
from panoroam.train.data.pairs import Faces, pairs
from panoroam.train.inpaint import InpaintTrainer
from panoroam.train.loop import Trainer, train
from panoroam.train.preview import PreviewTrainer
from panoroam.train.refine import RefineTrainer
from panoroam.train.self_forcing import SelfForcingTrainer
from panoroam.train.video import VideoModel, learns

from random_models import save_inpainter
from video import FULL, REDUCED, vae_shapes

aten = torch.ops.aten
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
        print(f"{name}: loading takes {fresh:.2f} s, or from the cache {cached:.4f} s", flush=True)


def step(kind, loss, model, root, device):
    source = "pairs" if loss == "noise" else "walks"
    phases = f"[[phases]]\nloss = '{loss}'\nsteps = 3\nrate = 1e-6"
    tables = (
        f"[model]\n{model}\n[sources]\na = '{source}'\n[run]\nbatch = 1\nsamples = 1\n[machine]\nworkers = 0\n{phases}"
    )
    (root / "run.toml").write_text(tables)
    stamps, gpu = [], device.type == "cuda"

    def progress(stage, done, total):
        stamps.append(time.perf_counter())
        if done == 2:  # before the last step, which saves and samples
            raise StopIteration

    try:
        train(kind, root / "run.toml", out=root / f"{kind.name} {loss}", device=str(device), progress=progress)
    except StopIteration:
        memory = torch.cuda.max_memory_allocated(device) if gpu else psutil.Process().memory_info().rss
        print(f"{kind.name}, {loss}: {stamps[2] - stamps[1]:.2f} s a step, {memory / 1e9:.1f} GB", flush=True)
    except torch.OutOfMemoryError:
        print(f"{kind.name}, {loss}: does not fit", flush=True)
    gc.collect()
    if gpu:
        torch.cuda.empty_cache()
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


class Costs(LiveBytes):
    """FlopCounterMode's own hooks fail on a rollout whose first steps take no gradient."""

    operations = 0
    formulas = flop_registry | {
        aten._scaled_dot_product_flash_attention_for_cpu: flop_registry[aten._scaled_dot_product_flash_attention],
        aten._scaled_dot_product_flash_attention_for_cpu_backward: flop_registry[
            aten._scaled_dot_product_flash_attention_backward
        ],
    }

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = super().__torch_dispatch__(operation, types, args, kwargs)
        if count := self.formulas.get(getattr(operation, "overloadpacket", None)):
            self.operations += count(*args, **kwargs or {}, out_val=result)
        return result


def unloaded(kind, loss):
    """A full-size trainer with no files behind it, to be built from tensors without values."""
    trainer, cpu = kind.__new__(kind), torch.device("cpu")
    config = Config(Path(), Path(), Run(), Machine(), [Phase(loss=loss)], {}, {})
    Trainer.__init__(trainer, config, cpu)
    trainer.options, trainer.network = VideoModel(), Network(spec := FULL.spec(kind.stage))
    trainer.model = Model(spec, None, cpu, torch.float32, lambda memory: nullcontext(trainer.network))
    trainer.contexts = [torch.zeros(1, spec.text_rows, spec.text_dim)] * 2
    if kind is SelfForcingTrainer:
        trainer.teacher, trainer.critic = (Network(FULL.spec("preview")).requires_grad_(on) for on in (False, True))
        trainer.critic.checkpointing = True
        trainer.register_buffer("averaged", torch.zeros(sum(map(torch.numel, trainer.network.parameters()))))
    else:
        for name, value in trainer.network.named_parameters():
            value.requires_grad_(learns(name))
    trainer.network.checkpointing = True
    return trainer


def counted():
    """The trainers' own losses and gradients for one sample, from its latents."""
    levels = realtime.noise_levels(4).tolist()
    for kind, loss in RUNS:
        with (
            patch.object(realtime, "require_finite"),
            patch("panoroam.train.self_forcing.noise_levels", lambda steps: torch.tensor(levels)),
            FakeTensorMode(allow_non_fake_inputs=True),
        ):
            trainer = unloaded(kind, loss)
            clip = torch.zeros(1, 16, 21, trainer.network.spec.width // 16, trainer.network.spec.width // 8)
            batch = {"source": clip, "target": clip, "way": torch.stack([clip] * 4, 1)}
            steering = {"camera": torch.zeros(1, 21, 12), "speed": torch.zeros(1, 1)}
            batch |= {"scene": torch.zeros(1, 21, 16)} if kind is RefineTrainer else steering
            with Costs() as live:
                with torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
                    losses = trainer(batch, [torch.Generator()], 0)
                sum(losses.values()).backward()
            # AdamW keeps two more numbers for each weight that has had a gradient.
            held = sum(value.nbytes * (1 + 2 * (value.grad is not None)) for value in trainer.parameters())
            held += sum(value.nbytes for value in trainer.buffers())
        work = live.operations
        cost = f"{work / 1e15:.1f} PFLOP, which an H100 cannot do in under {work / PEAK:.1f} s"
        print(
            f"{kind.name}, {loss}: {cost}; {(held + live.peak) / 1e9:.0f} GB, {held / 1e9:.0f} of it state", flush=True
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    chosen = choose_device(parser.parse_args().device)
    print(hardware(chosen), __doc__, sep="\n")
    counted()
    with tempfile.TemporaryDirectory() as folder:
        make_data(Path(folder))
        loading(Path(folder))
        steps(Path(folder), chosen)
