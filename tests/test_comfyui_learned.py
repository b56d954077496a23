"""Prompt to scene in a real server: stock loaders and samplers on small random models, and our nodes."""

import json

import numpy as np
import pytest
from PIL import Image
from plyfile import PlyData

from graphs import needed_for, node, shipped, succeed

pytestmark, pytest_plugins = pytest.mark.comfyui, "stand_ins"


def quick(prefix):
    prompt = shipped("scene_from_text")
    changes = {
        "2": {"type": "stable_diffusion"},
        "7": {"width": 96, "height": 64},
        "8": {"steps": 2},
        "10": {"width": 256},
    }
    changes |= {"16": {"steps": 2}, "22": {"stops": 1}, "23": {"steps": 2}}
    changes |= {key: {"filename_prefix": f"{prefix}/{name}"} for key, name in (("24", "scene"), ("25", "pano"))}
    for key, inputs in changes.items():
        prompt[key]["inputs"] |= inputs
    return prompt


def in_a_room(prefix):
    """The scene half of the workflow, on a room that has something to hide."""
    prompt = {
        key: part
        for key, part in quick(prefix).items()
        if key in ("1", "2", "3") or key == "26" or 19 <= int(key) <= 24
    }
    prompt["17"] = node("PanoRoamDemoRoom", seed=0, width=256)
    prompt["19"]["inputs"]["depth"], prompt["21"]["inputs"]["mode.lookouts"] = ["17", 1], 1
    return prompt


def splats(server, prefix):
    return PlyData.read(server.base / f"output/{prefix}/scene_00001_.ply")["vertex"].data


def test_a_prompt_becomes_a_scene(server):
    prompt = quick("text")
    prompt["30"] = node("UpscaleModelLoader", model_name="RealESRGAN_x2.pth")
    prompt["17"]["inputs"]["upscale_model"] = ["30", 0]
    prompt["20"]["inputs"] |= {
        "objects": "server",
        "objects.segmenter": "default",
        "objects.labeller": "ViT-B-16-SigLIP2",
    }
    events = succeed(server, prompt)
    assert len(splats(server, "text")) > 10_000
    assert Image.open(server.base / "output/text/pano_00001_.png").size == (512, 256)
    assert any(event["type"] == "text" and "red soft sofa, on floor" in event["data"] for event in events)
    assert any(event["type"] == "executed" and event["data"]["node"] == "20" for event in events)


def test_wrapping_changes_the_latents_and_closes_the_seam(server):
    prompt = needed_for(quick("seam"), "25")
    del prompt["17"]["inputs"]["photo"]
    prompt["30"] = node("VAEDecode", samples=["16", 0], vae=["3", 0])
    prompt["31"] = node("KSampler", **prompt["16"]["inputs"] | {"model": ["4", 0]})
    prompt["32"] = node("VAEDecode", samples=["31", 0], vae=["3", 0])
    for key, name in ("30", "decoded"), ("32", "stock"):
        prompt[f"{key}0"] = node("SaveImage", images=[key, 0], filename_prefix=f"seam/{name}")
    succeed(server, prompt)
    ours, decoded, stock = (
        np.array(Image.open(server.base / f"output/seam/{name}_00001_.png"), int)
        for name in ("pano", "decoded", "stock")
    )
    assert np.abs(decoded - stock).mean() > 0.1
    steps = [np.abs(picture - np.roll(picture, 1, 1)).mean((0, 2)) for picture in (ours, decoded)]
    unlike_others = [abs(np.log(step[0] / np.median(step[::16]))) for step in steps]  # borders between latents
    assert unlike_others[0] < unlike_others[1] / 2


def test_each_fill_paints_its_own_way_and_upscaling_keeps_the_shape(server):
    painting = {
        "fill.depth_model": "default",
        "fill.prompt": "a room",
        "fill.steps": 2,
        "fill.guidance": 3,
        "fill.seed": 0,
    }
    fills = {
        "classical": {},
        "motion": painting | {"fill.inpainter": "default", "fill.adapter": "none"},
        "model": painting | {"fill.size": 64, "model": ["1", 0], "clip": ["2", 0], "vae": ["3", 0]},
    }
    colours = []
    for name, inputs in fills.items():
        prompt = in_a_room(name)
        prompt["22"]["inputs"] |= {"fill": name, **inputs}
        prompt["23"]["inputs"]["steps"] = 0
        said = [event["data"] for event in succeed(server, prompt) if event["type"] == "text"]
        assert "It holds up over" in said[-1]
        assert ("base inpainting model" in said[-1]) == (name == "motion")
        colours.append([splats(server, name)["f_dc_0"][splats(server, name)["nx"] == flag].sum() for flag in (0, 1)])
    assert len({seen for seen, _ in colours}) == 1
    assert len({invented for _, invented in colours}) == 3

    prompt = in_a_room("sharp") | {"30": node("UpscaleModelLoader", model_name="RealESRGAN_x2.pth")}
    prompt["23"]["inputs"]["upscale_model"] = ["30", 0]
    succeed(server, prompt)
    assert np.ptp(splats(server, "sharp")["x"]) == pytest.approx(np.ptp(splats(server, "classical")["x"]), rel=0.01)
    assert len(splats(server, "sharp")) != len(splats(server, "classical"))


def test_moge_geometry_gets_its_scale_from_the_floor(server):
    prompt = in_a_room("moge") | {"16": node("Moge", file="depth.npy"), "17": node("LoadImage", image="pano.png")}
    prompt["18"] = node("PanoRoamDepthFromMoge", moge_geometry=["16", 0], camera_height=2.0)
    prompt["19"]["inputs"]["depth"] = ["18", 0]
    succeed(server, prompt)
    made = splats(server, "moge")
    assert np.median(made["y"][(made["y"] > 0) & (np.hypot(made["x"], made["z"]) < 0.5)]) == pytest.approx(2, abs=0.05)


def test_a_workflow_cannot_name_a_model_elsewhere(server):
    for name in "../vae", "facebook/sam-vit-base", str(server.base / "hub"):
        prompt = in_a_room("elsewhere")
        prompt["20"]["inputs"] |= {"objects": "server", "objects.segmenter": name, "objects.labeller": "default"}
        refusal = json.dumps(server.run(prompt)[-1]["data"])
        assert "value_not_in_list" in refusal or "is not in models/panoroam" in refusal
    assert not (server.base / "output/elsewhere").exists()
