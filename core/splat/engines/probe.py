"""Choose an engine. The GPU's must first repeat what plain torch makes of a small step."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from ...base.jit import FAULT
from ...base.settings import FitSettings
from ...sphere.cameras import Camera, look
from ..compositors.plain import composite
from ..optimiser import SplatOptimiser
from ..splats import Splats
from ..trial import disagreement
from . import plain
from .engine import Engine


def trial(engine: Engine, device: torch.device, count: int = 40, size: int = 24) -> dict[str, Tensor]:
    """What each stage leaves after a step on seeded splats, some of which are out of view."""
    rng, camera = np.random.default_rng(0), Camera(np.array([0.1, 0.2, -0.1]), look(0.2, -0.1), size)
    lowest, highest = [-0.5, -2, -2, *[0.02] * 3, *[-1] * 4, *[0.05] * 4], [3, 2, 2, *[0.5] * 3, *[1] * 4, *[0.95] * 4]
    splats = Splats.from_table(torch.tensor(rng.uniform(lowest, highest, (count, 14))).float())
    optimiser = SplatOptimiser(splats, FitSettings(), device)
    placed = engine.place(optimiser.table, camera, raw=True)
    ellipses = placed.ellipses.detach().requires_grad_()
    image = composite(ellipses, engine.tile(placed.ellipses, placed.depths, size))[:size, :size, :3].permute(2, 0, 1)
    gradient = engine.loss_gradient(image.detach(), torch.tensor(rng.random(image.shape)).to(image))
    # Not that gradient, where one pixel on the kink of L1 would show in every stage after it.
    engine.update(optimiser, camera, placed, torch.autograd.grad(image.square().sum(), ellipses)[0], 0.5)
    found = {"image": image.detach(), "gradient": gradient, "table": optimiser.table, "mean": optimiser.moments[0]}
    return found | {"pull": optimiser.pull, "sightings": optimiser.sightings, "updates": optimiser.updates}


def _triton() -> Engine:
    from . import triton_gpu

    return triton_gpu


@cache
def triton_fault(device: torch.device) -> str | None:
    """Why the Triton engine cannot be used on this device; None if it can."""
    return disagreement(lambda: trial(_triton(), device), lambda: trial(plain, device))


def best_engine(device: torch.device) -> Engine:
    if device.type == "cpu" and not FAULT:
        from . import cpu

        return cpu
    return _triton() if device.type == "cuda" and triton_fault(device) is None else plain
