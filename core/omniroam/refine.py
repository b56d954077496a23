"""Refine's view of a preview: its segments, what each may see, and how they join."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d

from ..base.errors import InputError, require_range
from ..base.settings import MAX_SEED, MAX_SEGMENTS

POOL_EMPTY = 9  # the most source frames that one stands in for
CONTEXT_TILE, CONTEXT_STRIDE = (34, 34), (18, 16)  # in latents: the global context is taken from a tiled encoding


def segment_count(speed: float, final_speed: float) -> int:
    """The paper's n = ceil(s / s'). A loop's chords are a little shorter than its arcs, hence the slack."""
    count = max(1, math.ceil(speed / final_speed - 0.01))
    require_range(f"segments for speed {speed:g} over final speed {final_speed:g}", count, 1, MAX_SEGMENTS)
    return count


def windows(count: int, frames: int, even: bool = False) -> list[range]:
    """The preview frames of each segment; neighbours share one. Unless `even`, the last rushes through what is left."""
    require_range("segments", count, 1, max(1, frames // 2))
    size = (frames - 1) / count if even else frames // count
    starts = [round(index * size) for index in range(count)]
    return [range(start, last + 1) for start, last in pairwise([*starts, frames - 1])]


def frame_mask(window: range, frames: int) -> Tensor:
    return torch.tensor([float(frame in window) for frame in range(frames)])


def latent_mask(window: range, frames: int) -> Tensor:
    mask = frame_mask(window, frames)[None]
    for _ in range(2):
        mask = avg_pool1d(mask, 3, stride=2, padding=1, count_include_pad=False)
    return mask[0]


def visible(latents: Tensor, window: range, frames: int) -> Tensor:
    return latents * latent_mask(window, frames)[:, None, None]


def pool(alike: Sequence[bool], most: int) -> list[int]:
    """Stand-ins: runs of frames that are alike are cut into groups, and each group's middle frame stands for it."""
    stand_ins: list[int] = []
    for poolable, frames in groupby(range(len(alike)), alike.__getitem__):
        run = list(frames)
        for group in np.array_split(run, -(-len(run) // most) if poolable else len(run)):
            stand_ins += [int(group[len(group) // 2])] * len(group)
    return stand_ins


def pool_empty(window: range, frames: int) -> list[int]:
    return pool((latent_mask(window, frames) == 0).tolist(), POOL_EMPTY)


def global_context(latents: Tensor) -> Tensor:
    """[B, frames, channels]"""
    return latents.mean((3, 4)).transpose(1, 2)


def cross_fade(pieces: Iterable[Iterable[np.ndarray]]) -> Iterator[np.ndarray]:
    """Join clips of frames; the last of one and the first of the next show the same place, and become their mean."""
    held = None
    for piece in pieces:
        for index, frame in enumerate(piece):
            if held is not None and index == 0:
                frame = ((held.astype(np.uint16) + frame + 1) // 2).astype(np.uint8)
            elif held is not None:
                yield held
            held = frame
    if held is not None:
        yield held


def parse_seeds(text: str) -> dict[int, int]:
    """`3=17, 5=2`: segments, counted from 1, and the seeds to redo them with."""
    seeds = {}
    for entry in re.sub(r"\s*=\s*", "=", text).replace(",", " ").split():
        if not (match := re.fullmatch(r"(\d{1,6})=(\d{1,20})", entry)):
            raise InputError("segment seeds", f"{entry!r:.40} is not SEGMENT=SEED", "Write them as 3=17, 5=2")
        require_range("seed", int(match[2]), 0, MAX_SEED)
        seeds[int(match[1])] = int(match[2])
    return seeds
