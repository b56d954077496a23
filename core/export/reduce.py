"""Fewer splats that look the same: merge them, then fit the result to pictures of the original."""

import math
from dataclasses import replace

import numpy as np
import torch

from ..base.memory import memory_advice
from ..base.progress import Progress, track
from ..base.settings import FitSettings
from ..sphere.cameras import Camera
from ..splat.optimiser import SplatOptimiser
from ..splat.render import Renderer, draw
from ..splat.splats import Splats
from .merge import merge
from .viewpoints import Viewpoints

SURVEYS = 48  # views that weigh the splats
UNSEEN = 0.05  # what a splat counts for where no view shows it, against being in plain view
RATES = FitSettings(position_rate=3e-4, scale_rate=0.04)
SMOOTH = 0.05  # errors in colour below this count by their square


@memory_advice("Reducing the splats")
def reduce_splats(
    splats: Splats, budget: int, viewpoints: Viewpoints, steps: int, device: torch.device, progress: Progress
) -> Splats:
    size = min(max(math.isqrt(budget) // 64 * 64, 192), 768)
    with torch.inference_mode(False), torch.enable_grad():  # ComfyUI runs nodes in inference mode
        original = Renderer(splats, device)
        merged = merge(splats, _weigh(original, viewpoints.cameras(SURVEYS, size // 2), progress), budget, progress)
        if not steps:
            return merged
        return _refit(merged, original, viewpoints.cameras(steps, size), viewpoints.centre, device, progress)


def _weigh(original: Renderer, cameras: list[Camera], progress: Progress) -> np.ndarray:
    """[N] pixels that each splat makes, over all the views."""
    weights = original.table.new_zeros(len(original.table))
    for camera in track(cameras, "Weighing", progress):
        placed = original.engine.place(original.table, camera)
        ellipses = placed.ellipses.requires_grad_()
        (gradient,) = torch.autograd.grad(draw(ellipses, camera.size, depths=placed.depths)[..., 0].sum(), ellipses)
        _, _, a, b, c, opacity, *_ = ellipses.detach().T
        bare = 2 * math.pi * opacity / (a * c - b * b).clamp(min=camera.size**-4).sqrt()
        weights[placed.index] += torch.where(placed.depths > 0, gradient[:, 6] + UNSEEN * bare, 0)
    return weights.nan_to_num().cpu().numpy()


def _refit(
    splats: Splats,
    original: Renderer,
    cameras: list[Camera],
    centre: np.ndarray,
    device: torch.device,
    progress: Progress,
) -> Splats:
    """Unlike a scene's fit, this matches coverage too, since an object has nothing behind it."""
    shift = splats.means.new_tensor(centre)  # the optimiser's steps grow with the distance from the origin
    optimiser = SplatOptimiser(replace(splats, means=splats.means - shift), RATES, device)
    for step, n in enumerate(track(np.random.default_rng(0).permutation(len(cameras)), "Refitting", progress)):
        camera = replace(cameras[n], position=cameras[n].position - centre)
        placed = original.engine.place(optimiser.table, camera, raw=True)
        ellipses = placed.ellipses.detach().requires_grad_()
        image = draw(ellipses, camera.size, depths=placed.depths)
        loss = torch.nn.functional.smooth_l1_loss(image, original.view(cameras[n]), reduction="sum", beta=SMOOTH)
        (slopes,) = torch.autograd.grad(loss, ellipses)
        original.engine.update(optimiser, camera, placed, slopes, step / len(cameras))
    fitted = optimiser.splats()
    return replace(fitted, means=fitted.means + shift, harmonics=splats.harmonics)
