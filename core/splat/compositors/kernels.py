"""Autograd for the compositors, which bring their own forward and backward passes.

Kernels run both front to back. For one pixel with gradient g, and a splat with colour c (coverage is a fourth channel
of ones) reached by a share T of the light, dL/dalpha = T (c . g) - behind / (1 - alpha), where `behind` is the final
pixel dotted with g, less what this splat and the nearer ones gave.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..tiles import TILE, Tiles

Forward = Callable[[Tensor, Tiles, Tensor], None]  # ellipses, tiles; fills pixels [4, S, S]
Backward = Callable[[Tensor, Tiles, Tensor, Tensor], Tensor]  # ellipses, tiles, pixels, their gradient -> [N, 9]


class _Blend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, ellipses: Tensor, tiles: Tiles, forward: Forward, backward: Backward) -> Tensor:
        pixels = ellipses.new_empty(4, tiles.across * TILE, tiles.across * TILE)
        forward(ellipses.detach(), tiles, pixels)
        ctx.save_for_backward(ellipses, pixels)
        ctx.tiles, ctx.kernel = tiles, backward
        return pixels

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None]:
        ellipses, pixels = (tensor.detach() for tensor in ctx.saved_tensors)
        return ctx.kernel(ellipses, ctx.tiles, pixels, gradients[0].contiguous()), None, None, None


def blend(ellipses: Tensor, tiles: Tiles, forward: Forward, backward: Backward) -> Tensor:
    return _Blend.apply(ellipses.contiguous(), tiles, forward, backward).permute(1, 2, 0)
