"""Choose a compositor by trying it: an import that succeeds says little about a GPU kernel."""

from collections.abc import Callable
from functools import cache
from importlib import import_module

import torch
from torch import Tensor

from ...base.memory import out_of_memory
from ..tiles import Tiles, bin_splats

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
    try:
        with torch.inference_mode(False), torch.enable_grad():
            pair = [[6, 7, 0.2, 0.05, 0.1, 0.8, 1, 0.5, 0], [9, 8, 0.1, 0, 0.3, 0.6, 0, 0.2, 1]]
            ellipses = torch.tensor(pair, device=device)
            ours, reference = (image_and_gradient(which, ellipses, 16) for which in (name, "torch"))
            torch.testing.assert_close(ours, reference, atol=1e-2, rtol=1e-2)
    except Exception as error:  # missing packages, compilers and drivers all fail in their own ways
        if out_of_memory(error):  # that passes, and the answer is kept for the life of the process
            raise
        return f"{type(error).__name__}: {error}".splitlines()[0]
    return None


def best(device: torch.device) -> str:
    return next(name for name in COMPOSITORS if fault(name, device) is None)
