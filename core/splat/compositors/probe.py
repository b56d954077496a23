"""Choose a compositor by trying it."""

from collections.abc import Callable
from functools import cache
from importlib import import_module

import torch
from torch import Tensor

from ..tiles import Tiles, bin_splats
from ..trial import disagreement

Compositor = Callable[[Tensor, Tiles], Tensor]  # [N, 9] ellipses -> [S, S, 4] colour over black, and coverage

# Best first: the module, and the device type that it serves (ROCm calls itself cuda).
COMPOSITORS = {
    "gsplat": ("gsplat_gpu", "cuda"),
    "triton": ("triton_gpu", "cuda"),
    "numba": ("cpu", "cpu"),
    "torch": ("plain", None),
}


def load(name: str) -> Compositor:
    return import_module(f".{COMPOSITORS[name][0]}", __package__).composite


def image_and_gradient(name: str, ellipses: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """The picture, and the gradient of a fixed loss on it."""
    ellipses = ellipses.detach().requires_grad_()
    image = load(name)(ellipses, bin_splats(ellipses, size))
    return image.detach(), torch.autograd.grad((image - 0.4).square().sum(), ellipses)[0]


@cache
def fault(name: str, device: torch.device) -> str | None:
    """Why this compositor cannot be used on this device; None if it can."""
    serves = COMPOSITORS[name][1]
    if serves is None:
        return None
    if serves != device.type:
        return f"runs on {serves} only"
    pair = [[6, 7, 0.2, 0.05, 0.1, 0.8, 1, 0.5, 0], [9, 8, 0.1, 0, 0.3, 0.6, 0, 0.2, 1]]

    def trial(which: str) -> tuple[Tensor, Tensor]:
        return image_and_gradient(which, torch.tensor(pair, device=device), 16)

    return disagreement(lambda: trial(name), lambda: trial("torch"))


def best(device: torch.device) -> str:
    return next(name for name in COMPOSITORS if fault(name, device) is None)
