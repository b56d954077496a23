"""Panoramas from a diffusers pipeline, made to wrap."""

import inspect
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..base.device import half_precision
from ..base.errors import InputError, require_finite
from ..base.memory import memory_advice
from ..base.models import LOCAL_CODE_ONLY, loading
from ..base.progress import Progress
from ..base.settings import OUTPAINT_PROMPT, PanoSettings, PhotoSettings
from ..base.weights import read_weights
from .panorama import to_bytes
from .photo import Photo
from .seam import extend, fold, margin_for

KLEIN = "Flux2KleinPipeline"
STEP = 32  # pixels; every pipeline's sizes divide it
VIEW_PROMPT = "A wide-angle photograph, taken at eye level with a level horizon. {}"
VIEW = PhotoSettings(fov=90)
PANORAMA_PROMPT = "360 degree panorama with equirectangular projection. {}"


@dataclass(frozen=True)
class Generator:
    pipeline: Any
    source: str
    outpaints: bool  # its LoRA fills green; a prompt then becomes a flat view first
    settings: PanoSettings
    progress: Progress

    @staticmethod
    def load_pipeline(source: str, device: torch.device) -> Any:
        from diffusers import DiffusionPipeline

        with loading(source, "a diffusers pipeline"):
            return DiffusionPipeline.from_pretrained(source, dtype=half_precision(device), **LOCAL_CODE_ONLY)

    @memory_advice("The generator")
    def ready(self, lora: Path | None, device: torch.device) -> "Generator":
        if lora:
            with loading(lora, f"a LoRA for {type(self.pipeline).__name__}"):
                self.pipeline.load_lora_weights(read_weights(lora, "a LoRA")[0])
            if not any(self.pipeline.get_list_adapters().values()):
                raise InputError(lora, "changes no layer of the generator", "Give a LoRA that was trained for it")
        if device.type == "cuda":  # the text encoder and the denoiser take turns on the card
            self.pipeline.enable_model_cpu_offload(device=device)
        else:
            self.pipeline.to(device)
        self.pipeline.set_progress_bar_config(disable=True)
        return self

    def from_text(self, prompt: str) -> np.ndarray:
        if not self.outpaints:
            return self._wrapped(PANORAMA_PROMPT.format(prompt))
        side = STEP * max(1, self.settings.width // 2 // STEP)
        self.pipeline.disable_lora()
        view = self._run("Drawing a view", VIEW_PROMPT.format(prompt), max(STEP, side * 3 // 4 // STEP * STEP), side)
        self.pipeline.enable_lora()
        return self.from_photo(Photo(to_bytes(view.movedim(0, -1).numpy()), VIEW), prompt)

    def from_photo(self, photo: Photo, prompt: str) -> np.ndarray:
        """As the model paints it; `Photo.kept_in` puts the photo's own pixels back."""
        takes = inspect.signature(self.pipeline.__call__).parameters
        if "image" not in takes or ("strength" in takes and "mask_image" not in takes):
            raise InputError(self.source, "cannot start from a picture", "Use an editing or inpainting pipeline")
        canvas, known = photo.placed(self.settings.width // 2)
        pictures = {"image": canvas} | ({"mask_image": ~known * np.uint8(255)} if "mask_image" in takes else {})
        margin = margin_for(self.settings.width, STEP)
        if type(self.pipeline).__name__ == KLEIN and (self.settings.width + margin) * len(canvas) > 1024**2:
            cause = "FLUX.2's pipeline would shrink the canvas, and paint the photo out of place"
            raise InputError("width", cause, f"Give at most {PanoSettings.width}, and add --upscale")
        given: dict[str, Any] = {n: Image.fromarray(np.hstack([p, p[:, :margin]])) for n, p in pictures.items()}
        words = PANORAMA_PROMPT.format(prompt) if "mask_image" in takes else f"{OUTPAINT_PROMPT} {prompt}".strip()
        return self._wrapped(words, **given, **{"strength": 1.0} if "strength" in takes else {})

    def _wrapped(self, prompt: str, **given: Any) -> np.ndarray:
        width, margin = self.settings.width, margin_for(self.settings.width, STEP)
        wide = self._run("Generating", prompt, width // 2, width + margin, margin, **given)
        return to_bytes(fold(wide, margin).movedim(0, -1).numpy())

    @memory_advice("The generator", "Lower the panorama's width, choose a smaller generator, or run on the CPU")
    def _run(self, stage: str, prompt: str, height: int, width: int, margin: int = 0, **given: Any) -> Tensor:
        """[3, height, width] in 0..1. After each step, the last `margin` pixels' latents and the first are made one."""
        settings, takes = self.settings, inspect.signature(self.pipeline.__call__).parameters

        def after_step(_: Any, step: int, timestep: Any, state: dict[str, Tensor]) -> dict[str, Tensor]:
            self.progress(stage, min(step + 1, settings.steps), settings.steps)
            require_finite(state["latents"], "The generator")
            return {"latents": _tie(state["latents"], height, width, margin, step < 2)} if margin else {}

        self.progress(stage, 0, settings.steps)
        if "true_cfg_scale" in takes and getattr(takes.get("guidance_scale"), "default", None) is None:  # Qwen-Image
            given |= {"true_cfg_scale": settings.guidance, "negative_prompt": " "}
        else:
            given["guidance_scale"] = settings.guidance
        if "max_area" in takes:  # or FLUX Kontext would choose a size of its own
            given["max_area"] = height * width
        if "mask_image" in takes and "image" not in given:
            raise InputError(self.source, "only inpaints", "Give it a --photo, or choose a text-to-image pipeline")
        made = self.pipeline(
            prompt=prompt,
            height=height,
            width=width,
            num_inference_steps=settings.steps,
            generator=torch.Generator().manual_seed(settings.seed),
            callback_on_step_end=after_step,
            output_type="pt",
            **given,
        )
        if made.images.shape[-2:] != (height, width):
            raise InputError(self.source, f"cannot make a picture of {width} x {height}", "Choose another pipeline")
        require_finite(made.images, "The generator's VAE")
        return made.images[0].float().cpu()


def _tie(latents: Tensor, height: int, width: int, margin: int, first: bool) -> Tensor:
    """Of [B, C, h, w], or of tokens [B, h w, C]."""
    grid = latents
    if latents.ndim == 3:
        grid = latents.mT.unflatten(2, (round(math.sqrt(latents.shape[1] * height / width)), -1))
    columns = grid.shape[-1] * margin // width
    # The two ends start from different noise, and their mean would be too faint: so at first one replaces the other.
    # That takes two steps, because PNDM goes back to the first noise.
    tied = extend(grid[..., :-columns] if first else fold(grid, columns), columns)
    return tied.flatten(2).mT.contiguous() if latents.ndim == 3 else tied
