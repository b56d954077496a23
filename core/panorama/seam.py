"""Wrapping for models that know nothing of it: they work on a wider picture, whose extra columns repeat the first."""

import torch
from torch import Tensor


def extend(x: Tensor, margin: int) -> Tensor:
    """[..., W] to [..., W + margin]."""
    return torch.cat([x, x[..., :margin]], -1)


def fold(x: Tensor, margin: int) -> Tensor:
    """[..., W + margin] to [..., W]. The first columns fade in from their repeat, which continues the last."""
    own = ((torch.arange(margin, device=x.device) + 0.5) / margin).to(x.dtype)
    return torch.cat([torch.lerp(x[..., -margin:], x[..., :margin], own), x[..., margin:-margin]], -1)


def margin_for(columns: int, step: int) -> int:
    """About a sixteenth of the way round, in whole steps."""
    return step * max(1, round(columns / 16 / step))
