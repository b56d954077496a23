"""Small stand-ins for what the real trainers start from: a video codec, prompts, and an inpainting model."""

import string
from collections.abc import Callable, Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn.functional import mse_loss

from ...core.base.files import atomic
from ...core.base.models import MODELS
from ...core.base.progress import Progress, track
from ...core.base.settings import NEGATIVE_PROMPT, REALTIME_PROMPT
from ...core.inpaint.motion import MotionUNet
from ...core.omniroam.codec import LATENT_MEAN, LATENT_STD
from ...core.omniroam.codec_layers import Layers
from ...core.omniroam.text import cache_file
from ..config import Phase
from ..data.clips import Clips
from ..data.pairs import Faces
from ..feed import Tensors
from ..inpaint import InpaintTrainer
from ..video import VideoModel

TEXT_DIM, FACE = 16, 32


def _descend(weights: Iterable[Tensor], loss: Callable[[], Tensor], steps: int, stage: str, progress: Progress) -> None:
    optimiser = torch.optim.Adam(weights := list(weights), 3e-3, (0.9, 0.99))
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 3e-3, total_steps=steps + 2, pct_start=0.1, cycle_momentum=False
    )
    for _ in track(range(steps), stage, progress):
        optimiser.zero_grad()
        loss().backward()
        torch.nn.utils.clip_grad_norm_(weights, 1)
        optimiser.step()
        schedule.step()


def _codec_weights() -> Tensors:
    """Wan's layers and names, with far fewer of them."""
    weights = {}

    def conv(name: str, out: int, into: int, *kernel: int, gain: float = 1) -> None:
        weights[f"{name}.weight"] = gain * torch.randn(out, into, *kernel) / (into * np.prod(kernel)) ** 0.5
        weights[f"{name}.bias"] = torch.zeros(out)

    def residual(name: str, width: int) -> None:
        weights.update({f"{name}.residual.{index}.gamma": torch.ones(width) for index in (0, 3)})
        conv(f"{name}.residual.2", width, width, 1, 3, 3)
        conv(f"{name}.residual.6", width, width, 1, 3, 3, gain=0.1)

    conv("encoder.conv1", 16, 3, 1, 3, 3)
    conv("decoder.conv1", 64, 16, 1, 3, 3)
    for level, (narrow, wide) in enumerate([(16, 24), (24, 48), (48, 64)]):
        conv(f"encoder.downsamples.{level}.resample.1", wide, narrow, 3, 3)
        conv(f"decoder.upsamples.{2 - level}.resample.1", narrow, wide, 3, 3)
        if level:
            conv(f"encoder.downsamples.{level}.time_conv", wide, wide, 3, 1, 1)
            conv(f"decoder.upsamples.{2 - level}.time_conv", 2 * wide, wide, 3, 1, 1, gain=0.1)
            weights[f"decoder.upsamples.{2 - level}.time_conv.weight"][:, :, 2, 0, 0] += torch.eye(wide).repeat(2, 1)
    for side, width, out in ("encoder", 64, 32), ("decoder", 16, 3):
        residual(f"{side}.middle.0", 64)
        weights[f"{side}.head.0.gamma"] = torch.ones(width)
        conv(f"{side}.head.2", out, width, 1, 3, 3)
    conv("conv1", 32, 32, 1, 1, 1)
    conv("conv2", 16, 16, 1, 1, 1)
    return weights


def train_codec(walks: Path, file: Path, steps: int, progress: Progress) -> None:
    torch.manual_seed(0)
    rng, weights = np.random.default_rng(0), {name: value.requires_grad_() for name, value in _codec_weights().items()}
    # With fewer than three latent frames, the layers that look back in time would only ever see their padding.
    sources = [Clips.of(walks, 9, width, True) for width in (64, 128)]
    pool = [sources[index % 2].preview(index)["target"] for index in range(min(4 * steps, 1500))]

    def encode(count: int) -> tuple[Tensor, Tensor]:
        clips = [pool[index] for index in rng.integers(len(pool), size=count)]
        corners = [rng.integers(np.array(clip.shape[1:3]) - 31) for clip in clips]
        x = pixels = (
            torch.stack([clip[:, v : v + 32, u : u + 32] for clip, (v, u) in zip(clips, corners, strict=True)]) / 127.5
            - 1
        )
        for layer in Layers(weights, torch.device("cpu"), torch.float32).encoder():
            x = layer(x)
        return pixels, x[..., :16]

    def loss() -> Tensor:
        (pixels, z), layers = encode(8), Layers(weights, torch.device("cpu"), torch.float32).decoder(False)
        decoded = []
        for x in (z + 0.05 * torch.randn_like(z)).split(1, 1):  # a little noise keeps the decoder from being touchy
            for layer in layers:
                x = layer(x)
            decoded.append(x)
        return 10 * mse_loss(torch.cat(decoded, 1), pixels) + 1e-3 * z.square().mean()

    _descend(weights.values(), loss, steps, "Codec", progress)
    with (
        torch.no_grad()
    ):  # rescaled, so that Wan's constants bring its latents to mean 0 and a deviation of 1 on average
        z = encode(256)[1].flatten(0, 3)
        gain = torch.tensor(LATENT_STD) / (z - z.mean(0)).std()
        offset = torch.tensor(LATENT_MEAN) - gain * z.mean(0)
        weights["conv1.weight"][:16] *= gain.view(-1, 1, 1, 1, 1)
        weights["conv1.bias"][:16].mul_(gain).add_(offset)
        weights["conv2.weight"].div_(gain.view(1, -1, 1, 1, 1))
        weights["conv2.bias"].sub_(weights["conv2.weight"].flatten(1) @ offset)
    with atomic(file) as (draft,):
        save_file({name: value.detach() for name, value in weights.items()}, draft)


def write_prompts(folder: Path) -> None:
    """There is no text encoder. Every default prompt gets one random embedding, and the negative prompt another."""
    positive, negative = torch.randn(2, 1, 4, TEXT_DIM, generator=torch.Generator().manual_seed(0))
    contexts = dict.fromkeys(["", REALTIME_PROMPT, VideoModel.caption], positive) | {NEGATIVE_PROMPT: negative}
    for prompt, context in contexts.items():
        with atomic(cache_file(folder, Path(MODELS["text-encoder"].file), prompt)) as (draft,):
            save_file({"context": context.clone()}, draft)


def start_inpainter(pairs: Path, folder: Path, steps: int, progress: Progress) -> None:
    """A pipeline whose autoencoder is trained, and whose UNet is yet to be."""
    diffusers, hf = import_module("diffusers"), import_module("transformers")

    torch.manual_seed(0)
    blocks: dict[str, Any] = {
        "down_block_types": ["DownEncoderBlock2D"] * 2,
        "up_block_types": ["UpDecoderBlock2D"] * 2,
    }
    vae = diffusers.AutoencoderKL(
        block_out_channels=(16, 16), norm_num_groups=1, mid_block_add_attention=False, **blocks
    )
    faces = Faces.of(pairs, FACE)
    pool = torch.stack([faces(index)["target"] for index in range(min(4 * steps, 1000))]).movedim(-1, 1) / 127.5 - 1

    def loss() -> Tensor:
        latents = vae.encode(batch := pool[torch.randint(len(pool), (8,))]).latent_dist
        return 10 * mse_loss(vae.decode(latents.sample()).sample, batch) + 1e-5 * latents.kl().mean()

    _descend(vae.parameters(), loss, steps, "Autoencoder", progress)
    with torch.no_grad():
        vae.register_to_config(scaling_factor=1 / vae.encode(pool[:256]).latent_dist.mode().std().item())
    tokens = {token: index for index, token in enumerate(["<|startoftext|>", "<|endoftext|>", *string.ascii_lowercase])}
    text = {"hidden_size": 32, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    unet = {"block_out_channels": (16, 48), "layers_per_block": 1, "norm_num_groups": 8, "attention_head_dim": 2}
    unet |= {
        "down_block_types": ("DownBlock2D", "CrossAttnDownBlock2D"),
        "up_block_types": ("CrossAttnUpBlock2D", "UpBlock2D"),
    }
    diffusers.StableDiffusionInpaintPipeline(
        vae,
        hf.CLIPTextModel(hf.CLIPTextConfig(vocab_size=len(tokens), bos_token_id=0, eos_token_id=1, **text)),
        hf.CLIPTokenizer(vocab=tokens, merges=[], model_max_length=4),
        diffusers.UNet2DConditionModel(FACE // 2, in_channels=9, cross_attention_dim=32, **unet),
        diffusers.DDIMScheduler(prediction_type="v_prediction", clip_sample=False, steps_offset=1),
        None,
        None,
        requires_safety_checker=False,
    ).save_pretrained(folder)


class BaseInpaintTrainer(InpaintTrainer):
    """As stock inpainting models are trained: the whole UNet, on random boxes, knowing nothing of motion."""

    name = "inpaint-base"

    def adapt(self) -> MotionUNet:
        network = MotionUNet(self.pipeline.unet, rank=0).requires_grad_(False)
        network.unet.requires_grad_()
        return network

    def prepare(self, sample: Tensors, phase: Phase) -> Tensors:
        rng, mask = np.random.default_rng(int(sample["target"].sum())), torch.zeros_like(sample["mask"])
        for v, u, high, wide in rng.integers((0, 0, 4, 4), (FACE - 4, FACE - 4, FACE // 2, FACE // 2), (2, 4)):
            mask[v : v + high, u : u + wide] = True
        return super().prepare(sample | {"cast": sample["target"], "mask": mask}, phase)

    def export(self, folder: Path) -> Path:
        self.pipeline.save_pretrained(folder / "pipeline")
        return folder / "pipeline"
