"""The video nodes in a real server, on the tiny golden weights."""

import io
import subprocess
import sys

import av
import numpy as np
import pytest
from PIL import Image

from graphs import node, shipped, succeed
from test_video import decode, flags, pieces

pytestmark, pytest_plugins = pytest.mark.comfyui, "stand_ins"


def graph(prefix, refine=False, **sampler):
    """The shipped workflow's preview and refine, along a named shape and at a size for tests."""
    prompt = shipped("video_preview_and_refine")
    del prompt["5"]["inputs"]["trajectory"]
    prompt["1"]["inputs"]["file"] = "pano.png"
    prompt["5"]["inputs"].update({"width": 64, "steps": 3} | sampler)
    prompt["9"]["inputs"].update(width=96, steps=3)
    prompt["6"]["inputs"]["filename_prefix"], prompt["10"]["inputs"]["filename_prefix"] = f"{prefix}/a", f"{prefix}/b"
    return {key: part for key, part in prompt.items() if int(key) <= (10 if refine else 6)}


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
