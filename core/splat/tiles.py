"""Which splats touch which 8 x 8 tile of the screen."""

from dataclasses import dataclass

import torch
from torch import Tensor

TILE = 8
MIN_ALPHA = 1 / 255  # fainter than this, a splat leaves a pixel alone
MIN_CLEAR = 1e-4  # with less light left than this in every pixel, a tile is finished


@dataclass(frozen=True)
class Tiles:
    across: int  # tiles a side; they are numbered row by row
    starts: Tensor  # [T + 1] int32: tile t owns members[starts[t] : starts[t + 1]]
    members: Tensor  # [M] int32 splat indices, nearest first within a tile


def grid(size: int, height: int | None) -> tuple[int, int, int]:
    """The columns and lines of tiles that a picture touches, and the side of the square that they lie in."""
    columns, lines = -(-size // TILE), -(-(height or size) // TILE)
    return columns, lines, max(columns, lines)


@torch.no_grad()
def bin_splats(ellipses: Tensor, size: int, height: int | None = None) -> Tiles:
    """`ellipses` is [N, 9] from `project`, nearest first. The grid is square, and empty outside the picture."""
    columns, lines, across = grid(size, height)
    u, v, a, b, c, opacity = ellipses[:, :6].T.contiguous()
    reach = 2 * (opacity / MIN_ALPHA).clamp(min=1).log() / (a * c - b * b).clamp(min=1e-12)

    def span(centre: Tensor, radius: Tensor, count: int) -> tuple[Tensor, Tensor]:
        first = ((centre - radius + 0.5) / TILE).floor().clamp(0, count).int()
        return first, (((centre + radius - 0.5) / TILE).floor().clamp(-1, count - 1).int() + 1 - first).clamp(min=0)

    (left, wide), (top, high) = span(u, (reach * c).sqrt(), columns), span(v, (reach * a).sqrt(), lines)
    owners, rows = _runs(top, high * (wide > 0))  # one entry per splat and row of tiles
    strips, tiles = _runs(rows * across + left.index_select(0, owners), wide.index_select(0, owners))
    tiles, order = tiles.to(torch.int16 if across**2 < 2**15 else torch.int32).sort(stable=True)
    numbers = torch.arange(across**2 + 1, device=tiles.device, dtype=tiles.dtype)
    starts = torch.searchsorted(tiles, numbers, out_int32=True)
    return Tiles(across, starts, owners.index_select(0, strips).index_select(0, order))


def _runs(first: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """For each i, the numbers first[i], first[i] + 1, ... (counts[i] of them), each beside its i."""
    owners = torch.repeat_interleave(counts)
    shifts = first - counts.cumsum(0, dtype=torch.int32) + counts
    return owners, shifts.index_select(0, owners) + torch.arange(len(owners), device=first.device, dtype=torch.int32)
