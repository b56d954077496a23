"""Fit splats to pictures (RoamScene3D III-D)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, max_pool2d

from ..base.memory import memory_advice
from ..base.progress import Progress, track
from ..base.settings import FitSettings
from ..sphere.cameras import Camera
from .engines.probe import best_engine
from .optimiser import SplatOptimiser
from .render import draw
from .splats import Splats

UNLIKE, REGION = 0.15, 24  # a difference in colour, and the pixels a side over which it marks a passer-by


@dataclass(frozen=True)
class Target:
    camera: Camera
    image: np.ndarray  # [S, S, 3] bytes
    known: np.ndarray | None = None  # [S, S]; other pixels are left out of the loss
    wary: bool = False  # of things that only this picture shows: wide regions unlike the splats are left out too


@memory_advice("Fitting", "Lower max splats, close other programs that use the GPU, or run on the CPU")
def fit(
    splats: Splats,
    targets: Iterator[Target],
    budget: int,
    settings: FitSettings,
    device: torch.device,
    progress: Progress,
    beside: Splats | None = None,
) -> Splats:
    """One target a step. The result has at most `budget` splats, unless `splats` had more.

    Those `beside` them are drawn too, and are neither changed nor returned.
    """
    rng = np.random.default_rng(settings.seed)
    with torch.inference_mode(False), torch.enable_grad():  # ComfyUI runs nodes in inference mode
        optimiser = SplatOptimiser(splats, settings, device)
        fixed = optimiser.table[:0] if beside is None else beside.table().to(device)
        for step in track(range(settings.steps), "Fitting", progress):
            elapsed = step / settings.steps
            if step and step % settings.densify_every == 0 and elapsed <= 0.5:
                optimiser.densify(budget)
            _step(optimiser, fixed, next(targets), rng.random(3), elapsed)
        return optimiser.splats()


def _step(optimiser: SplatOptimiser, fixed: Tensor, target: Target, background: np.ndarray, elapsed: float) -> None:
    camera, device = target.camera, fixed.device
    engine = best_engine(device)
    placed = engine.place(optimiser.table, camera, raw=True)
    ellipses = own = placed.ellipses.detach().requires_grad_()
    depths = placed.depths
    if len(fixed):
        others = engine.place(fixed, camera)
        ellipses, depths = torch.cat([own, others.ellipses]), torch.cat([depths, others.depths])
    planes = draw(ellipses, camera.size, camera.height, depths).permute(2, 0, 1)
    # A new background colour at every step leaves opacity as the only way to match.
    behind = _sent(background.astype(np.float32), device)
    image = torch.addcmul(planes.detach()[:3], behind[:, None, None], 1 - planes.detach()[3])
    gradient = engine.loss_gradient(image, _truth(image, target))
    of_cover = (-behind @ gradient.flatten(1)).view_as(image[:1])
    (slopes,) = torch.autograd.grad(planes, own, torch.cat([gradient, of_cover]))
    engine.update(optimiser, camera, placed, slopes, elapsed)


def _sent(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(array).to(device, non_blocking=device.type == "cuda")  # else the host waits for the GPU


def _truth(image: Tensor, target: Target) -> Tensor:
    """[3, H, W]: the target, but the image itself where it is to be left out of the loss."""
    truth = torch.empty_like(image).copy_(_sent(target.image, image.device).permute(2, 0, 1)).div_(255)
    if target.known is not None and not target.known.all():
        truth = torch.where(_sent(target.known, image.device), truth, image)
    if target.wary:
        unlike = ((image - truth).abs().amax(0, keepdim=True) > UNLIKE).float()
        wide = max_pool2d(avg_pool2d(unlike, REGION, ceil_mode=True), 3, 1, 1) > 0.7
        truth = torch.where(interpolate(wide.float()[None], truth.shape[1:])[0] > 0, image, truth)
    return truth
