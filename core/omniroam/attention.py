"""Attention that never holds all its scores, and the rotary positions that go with it."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.backends import cuda
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

Attend = Callable[[Tensor, Tensor, Tensor], Tensor]  # queries, keys and values, each [B, heads, tokens, head dim]

FASTEST_FIRST = [SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]
MAX_SCORES = 2**26  # held at once where no fused kernel applies


def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    q, k = q.to(v.dtype), k.to(v.dtype)  # under autocast, their norms leave them wider
    if q.device.type == "cpu":  # always fused
        return scaled_dot_product_attention(q, k, v)
    if q.device.type == "cuda" and _can_fuse(q, k, v):
        with sdpa_kernel(FASTEST_FIRST, set_priority=True):
            return scaled_dot_product_attention(q, k, v)
    return attend_in_chunks(q, k, v)


def _can_fuse(q: Tensor, k: Tensor, v: Tensor) -> bool:
    call = cuda.SDPAParams(q, k, v, None, 0.0, False, False)
    checks = cuda.can_use_flash_attention, cuda.can_use_efficient_attention, cuda.can_use_cudnn_attention
    return any(check(call) for check in checks)


def attend_in_chunks(q: Tensor, k: Tensor, v: Tensor, max_scores: int = MAX_SCORES) -> Tensor:
    out, rows = torch.empty_like(q), max(1, max_scores // (len(k) * k.shape[2]))
    for head in range(q.shape[1]):
        keys, values = k[:, head, None].contiguous(), v[:, head, None].contiguous()
        for start in range(0, q.shape[2], rows):
            part = slice(start, start + rows)
            out[:, head, None, part] = scaled_dot_product_attention(q[:, head, None, part], keys, values)
    return out


def spatial_pairs(head_dim: int) -> int:
    """Those of a head that the row turns, and as many for the column. Time has the rest, and comes first."""
    return head_dim // 6


def rotations(frames: range, rows: int, columns: int, head_dim: int, device: torch.device) -> Tensor:
    """Cosine and sine [frames, tokens, 1, head_dim / 2, 2]."""
    spatial = spatial_pairs(head_dim)
    axes = (frames, head_dim // 2 - 2 * spatial), (range(rows), spatial), (range(columns), spatial)
    parts = []
    for axis, (places, pairs) in enumerate(axes):
        rates = 10_000.0 ** (-torch.arange(pairs, dtype=torch.float64) / pairs)
        angles = torch.outer(torch.tensor(places, dtype=torch.float64), rates)
        turns = torch.stack([angles.cos(), angles.sin()], -1).float().to(device)
        shape = [len(places) if other == axis else 1 for other in range(3)]
        parts.append(turns.view(*shape, pairs, 2).expand(len(frames), rows, columns, pairs, 2))
    return torch.cat(parts, 3).flatten(1, 2).unsqueeze(2)


def rotate(x: Tensor, turns: Tensor) -> Tensor:
    """Turn each pair of channels of x [B, frames, tokens, heads, head_dim]."""
    pairs = x.float().unflatten(-1, (-1, 2))
    if torch.compiler.is_compiling():  # the compiler has no complex numbers, which are the quick way without it
        (a, b), (cos, sin) = pairs.unbind(-1), turns.unbind(-1)
        turned = torch.stack([a * cos - b * sin, a * sin + b * cos], -1)
    else:
        turned = torch.view_as_real(torch.view_as_complex(pairs) * torch.view_as_complex(turns))
    return turned.flatten(-2).to(x.dtype)
