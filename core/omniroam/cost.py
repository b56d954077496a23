"""Counted work and memory, and from them a time estimate."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch.nn.functional import conv3d, linear

from ..base.settings import RealtimeSettings, SamplerSettings
from .codec import Codec
from .model import Model
from .realtime import history_tokens
from .solver import guided_steps
from .spec import Spec

# Floating-point operations for each pixel of each frame, over the square of the codec's base width.
ENCODE, ENCODE_STILL, DECODE = 545, 134, 877
TILED = 3.4  # times the work, for the overlap
BESIDES = 1.1  # times the time, for norms, sums and copies


@dataclass(frozen=True)
class Work:
    """Floating-point operations."""

    attention: float = 0
    linear: float = 0
    convolution: float = 0

    def __add__(self, other: "Work") -> "Work":
        return Work(self.attention + other.attention, self.linear + other.linear, self.convolution + other.convolution)

    def __mul__(self, times: float) -> "Work":
        return Work(self.attention * times, self.linear * times, self.convolution * times)

    @property
    def total(self) -> float:
        return self.attention + self.linear + self.convolution


def _mix(spec: Spec, queries: int, new_keys: int, keys: int) -> Work:
    per_query = 2 if spec.stage == "realtime" else 3  # q, o and the projector
    return Work(4 * queries * keys * spec.dim, 2 * (per_query * queries + 2 * new_keys) * spec.dim**2)


def _think(spec: Spec, tokens: int) -> Work:
    return Work(4 * tokens * spec.text_rows * spec.dim, 4 * tokens * spec.dim * (spec.dim + spec.ffn_dim))


def sampling_work(spec: Spec, width: int, settings: SamplerSettings, stand_ins: Sequence[int] | None = None) -> Work:
    target = spec.latent_frames * spec.tokens(width)
    carried = target + (len(set(stand_ins)) * spec.tokens(width) if stand_ins else target)
    queries = [carried] * (spec.num_layers - 1) + [target]
    forward = sum((_mix(spec, count, 2 * target, 2 * target) + _think(spec, count) for count in queries), Work())
    shared, guided = _mix(spec, queries[0], 2 * target, 2 * target), len(guided_steps(settings))
    return forward * (settings.steps + guided) + shared * -guided


def realtime_work(spec: Spec, width: int, settings: RealtimeSettings) -> Work:
    block, kept = spec.block * spec.tokens(width), history_tokens(spec, spec.tokens(width), settings)
    work = Work()
    for done in range(spec.latent_frames // spec.block):
        for blocks_before, passes in (done, 1), (done + 1, settings.steps):
            work += (_mix(spec, block, block, block + min(kept, blocks_before * block)) + _think(spec, block)) * passes
    return work * spec.num_layers


def codec_work(codec: Codec, spec: Spec, width: int, per_pixel: float) -> Work:
    return Work(convolution=per_pixel * codec.base_dim**2 * spec.frames * width**2 / 2)


def network_memory(spec: Spec, width: int, dtype: torch.dtype) -> int:
    """Bytes beside the weights, for preview and refine: about seven copies of the tokens."""
    return 7 * 2 * spec.latent_frames * spec.tokens(width) * spec.dim * dtype.itemsize + 2**30


def codec_memory(codec: Codec, width: int) -> int:
    """Bytes to decode: about 36 frames the size of its last layers'."""
    return 36 * width**2 // 2 * codec.base_dim * codec.dtype.itemsize + 2**30


def history_memory(model: Model, width: int, settings: RealtimeSettings) -> int:
    spec = model.spec
    return 2 * spec.num_layers * history_tokens(spec, spec.tokens(width), settings) * spec.dim * model.dtype.itemsize


def seconds(work: Work, model: Model, codec: Codec) -> float:
    """From the rates that this machine reaches in a short trial of each kind of work."""
    spec, device = model.spec, model.device

    def ones(*shape: int, dtype: torch.dtype = model.dtype) -> torch.Tensor:
        return torch.ones(shape, device=device, dtype=dtype)

    def attention(size: int) -> float:
        tokens = ones(1, spec.num_heads, 32 * size, spec.dim // spec.num_heads)
        model.attend(tokens, tokens, tokens)
        return 4 * (32 * size) ** 2 * spec.dim

    def product(size: int) -> float:
        linear(ones(size**2 // 8, spec.dim), weight)
        return size**2 / 4 * weight.numel()

    def convolution(size: int) -> float:
        conv3d(ones(1, 3, size, size, kernel.shape[1], dtype=codec.dtype).movedim(-1, 1), kernel, padding=(0, 1, 1))
        return 2 * size**2 * kernel.numel()

    weight = ones(spec.ffn_dim, spec.dim)
    kernel = ones(codec.base_dim, 3, 3, 3, codec.base_dim, dtype=codec.dtype).movedim(-1, 1)
    trials = (work.attention, attention), (work.linear, product), (work.convolution, convolution)
    return BESIDES * sum(operations / _rate(trial, device) for operations, trial in trials)


def _rate(trial: Callable[[int], float], device: torch.device) -> float:
    """Operations a second. The trial grows until it lasts long enough to time."""
    for size in 32, 64, 128, 256, 512:
        for _ in range(2):  # the first call chooses a kernel
            start, operations = time.perf_counter(), trial(size)
            torch.zeros(1, device=device).item()  # waits for the device
            elapsed = time.perf_counter() - start
        if elapsed > 0.02:
            break
    return operations / elapsed


def in_words(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
