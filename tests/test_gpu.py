"""Whole jobs on a GPU, against the same on the CPU."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from test_trainers import KINDS, LOSSES, TINY, configure, data, logged  # noqa: F401

import panoroam
from panoroam.core.base.progress import silent
from panoroam.core.base.settings import PaintSettings
from panoroam.core.inpaint.motion import MotionPainter
from panoroam.core.metrics.video import psnr
from panoroam.core.video.video import read_video
from panoroam.train.data.pairs import Faces

from splat_room import write_room

# ruff: noqa: F811

pytestmark = pytest.mark.gpu
DEVICES = "cuda", "cpu"


@pytest.mark.parametrize(
    ("first", "stage", "compiled"),
    [("preview", "preview", False), ("preview", "preview", True), ("self-forcing", "refine", False)],
)
def test_video_in_half_precision_is_near_the_cpus(data, tmp_path, monkeypatch, first, stage, compiled):
    monkeypatch.setenv("PANOROAM_CACHE", str(shutil.copytree(TINY / "prompts", tmp_path / "cache/prompts").parent))
    options = {"model": TINY / f"{first}.safetensors", "vae": TINY / "codec.safetensors", "path": "forward"}
    if stage == "refine":
        options |= {"refine_model": TINY / "refine.safetensors", "refine_from": "realtime", "segments": 2}

    def frames(device):
        source, out = data / "walks/room0_walk7/pano_camera0/frame_0001.png", tmp_path / device
        panoroam.video(source, stage=stage, device=device, compile=compiled and device == "cuda", out=out, **options)
        return read_video(out / f"{stage}.mp4").frames()

    assert psnr(*map(frames, DEVICES)) > 33


def test_painting_is_near_the_cpus(data):
    face = {name: value[None].numpy() for name, value in Faces.of(data / "pairs", 32)(0).items()}

    def painted(device):
        files = str(TINY / "inpainter"), TINY / "inpaint.safetensors"
        painter = MotionPainter.load(*files, PaintSettings(), torch.device(device), silent)
        return painter(face["cast"], face["mask"], [""], face["motion"])

    assert psnr(*map(painted, DEVICES)) > 33


def test_a_rendered_walk_is_the_cpus(tmp_path):
    write_room(tmp_path / "room.ply")

    def frames(device):
        out = tmp_path / f"{device}.mp4"
        panoroam.render(tmp_path / "room.ply", path="forward", frames=3, width=256, device=device, out=out)
        return read_video(out).frames()

    assert psnr(*map(frames, DEVICES)) > 40


@pytest.mark.parametrize("name", KINDS)
def test_a_trainers_losses_in_bfloat16_are_the_cpus(data, tmp_path, name):
    """Each in a process of its own, since accelerate keeps to the first device that it is given."""
    file = configure(tmp_path / "run.toml", data, name, 2, 1e-5, samples=2, machine="micro_batch = 2\nworkers = 0")
    file.with_stem("cpu").write_text(file.read_text())
    file.with_stem("cuda").write_text(file.read_text().replace("precision = 'no'", "precision = 'bf16'"))
    command = sys.executable, "-m", "panoroam", "train", name
    runs = [subprocess.Popen([*command, file.with_stem(on), "--out", tmp_path / on, "--device", on]) for on in DEVICES]
    assert [run.wait() for run in runs] == [0, 0]
    for loss in LOSSES[name]:
        np.testing.assert_allclose(*(logged(tmp_path / on, loss) for on in DEVICES), rtol=0.25)
