"""ComfyUI's own models as a scene's inpainter and upscaler."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import nodes
import numpy as np
import torch
from comfy import model_management

from ..core.base.errors import require_finite
from ..core.base.memory import memory_advice
from ..core.base.settings import PaintSettings
from ..core.inpaint.upscale import Upscaler
from ..core.panorama.panorama import to_bytes

UPSCALING_MEMORY = 2**30


@dataclass(frozen=True)
class HostPainter:
    """Any MODEL, as Inpaint Model Conditioning and KSampler would run it. It has no use for the motion."""

    model: Any
    clip: Any
    vae: Any
    settings: PaintSettings
    size: int

    @memory_advice("The inpainting model", "Lower the size, or use the classical fill")
    def __call__(self, images: np.ndarray, masks: np.ndarray, prompts: Sequence[str], motion: np.ndarray) -> np.ndarray:
        settings, painted = self.settings, []
        negative = self._encode("")
        for image, mask, prompt in zip(images, masks, prompts, strict=True):
            picture, region = torch.from_numpy(image)[None] / 255, torch.from_numpy(mask)[None].float()
            inputs = nodes.InpaintModelConditioning().encode(self._encode(prompt), negative, picture, self.vae, region)
            sampling = settings.seed, settings.steps, settings.guidance if prompt else 1.0, "euler", "simple"
            (latent,) = nodes.common_ksampler(self.model, *sampling, *inputs)
            (pixels,) = nodes.VAEDecode().decode(self.vae, latent)
            require_finite(pixels, "The inpainting model")
            painted.append(to_bytes(pixels[0, ..., :3].float().cpu().numpy()))
        return np.stack(painted)

    def _encode(self, prompt: str) -> Any:
        return nodes.CLIPTextEncode().encode(self.clip, prompt)[0]


def as_upscaler(model: Any) -> Upscaler:
    model_management.load_models_gpu([model.patcher], memory_required=UPSCALING_MEMORY)
    return lambda pixels: model(pixels.to(model.patcher.load_device))
