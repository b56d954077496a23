"""Segment Anything through transformers, and CLIP through open_clip."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.nn.functional import interpolate

from ..base.errors import require_finite
from ..base.memory import Portion, memory_advice
from ..base.models import LOCAL_CODE_ONLY, loading

BATCH = 16
QUALITY, STABILITY = 0.8, 0.85  # the least that a mask may score itself, and keep when its threshold is moved


@dataclass(frozen=True)
class Sam:
    network: Any
    processor: Any
    batch: Portion = field(default_factory=lambda: Portion(BATCH))

    @classmethod
    def load(cls, source: str, device: torch.device) -> "Sam":
        from transformers import AutoImageProcessor, AutoModelForMaskGeneration

        with loading(source, "a Segment Anything model"):
            network = AutoModelForMaskGeneration.from_pretrained(source, **LOCAL_CODE_ONLY)
            return cls(network.to(device), AutoImageProcessor.from_pretrained(source, **LOCAL_CODE_ONLY))

    @torch.no_grad()
    @memory_advice("The segmenter")
    def __call__(self, image: np.ndarray, points: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        pixels = self.processor(images=Image.fromarray(image), return_tensors="pt").pixel_values
        pixels = pixels.to(self.network.device, self.network.dtype)
        embedded = self.network.get_image_embeddings(pixels)
        places = torch.tensor(points, dtype=torch.float32).to(pixels)[None, :, None] * pixels.shape[-1]

        def segment(part: slice) -> tuple[torch.Tensor, torch.Tensor]:
            found = self.network(image_embeddings=embedded, input_points=places[:, part], multimask_output=True)
            logits, quality = found.pred_masks.flatten(0, 2).float(), found.iou_scores.flatten().float()
            require_finite(quality, "The segmenter")
            good = (quality > QUALITY) & ((logits > 1).sum((1, 2)) > STABILITY * (logits > -1).sum((1, 2)))
            return interpolate(logits[:, None], (size, size), mode="bilinear")[good, 0].cpu() > 0, quality[good].cpu()

        masks, scores = zip(*self.batch.batches(len(points), segment), strict=True)
        return torch.cat(masks).numpy(), torch.cat(scores).numpy()


@dataclass(frozen=True)
class Clip:
    network: Any
    prepare: Any
    tokenise: Any
    device: torch.device
    batch: Portion = field(default_factory=lambda: Portion(BATCH))

    @classmethod
    def load(cls, folder: str, device: torch.device) -> "Clip":
        import open_clip

        name = f"local-dir:{folder}"
        with loading(folder, "an open_clip model"):
            network, prepare = open_clip.create_model_from_pretrained(name, device=device)
            return cls(network.eval(), prepare, open_clip.get_tokenizer(name), device)

    @torch.no_grad()
    @memory_advice("The labeller")
    def __call__(self, crops: Sequence[np.ndarray], names: Sequence[str]) -> np.ndarray:
        texts = self.tokenise([f"a photo of a {name}." for name in names]).to(self.device)
        pixels = torch.stack([self.prepare(Image.fromarray(crop)) for crop in crops])
        seen = self.batch.batches(
            len(pixels), lambda part: self.network.encode_image(pixels[part].to(self.device), normalize=True)
        )
        likeness = torch.cat(seen) @ self.network.encode_text(texts, normalize=True).T
        require_finite(likeness, "The labeller")
        return (self.network.logit_scale.exp() * likeness).softmax(1).cpu().numpy()
