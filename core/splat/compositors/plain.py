"""Plain torch: runs on any device, and is the reference that the other compositors are tested against."""

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ..tiles import MIN_ALPHA, TILE, Tiles

CHUNK = 2**14  # splat-tile pairs blended at once; bounds memory, since the backward pass recomputes each chunk


def composite(ellipses: Tensor, tiles: Tiles) -> Tensor:
    counts = tiles.starts.diff()
    order = counts.argsort(descending=True)  # tiles of like depth go together, so little padding is needed
    depths, parts, done = counts[order].tolist(), [], 0
    padded = torch.cat([ellipses.index_select(0, tiles.members), ellipses.new_zeros(1, 9)])
    groups, slots = [], []
    while done < len(order):
        depth = max(depths[done], 1)
        groups.append(order[done : done + max(CHUNK // depth, 1)])
        rank = torch.arange(depth, device=order.device)
        slots.append(torch.where(rank < counts[groups[-1], None], tiles.starts[groups[-1], None] + rank, -1).flatten())
        done += len(groups[-1])
    for group, stack in zip(groups, padded[torch.cat(slots)].split([len(slot) for slot in slots]), strict=True):
        parts.append(checkpoint(_blend, stack.view(len(group), -1, 9), group, tiles.across, use_reentrant=False))
    return tiles.image(torch.cat(parts)[order.argsort()])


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
