"""The motion-injected inpainter (RoamScene3D III-C2): a diffusers inpainting model, a motion encoder and LoRA."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..base.errors import InputError, require_finite
from ..base.memory import Portion, memory_advice
from ..base.models import loading
from ..base.notes import logger
from ..base.progress import Progress
from ..base.settings import PaintSettings
from ..base.weights import read_weights

OCTAVES, HIDDEN, RANK = 10, 256, 8
ADAPTED = ["to_q", "to_k", "to_v", "to_out.0"]
BATCH = 6  # the faces of a cube
CURE = "Close other programs that use the GPU, use the classical fill, or run on the CPU"
NO_ADAPTER = "No motion adapter was given, and none has been published: the fill is the base inpainting model's."


class MotionEncoder(nn.Module):
    """Equation 10. It starts at zero, so that an untrained one leaves the prompt as it is."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.cam_encoder = nn.Sequential(
            *(nn.Linear(6 * OCTAVES + 6, HIDDEN), nn.LayerNorm(HIDDEN), nn.ReLU(), nn.Dropout(0.1)),
            *(nn.Linear(HIDDEN, HIDDEN), nn.LayerNorm(HIDDEN), nn.ReLU(), last := nn.Linear(HIDDEN, width)),
        )
        self.pose_token = nn.Parameter(torch.zeros(1, 1, width))
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)

    def forward(self, motion: Tensor) -> Tensor:
        """[N, 6] translation and axis to [N, 1, width], which is added to every token of the prompt."""
        waves = [wave(2**octave * motion[:, :3]) for octave in range(OCTAVES) for wave in (torch.sin, torch.cos)]
        return self.cam_encoder(torch.cat([*waves, motion], 1))[:, None] + self.pose_token


class MotionUNet(MotionEncoder):
    """A UNet, which gains LoRA layers, beside its motion encoder; under the names of the authors' checkpoint."""

    def __init__(self, unet: Any, rank: int = RANK) -> None:
        from peft import LoraConfig

        super().__init__(unet.config.cross_attention_dim)
        if rank:
            unet.add_adapter(LoraConfig(r=rank, lora_alpha=rank, target_modules=ADAPTED))
        self.unet = unet

    def adapter(self) -> dict[str, Tensor]:
        """What training changes."""
        return {
            name: value for name, value in self.state_dict().items() if "lora_" in name or not name.startswith("unet.")
        }

    @classmethod
    def load(cls, unet: Any, path: Path) -> "MotionUNet":
        """From the adapter's tensors alone, or with the whole UNet's."""
        weights = read_weights(path, "a motion adapter")[0]
        ranks = {len(value) for name, value in weights.items() if "lora_A" in name}
        if len(ranks) != 1 or "pose_token" not in weights:
            raise InputError(path, "is not a motion adapter", "Give a file with LoRA layers and a motion encoder")
        network = cls(unet, ranks.pop())
        known = network.state_dict()
        unfit = network.adapter().keys() - weights.keys()
        unfit |= {name for name, value in weights.items() if name not in known or value.shape != known[name].shape}
        if unfit:
            raise InputError(path, f"does not fit the inpainter, at {min(unfit)}", "Use the one that it was trained on")
        network.load_state_dict(weights, strict=False)
        return network.eval()


def load_pipeline(source: str, dtype: torch.dtype) -> Any:
    from diffusers import StableDiffusionInpaintPipeline

    variant = "fp16" if any(Path(source).glob("unet/*.fp16.safetensors")) else None
    with loading(source, "a Stable Diffusion inpainting model"):
        return StableDiffusionInpaintPipeline.from_pretrained(
            source, dtype=dtype, variant=variant, safety_checker=None, requires_safety_checker=False
        )


@dataclass
class MotionPainter:
    pipeline: Any
    encoder: MotionEncoder | None
    settings: PaintSettings
    tick: Progress

    def __post_init__(self) -> None:
        from diffusers import DPMSolverMultistepScheduler

        self.batch = Portion(BATCH)
        self.size = min(512, self.pipeline.unet.config.sample_size * self.pipeline.vae_scale_factor)
        self.pipeline.set_progress_bar_config(disable=True)
        if self.settings.fast_solver:
            self.pipeline.scheduler = DPMSolverMultistepScheduler.from_config(self.pipeline.scheduler.config)

    @classmethod
    @memory_advice("The inpainter", CURE)
    def load(
        cls, source: str, adapter: Path | None, settings: PaintSettings, device: torch.device, tick: Progress
    ) -> "MotionPainter":
        pipeline = load_pipeline(source, torch.float32 if device.type == "cpu" else torch.float16)  # as published
        if not adapter:
            logger.warning(NO_ADAPTER)
        encoder = MotionUNet.load(pipeline.unet, adapter).to(device) if adapter else None
        return cls(pipeline.to(device), encoder, settings, tick)

    @torch.no_grad()
    @memory_advice("The inpainter", CURE)
    def __call__(self, images: np.ndarray, masks: np.ndarray, prompts: Sequence[str], motion: np.ndarray) -> np.ndarray:
        pipeline = self.pipeline
        guided = any(prompts) and self.settings.guidance > 1  # with no prompt, both passes would be the same
        sides = pipeline.encode_prompt(list(prompts), pipeline.device, 1, guided)[: 1 + guided]
        if self.encoder:
            moved = self.encoder(torch.from_numpy(motion).to(pipeline.device))
            sides = [side + moved.to(side) for side in sides]
        painted = self.batch.batches(
            len(images), lambda part: self._paint(images[part], masks[part], *(side[part] for side in sides))
        )
        return np.concatenate(painted)

    def _paint(
        self, images: np.ndarray, masks: np.ndarray, wanted: Tensor, unwanted: Tensor | None = None
    ) -> np.ndarray:
        """Each face draws its own noise, so that it does not matter which others are in its batch."""
        pipeline, settings = self.pipeline, self.settings

        def after_step(_: Any, step: int, timestep: Any, state: dict[str, Tensor]) -> dict[str, Tensor]:
            self.tick("Painting", step + 1, pipeline.num_timesteps)
            require_finite(state["latents"], "The inpainter")
            return state

        painted = pipeline(
            prompt_embeds=wanted,
            negative_prompt_embeds=unwanted,
            image=torch.from_numpy(images).movedim(-1, 1) / 255,
            mask_image=torch.from_numpy(masks)[:, None].float(),
            height=self.size,
            width=self.size,
            num_inference_steps=settings.steps,
            guidance_scale=1.0 if unwanted is None else settings.guidance,
            generator=[torch.Generator().manual_seed(settings.seed) for _ in images],
            callback_on_step_end=after_step,
            output_type="np",
        ).images
        require_finite(torch.from_numpy(painted), "The inpainter's VAE")
        return np.rint(painted * 255).astype(np.uint8)
