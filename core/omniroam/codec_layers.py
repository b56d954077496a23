"""The autoencoder's layers, built from the weights' names. Each keeps the few past frames that it needs.

Values are [B, frames, H, W, channels], the order that convolutions and norms are quickest in.
"""

from dataclasses import dataclass
from itertools import count, takewhile

import torch
from torch import Tensor
from torch.nn.functional import conv3d, conv_transpose2d, linear, pad, rms_norm, silu

from .attention import attend


class Layer:
    memory = 0  # frames to add to a still input before the output is still too
    channels = 0  # of the output, where that is wider than the input

    def __call__(self, x: Tensor) -> Tensor:
        raise NotImplementedError


class Conv(Layer):
    """Causal in time, after an optional norm and SiLU."""

    past_on_host = False  # slower, and frees most of the device's memory that decoding takes

    def __init__(self, weight: Tensor, bias: Tensor, gamma: Tensor | None = None, wrap: bool = False) -> None:
        self.weight, self.bias, self.gamma = weight, bias, gamma
        self.channels, self.memory = len(weight), weight.shape[2] - 1
        self.wrap = wrap and weight.shape[4] > 1
        self.past: list[Tensor] = []

    def __call__(self, x: Tensor) -> Tensor:
        if self.gamma is not None:
            x = silu(_norm(x, self.gamma), inplace=True)
        if self.weight.shape[2:] == (1, 1, 1):
            return linear(x, self.weight.flatten(1), self.bias)
        if self.wrap:
            x = _wrapped(x)
        if self.memory:
            frames = [*(self.past or [torch.zeros_like(x[:, :1])] * self.memory), *x.split(1, 1)]
            self.past = [frame.cpu() if self.past_on_host else frame for frame in frames[-self.memory :]]
            x = torch.cat([frame.to(x.device) for frame in frames], 1)
        margin = self.weight.shape[3] // 2
        return _convolve(x, self.weight, self.bias, padding=(0, margin, 0 if self.wrap else margin))


class Residual(Layer):
    def __init__(self, first: Conv, second: Conv, shortcut: Conv | None) -> None:
        self.first, self.second, self.shortcut = first, second, shortcut
        self.channels, self.memory = second.channels, first.memory + second.memory

    def __call__(self, x: Tensor) -> Tensor:
        return self.second(self.first(x)).add_(self.shortcut(x) if self.shortcut else x)


@dataclass
class FrameAttention(Layer):
    gamma: Tensor
    to_qkv: Conv
    project: Conv

    def __call__(self, x: Tensor) -> Tensor:
        q, k, v = self.to_qkv(_norm(x, self.gamma)).flatten(2, 3).chunk(3, -1)  # frames take the place of heads
        return x + self.project(attend(q, k, v).reshape(x.shape))


@dataclass
class HalveSpace(Layer):
    conv: Conv

    def __call__(self, x: Tensor) -> Tensor:
        return _convolve(pad(x, (0, 0, 0, 1, 0, 1)), self.conv.weight, self.conv.bias, stride=(1, 2, 2))


@dataclass
class HalveTime(Layer):
    """The first frame passes as it is. Each later pair, with the frame before it, becomes one."""

    conv: Conv
    waiting: Tensor | None = None
    memory = 3

    def __call__(self, x: Tensor) -> Tensor:
        out, x = (x[:, :1], x) if self.waiting is None else (x[:, :0], torch.cat([self.waiting, x], 1))
        pairs = (x.shape[1] - 1) // 2
        self.waiting = x[:, 2 * pairs :]
        if not pairs:
            return out
        return torch.cat([out, _convolve(x, self.conv.weight, self.conv.bias, stride=(2, 1, 1))], 1)


@dataclass
class DoubleTime(Layer):
    """The first frame, which comes alone, passes as it is. Each later one becomes two."""

    conv: Conv
    started: bool = False

    def __call__(self, x: Tensor) -> Tensor:
        if not self.started:
            self.started = True
            return x
        return self.conv(x).unflatten(-1, (2, -1)).movedim(-2, 2).flatten(1, 2)


class DoubleSpace(Layer):
    """Repeating each pixel and convolving 3 x 3 is one transposed 4 x 4 convolution, at 4/9 of the work."""

    def __init__(self, conv: Conv) -> None:
        taps = torch.tensor([[0.0, 0, 1], [0, 1, 1], [1, 1, 0], [1, 0, 0]], device=conv.weight.device)
        weight = torch.einsum("ay,oiyx,bx->ioab", taps, conv.weight[:, :, 0].float(), taps)
        self.weight = weight.to(conv.weight.dtype).contiguous(memory_format=torch.channels_last)
        self.bias, self.wrap, self.channels = conv.bias, conv.wrap, 4 * conv.channels

    def __call__(self, x: Tensor) -> Tensor:
        pictures = (_wrapped(x) if self.wrap else x).flatten(0, 1).movedim(-1, 1)
        out = conv_transpose2d(pictures, self.weight, self.bias, stride=2, padding=(1, 3 if self.wrap else 1))
        return out.movedim(1, -1).unflatten(0, x.shape[:2])


@dataclass(frozen=True)
class Layers:
    weights: dict[str, Tensor]
    device: torch.device
    dtype: torch.dtype
    past_on_host: bool = False

    def encoder(self) -> list[Layer]:
        body = [*self._stack("encoder.downsamples", False), *self._stack("encoder.middle", False)]
        return [self._conv("encoder.conv1"), *body, self._conv("encoder.head.2", "encoder.head.0"), self._conv("conv1")]

    def decoder(self, wrap: bool) -> list[Layer]:
        start = [self._conv("conv2"), self._conv("decoder.conv1", wrap=wrap)]
        body = [*self._stack("decoder.middle", wrap), *self._stack("decoder.upsamples", wrap)]
        return [*start, *body, self._conv("decoder.head.2", "decoder.head.0", wrap)]

    def _stack(self, prefix: str, wrap: bool) -> list[Layer]:
        names = takewhile(self._has, (f"{prefix}.{index}" for index in count()))
        return [layer for name in names for layer in self._module(name, wrap)]

    def _module(self, name: str, wrap: bool) -> list[Layer]:
        if self._has(f"{name}.residual"):
            first = self._conv(f"{name}.residual.2", f"{name}.residual.0", wrap)
            second = self._conv(f"{name}.residual.6", f"{name}.residual.3", wrap)
            return [Residual(first, second, self._conv(f"{name}.shortcut") if self._has(f"{name}.shortcut") else None)]
        if self._has(f"{name}.to_qkv"):
            return [
                FrameAttention(self._gamma(f"{name}.norm"), self._conv(f"{name}.to_qkv"), self._conv(f"{name}.proj"))
            ]
        space = self._conv(f"{name}.resample.1", wrap=wrap)
        time = [self._conv(f"{name}.time_conv")] if self._has(f"{name}.time_conv") else []
        if name.startswith("encoder"):
            return [HalveSpace(space), *map(HalveTime, time)]
        return [*map(DoubleTime, time), DoubleSpace(space)]

    def _has(self, prefix: str) -> bool:
        return any(name.startswith(f"{prefix}.") for name in self.weights)

    def _conv(self, name: str, norm: str | None = None, wrap: bool = False) -> Conv:
        weight, bias = (self.weights[f"{name}.{part}"].to(self.device, self.dtype) for part in ("weight", "bias"))
        weight = (weight if weight.ndim == 5 else weight[:, :, None]).contiguous(memory_format=torch.channels_last_3d)
        conv = Conv(weight, bias, self._gamma(norm) if norm else None, wrap)
        conv.past_on_host = self.past_on_host
        return conv

    def _gamma(self, name: str) -> Tensor:
        return self.weights[f"{name}.gamma"].to(self.device, self.dtype).flatten()


def _norm(x: Tensor, gamma: Tensor) -> Tensor:
    return rms_norm(x, gamma.shape, gamma, eps=1e-20)


def _wrapped(x: Tensor) -> Tensor:
    return torch.cat([x[:, :, :, -1:], x, x[:, :, :, :1]], 3)


def _convolve(
    x: Tensor, weight: Tensor, bias: Tensor, stride: tuple[int, ...] = (1, 1, 1), padding: tuple[int, ...] = (0, 0, 0)
) -> Tensor:
    return conv3d(x.movedim(-1, 1), weight, bias, stride, padding).movedim(1, -1)
