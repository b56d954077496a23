"""Frames on their way into and out of the networks: [frames, 3, H, W] in -1..1, resized as in OmniRoam."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate, pad

from ..base.errors import require_finite

GREY = 127 / 127.5 - 1


def from_bytes(frame: np.ndarray) -> Tensor:
    """One [H, W, 3] picture, as a clip of one frame."""
    return torch.tensor(frame).movedim(-1, 0)[None].float().div_(127.5).sub_(1)


def to_bytes(pixels: Tensor) -> np.ndarray:
    """[frames, H, W, 3], rounded down as Wan does."""
    require_finite(pixels, "The VAE")
    return ((pixels + 1) * 127.5).to(torch.uint8).movedim(1, -1).contiguous().cpu().numpy()


def resize(pixels: Tensor, height: int, width: int) -> Tensor:
    if pixels.shape[2:] == (height, width):
        return pixels
    return interpolate(pixels, (height, width), mode="bilinear", antialias=True)


def fit(pixels: Tensor, height: int, width: int) -> Tensor:
    """Scale the long side to `width`, then crop or pad with grey about the centre."""
    scale = width / max(pixels.shape[2:])
    pixels = resize(pixels, *(round(side * scale) for side in pixels.shape[2:]))
    margins = []
    for spare in width - pixels.shape[3], height - pixels.shape[2]:  # negative margins crop
        margins += [int(spare / 2), spare - int(spare / 2)]
    return pad(pixels, margins, value=GREY)


def degrade(pixels: Tensor, height: int, width: int) -> Tensor:
    """Down to the preview's size and up again, as refine's sources were in training."""
    return interpolate(interpolate(pixels, (height, width), mode="area"), pixels.shape[2:], mode="bicubic")


def soften(pixels: Tensor, height: int, width: int) -> Tensor:
    """Down and up again, as the clip is before refine's global context is taken from it."""
    return resize(resize(pixels, height, width), *pixels.shape[2:])


def retime(frames: Iterable[Tensor], count: int, wanted: int) -> Iterator[Tensor]:
    """`count` frames, at least two, blended linearly into `wanted`; both ends stay."""
    made = 0
    for index, (before, after) in enumerate(pairwise(frames)):
        while made < wanted and made * (count - 1) <= (index + 1) * (wanted - 1):
            yield torch.lerp(before, after, made * (count - 1) / (wanted - 1) - index)
            made += 1
