"""Plain torch: runs on any device, and is the reference that the other compositors are tested against."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ..tiles import MIN_ALPHA, TILE, Tiles
from .kernels import blend

# Splat-tile pairs blended at once, which bounds memory: few enough for a CPU's cache, and enough to fill a GPU.
CHUNK, GPU_CHUNK = 2**14, 2**18


def composite(ellipses: Tensor, tiles: Tiles) -> Tensor:
    return blend(ellipses, tiles, _forward, _backward)


def _forward(ellipses: Tensor, tiles: Tiles, pixels: Tensor) -> None:
    by_tile = ellipses.new_zeros(tiles.across**2, 4, TILE * TILE)
    for group, _, stack in _chunks(ellipses, tiles):
        by_tile[group] = _blend(stack, group, tiles.across)
    _tiled(pixels).copy_(by_tile.view(tiles.across, tiles.across, 4, TILE, TILE))


def _backward(ellipses: Tensor, tiles: Tiles, pixels: Tensor, gradient: Tensor) -> Tensor:
    per_splat, by_tile = torch.zeros_like(ellipses), _tiled(gradient).reshape(-1, 4, TILE * TILE)
    for group, owners, stack in _chunks(ellipses, tiles):
        with torch.enable_grad():
            (part,) = torch.autograd.grad(_blend(stack.requires_grad_(), group, tiles.across), stack, by_tile[group])
        per_splat.index_add_(0, owners, part.flatten(0, 1))
    return per_splat


def _tiled(planes: Tensor) -> Tensor:
    """[4, S, S] as [S / 8, S / 8, 4, 8, 8]."""
    return planes.unflatten(2, (-1, TILE)).unflatten(1, (-1, TILE)).permute(1, 3, 0, 2, 4)


def _chunks(ellipses: Tensor, tiles: Tiles) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """[T] tiles; the indices [T K] of their splats; and those [T, K, 9], padded with transparent ones."""
    counts, order = tiles.starts.diff().sort(descending=True)  # tiles of like depth go together, to need little padding
    depths, done, chunk = [*counts.tolist(), 0], 0, CHUNK if ellipses.device.type == "cpu" else GPU_CHUNK
    while depth := depths[min(done, len(order))]:
        part = slice(done, done := done + max(chunk // depth, 1))
        rank, last = torch.arange(depth, device=order.device), counts[part, None] - 1
        slots = (tiles.starts[order[part], None] + torch.minimum(rank, last)).clamp(min=0)
        owners = tiles.members[slots.flatten()].long()
        yield order[part], owners, ellipses.index_select(0, owners).view(-1, depth, 9) * (rank <= last)[..., None]


def _blend(stack: Tensor, tiles: Tensor, across: int) -> Tensor:
    """[T, K, 9] splats, front to back, to [T, 4, 64] colour and coverage."""
    pixel = torch.arange(TILE * TILE, device=stack.device)
    u, v, a, b, c, opacity = stack[..., :6, None].unbind(2)
    dx = (tiles[:, None, None] % across * TILE + pixel % TILE + 0.5) - u
    dy = (tiles[:, None, None] // across * TILE + pixel // TILE + 0.5) - v
    alpha = opacity * torch.exp(-(0.5 * (a * dx * dx + c * dy * dy) + b * dx * dy).clamp(0, 10))
    alpha = torch.where(alpha >= MIN_ALPHA, alpha, 0)
    absorbed = torch.log1p(-alpha)
    weights = alpha * torch.exp(absorbed.cumsum(1) - absorbed)
    return torch.cat([stack[..., 6:].mT @ weights, weights.sum(1, keepdim=True)], 1)
