"""A pytest plugin: one ComfyUI server for many test modules, with a small stand-in for each model."""

import json
import os
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from panoroam.core.base.models import MODELS
from panoroam.core.rooms.generate import generate_room
from panoroam.core.video.files import write_video

import golden
import random_models
from comfy_server import serve
from conftest import REPOSITORY, required
from graphs import WALK, shipped
from test_graph import AUTHORS, vlm_server

ENCODER = "umt5_xxl_fp8_e4m3fn_scaled.safetensors"
MOGE = """
import numpy, torch, folder_paths
class Moge:
    INPUT_TYPES = classmethod(lambda cls: {"required": {"file": ("STRING", {})}})
    RETURN_TYPES, FUNCTION = ("MOGE_GEOMETRY",), "run"
    def run(self, file):
        depth = 7 * torch.from_numpy(numpy.load(folder_paths.get_input_directory() + "/" + file))[None]
        return ({"depth": depth.where(depth > 0, 100), "mask": depth > 0},)
NODE_CLASS_MAPPINGS = {"Moge": Moge}
"""


def save_stock_models(models):
    """A two-block FLUX.2 with its LoRA and its VAE; and CLIP-L, the smallest text encoder that ComfyUI loads."""
    import diffusers
    import transformers

    torch.manual_seed(0)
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
    inputs = {key: part["inputs"] for key, part in shipped("scene_from_text").items()}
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
        (models / name).parent.mkdir(parents=True, exist_ok=True)
        save_file(weights, models / name)


def save_scene_models(base):
    random_models.save_scene_models(base / "hub")
    for folder in (base / "hub").glob("*/*"):
        shutil.copytree(
            folder, base / "models" / ("upscale_models" if "ESRGAN" in folder.name else f"panoroam/{folder.name}")
        )
    (base / "custom_nodes").mkdir()
    (base / "custom_nodes/moge.py").write_text(MOGE)
    (base / "models/geometry_estimation").mkdir()
    (base / "models/geometry_estimation" / shipped("scene_from_panorama")["31"]["inputs"]["model_name"]).touch()


def save_video_models(base):
    """The tiny golden weights."""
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


def save_inputs(folder, box_files):
    for file in box_files:
        shutil.copy(file, folder)
    for name in "panorama.jpg", "photo.jpg":  # as the templates call them
        Image.open(box_files[0]).save(folder / name)
    room = generate_room(3)
    panorama, distance = room.panorama(np.zeros(3), 192)
    Image.fromarray(panorama.image).save(folder / "room.png")
    np.save(folder / "room.npy", distance)
    write_video((room.picture(place, 128).image for place in WALK), folder / "walk.mp4", 30)


@pytest.fixture(scope="session")
def server(tmp_path_factory, box_files):
    host, base = required(REPOSITORY / ".comfyui"), tmp_path_factory.mktemp("comfy with models")
    save_video_models(base)
    save_stock_models(base / "models")
    save_scene_models(base)
    with (
        pytest.MonkeyPatch.context() as patch,
        vlm_server(patch, json.dumps(AUTHORS)),
        serve(host, REPOSITORY, base, os.environ.get("PANOROAM_FRONTEND")) as running,
    ):
        patch.undo()  # the server has its copy of the environment, and other tests must not see this one
        save_inputs(base / "input", box_files)
        yield running
