"""The default models' own classes with random weights, saved where `panoroam models` looks. The tests use them too."""

import json
import string
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors.torch import save_file

from panoroam.core.base.models import MODELS


def place(root, name):
    path = Path(root, MODELS[name].repository, MODELS[name].file)
    (path.parent if MODELS[name].file else path).mkdir(parents=True, exist_ok=True)
    return path


def save_depth(folder, full=False):
    import transformers as hf

    tiny = {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2, "out_indices": [1, 2, 3, 4]}
    config, side = hf.DepthAnythingConfig(), 518
    if not full:
        backbone, side = hf.Dinov2Config(**tiny, image_size=56, reshape_hidden_states=False), 56
        sizes = {"reassemble_hidden_size": 16, "neck_hidden_sizes": [8] * 4, "fusion_hidden_size": 8}
        config = hf.DepthAnythingConfig(backbone_config=backbone, head_hidden_size=4, **sizes)
    network = hf.DepthAnythingForDepthEstimation(config)
    torch.nn.init.ones_(network.head.conv3.bias)  # or its last ReLU would call everything sky
    network.save_pretrained(folder)
    hf.DPTImageProcessor(size={"height": side, "width": side}).save_pretrained(folder)


def save_segmenter(folder, full=False):
    import transformers as hf

    config, side = hf.SamConfig(), 1024
    if not full:
        side, shared = 64, {"hidden_size": 16, "image_size": 64}
        vision = {"output_channels": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "mlp_dim": 16}
        config = hf.SamConfig(
            vision_config=shared | vision | {"num_pos_feats": 8, "global_attn_indexes": [0]},
            prompt_encoder_config=shared,
            mask_decoder_config={"hidden_size": 16, "mlp_dim": 16, "num_attention_heads": 2},
        )
    hf.SamModel(config).save_pretrained(folder)
    hf.SamImageProcessor(size={"longest_edge": side}, pad_size={"height": side, "width": side}).save_pretrained(folder)


def save_labeller(folder, full=False):
    import open_clip

    vision = {"image_size": 32, "layers": 1, "width": 64, "patch_size": 16}
    text = {"context_length": 16, "vocab_size": 49408, "width": 8, "heads": 1, "layers": 1}
    config = (
        open_clip.get_model_config("ViT-B-16") if full else {"embed_dim": 8, "vision_cfg": vision, "text_cfg": text}
    )
    save_file(open_clip.CLIP(**config).state_dict(), folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))


def _vae_sizes(widths, **more):
    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 4, "up_block_types": ["UpDecoderBlock2D"] * 4}
    return {"block_out_channels": widths, **blocks, **more}


def save_inpainter(folder, full=False, side=64):
    import diffusers
    import transformers as hf

    letters = [*string.ascii_lowercase, *(f"{letter}</w>" for letter in string.ascii_lowercase)]
    vocabulary = {token: index for index, token in enumerate(["<|startoftext|>", "<|endoftext|>", *letters])}
    if full:  # Stable Diffusion 2
        text = {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 23, "num_attention_heads": 16}
        unet = {"attention_head_dim": [5, 10, 20, 20], "use_linear_projection": True, "sample_size": 64}
        vae = _vae_sizes([128, 256, 512, 512], layers_per_block=2)
    else:
        text = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
        unet = {"block_out_channels": [8, 8], "layers_per_block": 1, "norm_num_groups": 4, "attention_head_dim": 2}
        unet |= {"down_block_types": ["DownBlock2D", "CrossAttnDownBlock2D"], "sample_size": side // 8}
        unet |= {"up_block_types": ["CrossAttnUpBlock2D", "UpBlock2D"]}
        vae = _vae_sizes([4] * 4, norm_num_groups=2, mid_block_add_attention=False)
    diffusers.StableDiffusionInpaintPipeline(
        diffusers.AutoencoderKL(**vae),
        hf.CLIPTextModel(hf.CLIPTextConfig(vocab_size=len(vocabulary), bos_token_id=0, eos_token_id=1, **text)),
        hf.CLIPTokenizer(vocab=vocabulary, merges=[], model_max_length=77),
        diffusers.UNet2DConditionModel(in_channels=9, cross_attention_dim=text["hidden_size"], **unet),
        diffusers.PNDMScheduler(beta_schedule="scaled_linear", skip_prk_steps=True, steps_offset=1),
        None,
        None,
        requires_safety_checker=False,
    ).to(torch.float16).save_pretrained(folder, variant="fp16")


def save_upscaler(file, full=False):
    from spandrel.architectures.ESRGAN import ESRGAN

    sizes = {"num_filters": 64, "num_blocks": 23} if full else {"num_filters": 8, "num_blocks": 1}
    torch.save(ESRGAN(in_nc=12, scale=4, shuffle_factor=2, **sizes).state_dict(), file)


def save_generator(folder, lora):
    """Tiny only."""
    import diffusers
    import transformers as hf
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = Tokenizer(models.WordLevel({word: index for index, word in enumerate(["?", "pad", "room", "beach"])}, "?"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    template = "{{ messages[0]['content'] }}"
    text = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 8}
    sizes = {"in_channels": 16, "num_layers": 1, "num_single_layers": 1, "attention_head_dim": 16}
    sizes |= {"num_attention_heads": 2, "joint_attention_dim": 24, "axes_dims_rope": [4] * 4, "guidance_embeds": False}
    diffusers.Flux2KleinPipeline(
        diffusers.FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True),
        diffusers.AutoencoderKLFlux2(**_vae_sizes([4] * 4, latent_channels=4, norm_num_groups=2, layers_per_block=1)),
        hf.Qwen3ForCausalLM(hf.Qwen3Config(vocab_size=4, num_hidden_layers=28, **text)),
        hf.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="pad", chat_template=template),
        diffusers.Flux2Transformer2DModel(**sizes),
    ).save_pretrained(folder)
    layer = "diffusion_model.double_blocks.0.img_attn.proj"  # as ComfyUI and ai-toolkit name it
    save_file({f"{layer}.lora_A.weight": torch.randn(2, 32), f"{layer}.lora_B.weight": torch.randn(32, 2)}, lora)


def save_scene_models(root, full=False, side=64):
    torch.manual_seed(0)
    for name, save in ("depth", save_depth), ("segmenter", save_segmenter), ("labeller", save_labeller):
        save(place(root, name), full)
    save_inpainter(place(root, "inpainter"), full, side)
    save_upscaler(place(root, "upscaler"), full)


class ImperfectDepth:
    """A room's true depth, with each view in its own unit, bent by about 4 % and blurred.

    It is for the panorama whose colours are its directions, (ray + 1) / 2.
    """

    def __init__(self, room, kind, seed=0):
        self.room, self.kind, self.rng = room, kind, np.random.default_rng(seed)

    def __call__(self, views, fov):
        maps = []
        for rays in 2 * views.numpy() - 1:
            rays /= np.linalg.norm(rays, axis=2, keepdims=True)
            axis, distance = rays.sum((0, 1)), self.room.distance(np.zeros(3), rays)
            inverse = np.linalg.norm(axis) / (np.where(distance > 0, distance, 1e4) * (rays @ axis))
            bend = cv2.resize(self.rng.normal(0, 0.04, (3, 3)), inverse.shape, interpolation=cv2.INTER_CUBIC)
            inverse = cv2.GaussianBlur(inverse * np.exp(bend), (0, 0), 0.7) * self.rng.uniform(0.3, 3)
            maps.append(1 / inverse if self.kind == "depth" else inverse - self.rng.uniform(0.3, 1) * inverse.min())
        return torch.tensor(np.array(maps, np.float32))


def depth_error(estimate, truth):
    """The mean relative error over the solid part of the sphere, after the best scale; and that scale."""
    ratio = estimate[truth > 0] / truth[truth > 0]
    areas = np.broadcast_to(np.sin(np.linspace(0, np.pi, len(truth)))[:, None], truth.shape)[truth > 0]
    return np.average(np.abs(ratio / np.median(ratio) - 1).clip(max=1), weights=areas), np.median(ratio)
