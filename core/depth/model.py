"""Depth models, which see flat views."""

from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from ..base.errors import InputError, require_finite
from ..base.memory import Portion, memory_advice
from ..base.models import LOCAL_CODE_ONLY, loading

BATCH = 4


class DepthModel(Protocol):
    """It may also have `normals(views, fov)`, which gives [N, S, S, 3] in each view's right, down, forward."""

    kind: str  # "depth": along the view's axis, of unknown scale; "disparity": its inverse, of unknown scale and shift

    def __call__(self, views: Tensor, fov: float) -> Tensor:
        """[N, S, S, 3] in 0..1, `fov` degrees wide, to [N, S, S]."""


class HubDepth:
    """A Depth Anything or DPT model, through transformers."""

    @memory_advice("The depth model")
    def __init__(self, network: Any, processor: Any, device: torch.device) -> None:
        self.network, self.processor, self.device = network.to(device).eval(), processor, device
        self.kind = "depth" if getattr(network.config, "depth_estimation_type", "") == "metric" else "disparity"
        self.batch = Portion(BATCH)

    @classmethod
    def load(cls, source: str, device: torch.device) -> "HubDepth":
        from transformers import AutoImageProcessor, AutoModelForDepthEstimation

        with loading(source, "a depth model"):
            network = AutoModelForDepthEstimation.from_pretrained(source, **LOCAL_CODE_ONLY)
            processor = AutoImageProcessor.from_pretrained(source, **LOCAL_CODE_ONLY)
        if (family := network.config.model_type) not in ("depth_anything", "dpt"):  # others mean other things by depth
            raise InputError(source, f"is a {family} model", "Use Depth Anything or DPT, or wrap it for estimate_depth")
        return cls(network, processor, device)

    @torch.no_grad()
    @memory_advice("The depth model")
    def __call__(self, views: Tensor, fov: float) -> Tensor:
        def predict(part: slice) -> Tensor:
            pictures = list(views[part].clamp(0, 1).mul(255).round().byte().numpy())
            pixels = self.processor(images=pictures, return_tensors="pt").pixel_values
            found = self.network(pixels.to(self.device, self.network.dtype)).predicted_depth.float()
            require_finite(found, "The depth model")  # one such view would otherwise pass for sky
            return interpolate(found[:, None], views.shape[1:3], mode="bilinear")[:, 0].cpu()

        return torch.cat(self.batch.batches(len(views), predict))
