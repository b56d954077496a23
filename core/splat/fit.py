"""Fit splats to pictures (RoamScene3D III-D)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..base.progress import Progress, track
from ..base.settings import FitSettings
from ..metrics.image import ssim
from ..sphere.cameras import Camera
from .optimiser import MEANS, SplatOptimiser, activate
from .projection import project, visible
from .render import draw
from .splats import Splats

SSIM_WEIGHT = 0.2
MIN_SPLIT = 3.0  # pixels of standard deviation


@dataclass(frozen=True)
class Target:
    camera: Camera
    image: np.ndarray  # [S, S, 3] bytes
    known: np.ndarray | None = None  # [S, S]; other pixels are left out of the loss


def fit(
    splats: Splats,
    targets: Iterator[Target],
    budget: int,
    settings: FitSettings,
    device: torch.device,
    progress: Progress,
) -> Splats:
    """One target a step. The result has at most `budget` splats, unless `splats` had more."""
    rng = np.random.default_rng(settings.seed)
    with torch.inference_mode(False), torch.enable_grad():  # ComfyUI runs nodes in inference mode
        optimiser = SplatOptimiser(splats, settings, device)
        for step in track(range(settings.steps), "Fitting", progress):
            elapsed = step / settings.steps
            if step and step % settings.densify_every == 0 and elapsed <= 0.5:
                optimiser.densify(budget)
            _step(optimiser, next(targets), rng.random(3), elapsed)
        return optimiser.splats()


def _step(optimiser: SplatOptimiser, target: Target, background: np.ndarray, elapsed: float) -> None:
    camera = target.camera
    index = visible(optimiser.table[:, MEANS], camera)
    rows = optimiser.table.index_select(0, index)
    columns = rows.T.contiguous().requires_grad_()
    ellipses = project(activate(columns), camera)
    colour, cover = draw(ellipses, camera.size).split([3, 1], -1)
    # A new background colour at every step leaves opacity as the only way to match.
    loss = _loss(colour + (1 - cover) * rows.new_tensor(background), target)
    gradient, on_screen = torch.autograd.grad(loss * camera.size**2, [columns, ellipses])
    # The seeds are already as fine as the picture where it has detail; halving those only disturbs them.
    wide = torch.minimum(ellipses[:, 2], ellipses[:, 4]).detach() < 1 / MIN_SPLIT**2
    pull = on_screen[:, :2].norm(dim=1) * wide / (2 * camera.size)
    optimiser.step(index, rows, gradient.T.contiguous(), pull, elapsed)


def _loss(image: Tensor, target: Target) -> Tensor:
    truth = torch.from_numpy(target.image).to(image.device) / 255
    if target.known is not None:
        truth = torch.where(torch.from_numpy(target.known).to(image.device)[..., None], truth, image.detach())
    # Windows two pixels apart give the same gradient as all of them, near enough, at a quarter of the cost.
    return (1 - SSIM_WEIGHT) * (image - truth).abs().mean() + SSIM_WEIGHT * (1 - ssim(image, truth, stride=2))
