"""The trainers: that they learn from their conditions, and that sharing or stopping a run changes nothing."""

import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import panoroam
from panoroam.core.omniroam.checkpoint import read_checkpoint
from panoroam.train import loop
from panoroam.train.config import SHIPPED, Config, table
from panoroam.train.data.pairs import pairs
from panoroam.train.data.walks import walks
from panoroam.train.inpaint import InpaintModel, InpaintTrainer
from panoroam.train.preview import PreviewTrainer
from panoroam.train.refine import RefineTrainer
from panoroam.train.self_forcing import SelfForcingTrainer
from panoroam.train.tiny import proof
from panoroam.train.tiny.make import FLOOR
from panoroam.train.video import VideoModel

from conftest import REPOSITORY
from test_learned import command

TINY = REPOSITORY / "tests/tiny"
VIDEO = f"vae = '{TINY}/codec.safetensors'\nprompts = '{TINY}/prompts'\nboth_ways = true\n"
SIZES = (
    "dim = 32, num_heads = 1, num_layers = 2, ffn_dim = 64, text_dim = 16, freq_dim = 16, text_rows = 4, frames = 21"
)
SCRATCH = f"{VIDEO}sizes = {{ {SIZES}, width = 64, patch = 1 }}\n"
MODELS = {
    "preview": SCRATCH,
    "refine": SCRATCH + "preview_width = 32\nsegments = 4\ntemperature = 0.5\n",
    "self-forcing": f"{VIDEO}base = '{TINY}/preview.safetensors'\nguidance = 1\ncritic_steps = 2\naverage_from = 2\n",
    "inpaint": f"base = '{TINY}/inpainter'\n",
}
LOSSES = {"preview": ["flow"], "refine": ["flow"], "self-forcing": ["ode", "dmd"], "inpaint": ["noise"]}
KINDS = {kind.name: kind for kind in (PreviewTrainer, RefineTrainer, SelfForcingTrainer, InpaintTrainer)}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """In a room that the small models were trained in, and on a walk that they were not."""
    root = tmp_path_factory.mktemp("data")
    walks(out=root / "walks", rooms=1, seed=7, frames=240, width=128, depth=True, floor=FLOOR)
    walks(out=root / "walks", rooms=3, seed=8, frames=130, width=128, depth=True, floor=FLOOR, test=True)
    pairs([root / "walks"], out=root / "pairs", points=7, width=128)
    return root


def configure(file, data, name, steps, rate=1e-3, model=None, losses=None, run="", machine="", batch=4, samples=8):
    phases = "".join(
        f"[[phases]]\nloss = '{loss}'\nsteps = {steps}\nrate = {rate}\n" for loss in losses or LOSSES[name]
    )
    source = data / ("pairs" if name == "inpaint" else "walks")
    machine = machine or f"micro_batch = {batch}\nworkers = 0\ncheckpointing = false"
    tables = f"[model]\n{model or MODELS[name]}[sources]\nrooms = '{source}'\n[machine]\n{machine}\n"
    file.write_text(f"{tables}[run]\nbatch = {batch}\nsamples = {samples}\nprecision = 'no'\n{run}\n{phases}")
    return file


def logged(folder, name):
    return np.array([event.value for event in EventAccumulator(str(folder / "logs")).Reload().Scalars(f"loss/{name}")])


@pytest.mark.parametrize("file", sorted(SHIPPED.glob("*.toml")), ids=lambda file: file.stem)
def test_the_shipped_configurations_are_valid(file):
    config, name = Config.read(file), file.stem.rpartition("-")[0].removesuffix("-base")
    table(InpaintModel if name == "inpaint" else VideoModel, config.model, file)
    assert {phase.loss for phase in config.phases} == set(LOSSES[name])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("batch = 4", "batch = 0", "out of range"),
        ("precision", "precison", "unknown"),
        ("steps = 1", "steps = '1'", "like 1000"),
        ("'flow'", "'ode'", "no loss 'ode'"),
        ("[run]", "[run", "is not TOML"),
        ("steps = 1", "weights = { other = 1 }", "any of rooms"),
        ("walks'", "nothing'", "has no walks"),
    ],
)
def test_a_faulty_configuration_is_named(data, tmp_path, old, new, message):
    file = configure(tmp_path / "run.toml", data, "preview", 1)
    file.write_text(file.read_text().replace(old, new))
    result = command("train", "preview", file, out=tmp_path / "run")
    assert (result.exit_code, result.stderr.count("\n"), (tmp_path / "run").exists()) == (2, 1, False)
    assert message in result.stderr


@pytest.mark.parametrize("name", KINDS)
def test_accumulation_checkpointing_and_a_restart_change_nothing(data, tmp_path, name):
    def stop(stage, done, total):
        if done == total - 1:
            raise KeyboardInterrupt

    def weights(folder, machine, progress=None):
        file = configure(tmp_path / "run.toml", data, name, 3, samples=3, machine=f"save_every = 2\n{machine}")
        if progress:
            with pytest.raises(KeyboardInterrupt):
                loop.train(KINDS[name], file, out=tmp_path / folder, device="cpu", progress=progress)
        return load_file(loop.train(KINDS[name], file, out=tmp_path / folder, device="cpu"))

    plain = "micro_batch = 4\ncheckpointing = false\nworkers = 0"
    whole = weights("whole", plain)
    torch.testing.assert_close(weights("stopped", plain, stop), whole, atol=0, rtol=0)
    assert_alike(weights("frugal", "micro_batch = 3\ncheckpointing = true\nworkers = 0\ncache = false"), whole)
    assert EventAccumulator(str(tmp_path / "whole/logs")).Reload().Tags()["images"] == ["sample"]


def assert_alike(found, expected):
    """To rounding. Adam turns a gradient that is nothing but rounding into a whole step, so a few weights may stray."""
    apart = torch.cat([(found[name] - value).abs().flatten() for name, value in expected.items()])
    assert (apart > 1e-5).float().mean() < 0.005


@pytest.mark.parametrize("name", ["preview", "self-forcing"])
def test_two_processes_agree_with_one_and_a_killed_run_with_a_whole_one(data, tmp_path, name):
    machine = "micro_batch = 2\nsave_every = 4\nworkers = 1"
    file = configure(tmp_path / "run.toml", data, name, 30 if name == "preview" else 3, samples=4, machine=machine)

    def start(folder, *launcher):
        arguments = [
            "-m",
            f"panoroam.train.{name.replace('-', '_')}",
            file,
            "--out",
            tmp_path / folder,
            "--device",
            "cpu",
        ]
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        return subprocess.Popen(
            [sys.executable, *launcher, *arguments], env=environment, stderr=subprocess.PIPE, text=True
        )

    def finish(process, folder, words):
        log = process.communicate()[1]
        assert process.returncode == 0, log
        assert words in log
        return load_file(tmp_path / folder / f"{name}.safetensors")

    launcher = "-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"
    whole = finish(start("whole"), "whole", "in 1 process")
    assert_alike(finish(start("shared", *launcher), "shared", "in 2 process"), whole)
    if name == "preview":
        killed = start("killed")
        while not (tmp_path / "killed/state.pt").exists():
            assert killed.poll() is None
            time.sleep(0.01)
        killed.kill()
        killed.wait()
        killed.stderr.close()
        torch.testing.assert_close(finish(start("killed"), "killed", "Going on from step"), whole, atol=0, rtol=0)
        assert len(logged(tmp_path / "killed", "flow")) == 30


def test_corrupt_samples_are_named_and_skipped_and_runs_never_mix(data, tmp_path, caplog):
    shutil.copytree(data / "walks", tmp_path / "walks")
    frames = sorted(tmp_path.glob("walks/room0_walk7/pano_camera0/*"))
    frames[120].write_bytes(b"cut")
    file = configure(tmp_path / "run.toml", tmp_path, "preview", 6, samples=100)
    loop.train(PreviewTrainer, file, out=tmp_path / "run")
    assert sum("frame_0121.png" in message for message in caplog.messages) == 1
    with pytest.raises(panoroam.InputError, match="other data, models or settings"):
        loop.train(PreviewTrainer, configure(file, tmp_path, "preview", 6, run="seed = 1"), out=tmp_path / "run")
    shutil.copy(frames[9], frames[0])  # as if another walk had taken this one's name
    with pytest.raises(panoroam.InputError, match="other data, models or settings"):
        loop.train(PreviewTrainer, configure(file, tmp_path, "preview", 6, samples=100), out=tmp_path / "run")
    for frame in frames:
        frame.unlink()
    with pytest.raises(panoroam.InputError, match="in a row are unusable"):
        loop.train(PreviewTrainer, file, out=tmp_path / "other")


def test_from_stock_wan_only_attention_and_the_additions_learn(data, tmp_path):
    ours = load_file(TINY / "preview.safetensors")
    stock = {
        name: value.float()
        for name, value in ours.items()
        if not any(e in name for e in ("projector", "cam_", "speed"))
    }
    save_file(stock, tmp_path / "wan.safetensors")
    (tmp_path / "config.json").write_text(f'{{"dim": {len(stock["patch_embedding.bias"])}, "num_heads": 2}}')
    model = f"{VIDEO}base = 'wan.safetensors'\nsizes = {{ frames = 21, width = 64, text_rows = 4 }}\n"
    result = read_checkpoint(
        loop.train(
            PreviewTrainer, configure(tmp_path / "run.toml", data, "preview", 2, model=model), out=tmp_path / "run"
        )
    )
    assert (result.spec.stage, result.spec.width, result.spec.num_heads) == ("preview", 64, 2)
    assert all(torch.equal(result.weights[name], value) != ("self_attn" in name) for name, value in stock.items())


# Each trainer runs twice from the same start: as it is, and with one condition dealt out to the wrong samples.

SHORT = {
    "preview": ("camera", "flow", {"steps": 120, "rate": 2e-3, "samples": 6, "batch": 6}),
    "refine": ("source", "mean", {"steps": 80, "rate": 4e-3, "samples": 6, "batch": 6}),
    "self-forcing": ("source", "ode", {"steps": 60, "samples": 8, "batch": 6}),
    "inpaint": ("given", "noise", {"steps": 80, "rate": 4e-3, "samples": 6, "batch": 6}),
}


@pytest.mark.learning
@pytest.mark.parametrize("name", KINDS)
def test_a_short_run_learns_from_its_conditions(data, tmp_path, name):
    condition, loss, options = SHORT[name]

    class Cut(KINDS[name]):
        def forward(self, batch, randoms, step):
            return super().forward(batch | {condition: torch.zeros_like(batch[condition])}, randoms, step)

    starts = {
        "preview": f"{VIDEO}base = '{TINY}/preview.safetensors'\n",
        "inpaint": f"{MODELS[name]}teacher_weight = 0\n",
    }
    model = starts.get(name)
    file = configure(tmp_path / "run.toml", data, name, losses=LOSSES[name][:1], model=model, **options)
    curves = []
    for folder, kind in ("whole", KINDS[name]), ("cut", Cut):
        loop.train(kind, file, out=tmp_path / folder, device="cpu")
        curves.append(logged(tmp_path / folder, loss))
    start, end, cut = curves[0][:10].mean(), curves[0][-30:].mean(), curves[1][-30:].mean()
    print(name, start, end, cut)
    assert end < 0.9 * start
    assert end < 0.97 * cut


@pytest.mark.learning
def test_the_kept_models_do_what_the_docs_say(data, tmp_path):
    studio, places = proof.Studio(TINY, tmp_path), proof.stretches(data / "walks", 2)
    path = proof.follows_the_path(studio, places)
    assert path["right path"] > max(path["opposite path"] + 2, path["first frame repeated"])
    assert path["metres travelled, by speed"][4] > 2 * path["metres travelled, by speed"][1]
    refined = proof.refine_helps(studio, proof.stretches(data / "walks"))  # its lead is small, so it takes more of them
    taught = proof.student_nears_teacher(studio, places)
    assert refined["refined"] > refined["resized and blended"]
    assert taught["after"] > taught["before"] + 3
    errors = proof.adapter_helps(TINY, data / "pairs", 100)[0]
    assert errors["true motion"] < errors["base"]


def test_the_command_runs_the_trainers_output_as_it_is(data, tmp_path, monkeypatch):
    monkeypatch.setenv("PANOROAM_CACHE", str(shutil.copytree(TINY / "prompts", tmp_path / "cache/prompts").parent))
    files = {"model": "self-forcing", "refine_model": "refine", "vae": "codec"}
    options = {option: TINY / f"{name}.safetensors" for option, name in files.items()}
    source = data / "walks/room0_walk7/pano_camera0/frame_0001.png"
    report = panoroam.video(
        source, path="forward", stage="refine", refine_from="realtime", segments=2, out=tmp_path, **options
    )
    assert (report["videos"][0]["frames"], report["settings"]["refine"]["width"]) == (41, 128)
