"""Prompt to scene in a real server: stock loaders and samplers on small random models, and our nodes."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from plyfile import PlyData
from safetensors.torch import save_file

import random_models
from comfy_server import serve
from conftest import REPOSITORY, required
from test_comfyui_video import node, succeed
from test_graph import AUTHORS, vlm_server

pytestmark = pytest.mark.comfyui
MOGE = """
import numpy, torch, folder_paths
class Moge:
    INPUT_TYPES, RETURN_TYPES, FUNCTION = classmethod(lambda cls: {}), ("MOGE_GEOMETRY",), "run"
    def run(self):
        depth = 7 * torch.from_numpy(numpy.load(folder_paths.get_input_directory() + "/depth.npy"))[None]
        return ({"depth": depth.where(depth > 0, 100), "mask": depth > 0},)
NODE_CLASS_MAPPINGS = {"Moge": Moge}
"""


def save_stock_models(models):
    """A two-block FLUX.2 with its LoRA and its VAE; and CLIP-L, the smallest text encoder that ComfyUI loads."""
    import diffusers
    import transformers

    shapes = {"img_in": (1, 1), "txt_in": (1, 6), "time_in.in_layer": (1, 2), "time_in.out_layer": (1, 1)}
    shapes |= {"single_stream_modulation.lin": (3, 1), "final_layer.linear": (1, 1)}
    shapes |= {
        "final_layer.adaLN_modulation.1": (2, 1),
        "single_blocks.0.linear1": (9, 1),
        "single_blocks.0.linear2": (1, 4),
    }
    for side in "img", "txt":
        parts = {"attn.qkv": (3, 1), "attn.proj": (1, 1), "mlp.0": (6, 1), "mlp.2": (1, 3)}
        shapes |= {f"double_blocks.0.{side}_{name}": shape for name, shape in parts.items()}
        shapes[f"double_stream_modulation_{side}.lin"] = 6, 1
    flux = {f"{name}.weight": torch.randn(128 * rows, 128 * columns) / 16 for name, (rows, columns) in shapes.items()}
    for block in "double_blocks.0.img_attn", "double_blocks.0.txt_attn", "single_blocks.0":
        flux |= {f"{block}.norm.{name}_norm.scale": torch.ones(128) for name in ("query", "key")}
    layer = "diffusion_model.double_blocks.0.img_attn.proj"
    sizes = {"hidden_size": 768, "intermediate_size": 3072, "num_attention_heads": 12}
    clip = transformers.CLIPTextModel(transformers.CLIPTextConfig(**sizes)).half().state_dict()
    inputs = {key: part["inputs"] for key, part in shipped().items()}
    files = {
        f"diffusion_models/{inputs['1']['unet_name']}": flux,
        f"text_encoders/{inputs['2']['clip_name']}": {
            f"text_model.{k.removeprefix('text_model.')}": v for k, v in clip.items()
        },
        f"vae/{inputs['3']['vae_name']}": diffusers.AutoencoderKLFlux2().half().state_dict(),
        f"loras/{inputs['4']['lora_name']}": {
            f"{layer}.lora_A.weight": torch.ones(1, 128),
            f"{layer}.lora_B.weight": torch.ones(128, 1) / 999,
        },
    }
    for name, weights in files.items():
        (models / name).parent.mkdir(parents=True)
        save_file(weights, models / name)


@pytest.fixture(scope="module")
def server(tmp_path_factory, box_files):
    base = tmp_path_factory.mktemp("comfy learned")
    random_models.save_scene_models(base / "hub")
    save_stock_models(base / "models")
    for folder in (base / "hub").glob("*/*"):
        shutil.copytree(
            folder, base / "models" / ("upscale_models" if "ESRGAN" in folder.name else f"panoroam/{folder.name}")
        )
    (base / "custom_nodes").mkdir()
    (base / "custom_nodes/moge.py").write_text(MOGE)
    with (
        pytest.MonkeyPatch.context() as patch,
        vlm_server(patch, json.dumps(AUTHORS)),
        serve(required(REPOSITORY / ".comfyui"), REPOSITORY, base) as running,
    ):
        for file in box_files:
            shutil.copy(file, base / "input")
        yield running


def shipped():
    return json.loads((REPOSITORY / "workflows/api/scene_from_text.json").read_text())


def quick(prefix):
    prompt = shipped()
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
    prompt = {key: part for key, part in quick(prefix).items() if key in ("1", "2", "3") or 19 <= int(key) <= 24}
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
    prompt = {key: part for key, part in quick("seam").items() if int(key) <= 17 or key == "25"}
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
    assert unlike_others[0] < 0.25 < unlike_others[1]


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
    prompt = in_a_room("moge") | {"16": node("Moge"), "17": node("LoadImage", image="pano.png")}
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
