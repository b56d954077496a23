"""Segment Anything through transformers, and CLIP through open_clip."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.nn.functional import interpolate

from ..base.models import LOCAL_CODE_ONLY, loading

BATCH = 16
QUALITY, STABILITY = 0.8, 0.85  # the least that a mask may score itself, and keep when its threshold is moved


@dataclass(frozen=True)
class Sam:
    network: Any
    processor: Any

    @classmethod
    def load(cls, source: str, device: torch.device) -> "Sam":
        from transformers import AutoImageProcessor, AutoModelForMaskGeneration

        with loading(source, "a Segment Anything model"):
            network = AutoModelForMaskGeneration.from_pretrained(source, **LOCAL_CODE_ONLY)
            return cls(network.to(device), AutoImageProcessor.from_pretrained(source, **LOCAL_CODE_ONLY))

    @torch.no_grad()
    def __call__(self, image: np.ndarray, points: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        pixels = self.processor(images=Image.fromarray(image), return_tensors="pt").pixel_values
        pixels = pixels.to(self.network.device, self.network.dtype)
        embedded, masks, scores = self.network.get_image_embeddings(pixels), [], []
        for batch in (torch.tensor(points).to(pixels) * pixels.shape[-1]).split(BATCH):
            found = self.network(image_embeddings=embedded, input_points=batch[None, :, None], multimask_output=True)
            logits, quality = found.pred_masks.flatten(0, 2).float(), found.iou_scores.flatten().float()
            good = (quality > QUALITY) & ((logits > 1).sum((1, 2)) > STABILITY * (logits > -1).sum((1, 2)))
            masks.append(interpolate(logits[:, None], (size, size), mode="bilinear")[good, 0].cpu() > 0)
            scores.append(quality[good].cpu())
        return torch.cat(masks).numpy(), torch.cat(scores).numpy()


@dataclass(frozen=True)
class Clip:
    network: Any
    prepare: Any
    tokenise: Any
    device: torch.device

    @classmethod
    def load(cls, source: str, device: torch.device) -> "Clip":
        import open_clip

        name = f"{'local-dir' if Path(source).is_dir() else 'hf-hub'}:{source}"
        with loading(source, "an open_clip model"):
            network, prepare = open_clip.create_model_from_pretrained(name, device=device)
            return cls(network.eval(), prepare, open_clip.get_tokenizer(name), device)

    @torch.no_grad()
    def __call__(self, crops: Sequence[np.ndarray], names: Sequence[str]) -> np.ndarray:
        texts = self.tokenise([f"a photo of a {name}." for name in names]).to(self.device)
        pixels = torch.stack([self.prepare(Image.fromarray(crop)) for crop in crops])
        seen = [self.network.encode_image(batch.to(self.device), normalize=True) for batch in pixels.split(BATCH)]
        likeness = torch.cat(seen) @ self.network.encode_text(texts, normalize=True).T
        return (self.network.logit_scale.exp() * likeness).softmax(1).cpu().numpy()
