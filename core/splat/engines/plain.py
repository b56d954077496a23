"""Plain torch and autograd: runs on any device, and is the reference that the other engines are tested against."""

from dataclasses import replace

import torch
from torch import Tensor

from ...metrics.image import ssim
from ...sphere.cameras import Camera
from ..optimiser import MEANS, MIN_SPLIT, SplatOptimiser, activate
from ..projection import project, visible
from ..tiles import Tiles, bin_splats
from .engine import SSIM_WEIGHT, STRIDE, Placed


def place(table: Tensor, camera: Camera, raw: bool = False) -> Placed:
    index = visible(table[:, MEANS], camera)
    columns = table.index_select(0, index).T.contiguous()
    depths = table.new_tensor(camera.axes[2]) @ (columns[MEANS] - table.new_tensor(camera.position)[:, None])
    return Placed(index, project(activate(columns) if raw else columns, camera), depths)


def tile(ellipses: Tensor, depths: Tensor, size: int, height: int | None = None) -> Tiles:
    order = depths.view(torch.int32).argsort(stable=True).int()
    tiles = bin_splats(ellipses.index_select(0, order), size, height)
    return replace(tiles, members=order.index_select(0, tiles.members))


def loss_gradient(image: Tensor, truth: Tensor) -> Tensor:
    image, truth = image.detach().permute(1, 2, 0).contiguous().requires_grad_(), truth.permute(1, 2, 0).contiguous()
    loss = (1 - SSIM_WEIGHT) * (image - truth).abs().mean() - SSIM_WEIGHT * ssim(image, truth, STRIDE)
    return torch.autograd.grad(loss * (image.numel() / 3), image)[0].permute(2, 0, 1)


def update(optimiser: SplatOptimiser, camera: Camera, placed: Placed, slopes: Tensor, elapsed: float) -> None:
    assert isinstance(placed.index, Tensor)
    rows = optimiser.table.index_select(0, placed.index)
    columns = rows.T.contiguous().requires_grad_()
    (gradient,) = torch.autograd.grad(project(activate(columns), camera), columns, slopes)
    wide = torch.minimum(placed.ellipses[:, 2], placed.ellipses[:, 4]) < 1 / MIN_SPLIT**2
    pull = slopes[:, :2].norm(dim=1) * wide / (2 * camera.size)
    optimiser.step(placed.index, rows, gradient.T.contiguous(), pull, elapsed)
