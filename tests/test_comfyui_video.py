"""The video nodes in a real server, on the tiny golden weights."""

import io
import json
import shutil
import subprocess
import sys

import av
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from panoroam.core.base.models import MODELS

import golden
from comfy_server import serve
from conftest import REPOSITORY, required
from test_video import decode, flags, pieces

pytestmark = pytest.mark.comfyui
ENCODER = "umt5_xxl_fp8_e4m3fn_scaled.safetensors"


@pytest.fixture(scope="module")
def server(tmp_path_factory, box_files):
    base = tmp_path_factory.mktemp("comfy video")
    released, models = golden.release(base / "released"), base / "models"
    for folder in "diffusion_models", "vae", "text_encoders", "loras":
        (models / folder).mkdir(parents=True)
    for file in [*released.glob("*/*.ckpt"), *released.glob("*/*.pt"), released / "Preview/config.json"]:
        shutil.copy(file, models / "diffusion_models")
    save_file(golden.tensors("weights_vae"), models / "vae/wan_2.1_vae.safetensors")
    (models / "text_encoders" / ENCODER).write_text("Loading this would fail.")
    golden.cache_prompts(base / "user/panoroam/prompts", ENCODER)
    golden.cache_prompts(released / "prompts", MODELS["text-encoder"].file)
    dim, generator = golden.config().dim, torch.Generator().manual_seed(0)
    shapes = {"lora_down": (2, dim), "lora_up": (dim, 2)}
    lora = {
        f"diffusion_model.blocks.0.self_attn.o.{name}.weight": torch.randn(shape, generator=generator)
        for name, shape in shapes.items()
    }
    save_file(lora, models / "loras/style.safetensors")
    with serve(required(REPOSITORY / ".comfyui"), REPOSITORY, base) as running:
        shutil.copy(box_files[0], base / "input/pano.png")
        yield running


def graph(prefix, refine=False, **sampler):
    """The shipped workflow, at a size for tests."""
    prompt = json.loads((REPOSITORY / "workflows/api/video_preview_and_refine.json").read_text("utf-8"))
    prompt["1"]["inputs"]["image"] = "pano.png"
    prompt["5"]["inputs"].update({"width": 64, "steps": 3} | sampler)
    prompt["9"]["inputs"].update(width=96, steps=3)
    prompt["6"]["inputs"]["filename_prefix"], prompt["10"]["inputs"]["filename_prefix"] = f"{prefix}/a", f"{prefix}/b"
    return {key: node for key, node in prompt.items() if refine or int(key) < 7}


def node(kind, **inputs):
    return {"class_type": kind, "inputs": inputs}


def succeed(server, prompt):
    events = server.run(prompt)
    assert events[-1]["type"] == "execution_success", events[-1]
    return events


def saved(server, name):
    return server.base / f"output/{name}_00001_.mp4"


def by_command(server, out, monkeypatch, **options):
    for name in "PANOROAM_MODELS", "PANOROAM_CACHE":
        monkeypatch.setenv(name, str(server.base / "released"))
    arguments = ["video", server.base / "input/pano.png", *flags({"out": out, "device": "cpu", "width": 64} | options)]
    subprocess.run([sys.executable, "-m", "panoroam", *arguments], check=True, capture_output=True)
    return out / f"{options.get('stage', 'preview')}.mp4"


def test_preview_and_refine_equal_the_commands(server, tmp_path, monkeypatch):
    events = succeed(server, graph("both", refine=True, shape="s_curve", speed=3))
    options = {"path": "s_curve", "speed": 3, "steps": 3}
    preview = by_command(server, tmp_path, monkeypatch, **options)
    assert saved(server, "both/a").read_bytes() == preview.read_bytes()
    refined = by_command(server, tmp_path, monkeypatch, stage="refine", refine_width=96, **options)
    assert saved(server, "both/b").read_bytes() == refined.read_bytes()

    with av.open(str(saved(server, "both/b"))) as video:
        assert ["SPHERICAL" in [kind.name for kind in frame.side_data] for frame in video.decode(video=0)] == [
            True
        ] * 241
    assert all(tag in refined.read_bytes() for tag in (b"sv3d", b"<GSpherical:Spherical>true"))
    said = "\n".join(event["data"] for event in events if event["type"] == "text")
    assert all(words in said for words in ("Preview will take", "241 frames", "for 3 segments", "across the seam"))
    sizes = {Image.open(io.BytesIO(event["data"])).size for event in events if event["type"] == "picture"}
    assert sizes
    assert all(width == 2 * height for width, height in sizes)

    again = graph("redo", refine=True, shape="s_curve", speed=3)
    again["8"]["inputs"]["redo"] = "2=5"
    assert any(e["type"] == "text" and "for 1 of 3 segments" in e["data"] for e in succeed(server, again))


def test_realtime_equals_the_command_and_warns_of_a_curve(server, tmp_path, monkeypatch):
    prompt = graph("live", shape="loop")
    prompt["2"]["inputs"]["checkpoint"], prompt["4"]["inputs"]["prompt"] = "self-forcing.pt", "panoramic video"
    kept = {
        name: value
        for name, value in prompt["5"]["inputs"].items()
        if name not in ("negative", "speed", "seeds", "guidance")
    }
    prompt["5"] = node("PanoRoamRealtimePreviewer", **kept)
    events = succeed(server, prompt)
    assert any(event["type"] == "text" and "straight paths only" in event["data"] for event in events)
    assert sum(event["type"] == "picture" for event in events) >= 7
    made = by_command(server, tmp_path, monkeypatch, stage="realtime", path="loop", steps=3)
    assert saved(server, "live/a").read_bytes() == made.read_bytes()


def test_the_stock_sampler_agrees_with_ours_with_and_without_a_lora(server):
    results = []
    for strength in 0, 0.5:
        prompt = graph(f"lora{strength}", preset="paper", steps=4, shape="left", model=["20", 0])
        prompt["20"] = node(
            "LoraLoaderModelOnly", model=["2", 0], lora_name="style.safetensors", strength_model=strength
        )
        wanted = "model", "positive", "negative", "vae", "panorama", "shape", "speed", "width"
        prompt["21"] = node("PanoRoamWalkConditioning", **{name: prompt["5"]["inputs"][name] for name in wanted})
        links = {"model": ["20", 0], "positive": ["21", 0], "negative": ["21", 1], "latent_image": ["21", 2]}
        prompt["22"] = node(
            "KSampler", seed=0, steps=4, cfg=5, sampler_name="euler", scheduler="simple", denoise=1, **links
        )
        prompt["23"] = node("VAEDecode", samples=["22", 0], vae=["3", 0])
        prompt["24"] = node("SaveImage", images=["23", 0], filename_prefix=f"lora{strength}/stock")
        succeed(server, prompt)
        stock = np.array([Image.open(file) for file in sorted(server.base.glob(f"output/lora{strength}/stock_*"))], int)
        ours = decode(pieces(server.base / "output/panoroam", "preview")[-1]).astype(int)
        assert stock.shape == (81, 32, 64, 3)
        assert np.abs(stock - ours).max() <= 1
        results.append(ours)
    assert np.abs(results[0] - results[1]).mean() > 3


def test_seeds_a_trajectory_and_a_video_made_of_images(server):
    prompt = graph("many", seeds=2, speed=0, steps=1, video=["22", 0], trajectory=["20", 0])
    del prompt["5"]["inputs"]["panorama"]
    prompt["20"] = node("PanoRoamPlanPath", mode="shape", **{"mode.shape": "forward", "mode.length": 20})
    prompt["21"] = node("RepeatImageBatch", image=["1", 0], amount=5)
    prompt["22"] = node("CreateVideo", images=["21", 0], fps=24)
    succeed(server, prompt)
    first, second = map(decode, sorted(server.base.glob("output/many/*.mp4")))
    assert len(first) == len(second) == 161
    assert not np.array_equal(first, second)


def test_the_wrong_model_is_named_and_a_run_can_be_cancelled(server):
    prompt = graph("wrong")
    prompt["2"]["inputs"]["checkpoint"] = "refine.ckpt"
    assert "refine.ckpt: is the refine model" in server.run(prompt)[-1]["data"]["exception_message"]

    def cancel(event):
        if event["type"] == "progress":
            server.request("/interrupt", {})

    assert server.run(graph("stopped", steps=1000), cancel)[-1]["type"] == "execution_interrupted"
    assert not list(server.base.glob("output/stopped/*")) + list(server.base.glob("output/panoroam/work/.*"))
