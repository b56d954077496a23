"""Fewer splats that look the same: merge them, then fit the result to pictures of the original."""

import math
from dataclasses import replace

import numpy as np
import torch

from ..base.progress import Progress, track
from ..base.settings import FitSettings
from ..sphere.cameras import Camera
from ..splat.optimiser import MEANS, SplatOptimiser, activate
from ..splat.projection import project, visible
from ..splat.render import Renderer, draw
from ..splat.splats import Splats
from .merge import merge
from .viewpoints import Viewpoints

SURVEYS = 48  # views that weigh the splats
UNSEEN = 0.05  # what a splat counts for where no view shows it, against being in plain view
RATES = FitSettings(position_rate=3e-4, scale_rate=0.04)
SMOOTH = 0.05  # errors in colour below this count by their square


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
        index = visible(original.means, camera)
        ellipses = project(original.table[index].T.contiguous(), camera).requires_grad_()
        (gradient,) = torch.autograd.grad(draw(ellipses, camera.size)[..., 0].sum(), ellipses)
        _, _, a, b, c, opacity, *_ = ellipses.detach().T
        bare = 2 * math.pi * opacity / (a * c - b * b).clamp(min=camera.size**-4).sqrt()
        weights.index_add_(0, index, gradient[:, 6] + UNSEEN * bare)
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
        index = visible(optimiser.table[:, MEANS], camera)
        rows = optimiser.table.index_select(0, index)
        columns = rows.T.contiguous().requires_grad_()
        image = draw(project(activate(columns), camera), camera.size)
        loss = torch.nn.functional.smooth_l1_loss(image, original.view(cameras[n]), reduction="sum", beta=SMOOTH)
        (gradient,) = torch.autograd.grad(loss, columns)
        optimiser.step(index, rows, gradient.T.contiguous(), rows.new_zeros(len(rows)), step / len(cameras))
    fitted = optimiser.splats()
    return replace(fitted, means=fitted.means + shift, harmonics=splats.harmonics)
