"""Fit splats to pictures (RoamScene3D III-D)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, max_pool2d

from ..base.progress import Progress, track
from ..base.settings import FitSettings
from ..metrics.image import ssim
from ..sphere.cameras import Camera
from .optimiser import MEANS, SplatOptimiser, activate
from .projection import project, visible
from .render import draw
from .splats import Splats

SSIM_WEIGHT = 0.2
UNLIKE, REGION = 0.15, 24  # a difference in colour, and the pixels a side over which it marks a passer-by
MIN_SPLIT = 3.0  # pixels of standard deviation


@dataclass(frozen=True)
class Target:
    camera: Camera
    image: np.ndarray  # [S, S, 3] bytes
    known: np.ndarray | None = None  # [S, S]; other pixels are left out of the loss
    wary: bool = False  # of things that only this picture shows: wide regions unlike the splats are left out too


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
    camera = target.camera
    index = visible(optimiser.table[:, MEANS], camera)
    rows = optimiser.table.index_select(0, index)
    columns = rows.T.contiguous().requires_grad_()
    ellipses = project(activate(columns), camera)
    colour, cover = draw(_among(fixed, ellipses, rows[:, MEANS], camera), camera.size).split([3, 1], -1)
    # A new background colour at every step leaves opacity as the only way to match.
    loss = _loss(colour + (1 - cover) * rows.new_tensor(background), target)
    gradient, on_screen = torch.autograd.grad(loss * camera.size**2, [columns, ellipses])
    # The seeds are already as fine as the picture where it has detail; halving those only disturbs them.
    wide = torch.minimum(ellipses[:, 2], ellipses[:, 4]).detach() < 1 / MIN_SPLIT**2
    pull = on_screen[:, :2].norm(dim=1) * wide / (2 * camera.size)
    optimiser.step(index, rows, gradient.T.contiguous(), pull, elapsed)


def _among(fixed: Tensor, ellipses: Tensor, means: Tensor, camera: Camera) -> Tensor:
    """The ellipses of splats at `means` with those of a table of others, nearest first."""
    if not len(fixed):
        return ellipses
    rows = fixed.index_select(0, visible(fixed[:, MEANS], camera))
    order = visible(torch.cat([means, rows[:, MEANS]]), camera)
    return torch.cat([ellipses, project(rows.T.contiguous(), camera)]).index_select(0, order)


def _loss(image: Tensor, target: Target) -> Tensor:
    truth = torch.from_numpy(target.image).to(image.device) / 255
    if target.known is not None:
        truth = torch.where(torch.from_numpy(target.known).to(image.device)[..., None], truth, image.detach())
    if target.wary:
        unlike = ((image.detach() - truth).abs().amax(-1) > UNLIKE).float()[None]
        wide = max_pool2d(avg_pool2d(unlike, REGION, ceil_mode=True), 3, 1, 1) > 0.7
        truth = torch.where(
            interpolate(wide.float()[None], truth.shape[:2])[0, 0, ..., None] > 0, image.detach(), truth
        )
    # Windows two pixels apart give the same gradient as all of them, near enough, at a quarter of the cost.
    return (1 - SSIM_WEIGHT) * (image - truth).abs().mean() + SSIM_WEIGHT * (1 - ssim(image, truth, stride=2))
