"""The auto-encoder behind FAED. Its encoder has the layers and key names of PanFusion's (Zhang et al. 2024)."""

import math
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.functional import pad, relu

from ..base.errors import InputError
from ..base.files import reading
from ..base.weights import read_weights

ROWS = 16  # of the code, so that each level of the encoder doubles the height of its pictures
KERNELS = 9, 7, 5, 3, 3  # of each level; a shallower encoder has the last ones
HEIGHTS = [ROWS << levels for levels in range(1, len(KERNELS) + 1)]
PREFIX, KIND = "net.encoder.", "an auto-encoder from `panoroam eval autoencoder`, or PanFusion's"


class _Wrapped(nn.Module):
    """A convolution across the seam."""

    def __init__(self, before: int, after: int, kernel: int, stride: int = 1) -> None:
        super().__init__()
        self.margin = (kernel - 1) // 2
        self.conv2d = nn.Conv2d(before, after, kernel, stride, (self.margin, 0))

    def forward(self, x: Tensor) -> Tensor:
        return self.conv2d(pad(x, (self.margin, self.margin, 0, 0), "circular"))


class _Layer(nn.Module):
    def __init__(self, before: int, after: int, kernel: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1, self.batchnorm1 = _Wrapped(before, after, kernel, stride), nn.BatchNorm2d(after)

    def forward(self, x: Tensor) -> Tensor:
        return relu(self.batchnorm1(self.conv1(x)))


class _Residual(_Layer):
    def __init__(self, channels: int, kernel: int) -> None:
        super().__init__(channels, channels, kernel)
        self.conv2, self.batchnorm2 = _Wrapped(channels, channels, kernel), nn.BatchNorm2d(channels)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.batchnorm2(self.conv2(super().forward(x)))


class Encoder(nn.Sequential):
    """From [N, 3, height, 2 height] in -1..1."""

    def __init__(self, height: int, channels: int) -> None:
        super().__init__()
        kernels = KERNELS[-1 - HEIGHTS.index(height) :]
        self.height, self.widths = height, [channels * min(2**level, 4) for level in range(len(kernels) + 1)]
        self.add_module("downconv1_rgb", _Wrapped(3, channels, kernels[0]))
        for level, kernel in enumerate(kernels, 1):
            self.add_module(f"downres{level}_rgb", _Residual(self.widths[level - 1], kernel))
            self.add_module(f"downconv{level + 1}_rgb", _Layer(self.widths[level - 1], self.widths[level], 4, 2))
        self.add_module("fuse", _Wrapped(self.widths[-1], self.widths[-1], 3))

    def features(self, pixels: Tensor) -> Tensor:
        """[N, D]: the code's mean along each row, weighted by latitude."""
        weights = torch.linspace(-math.pi / 2, math.pi / 2, ROWS, device=pixels.device).cos()
        return (self(pixels).mean(3) * weights).flatten(1)

    def decoder(self) -> nn.Module:
        """A new one, to train it with."""
        layers: list[nn.Module] = []
        for before, after in zip(self.widths[:0:-1], self.widths[-2::-1], strict=True):
            layers += [nn.Upsample(scale_factor=2), _Layer(before, after, 3)]
        return nn.Sequential(*layers, _Wrapped(self.widths[0], 3, 3), nn.Tanh())

    def write(self, path: Path) -> None:
        save_file({PREFIX + name: value.contiguous() for name, value in self.state_dict().items()}, path)

    @classmethod
    def read(cls, path: Path) -> "Encoder":
        found = read_weights(path, KIND)[0]
        with reading(path, KIND, RuntimeError, AttributeError):
            found = found.get("state_dict", found)
            weights = {name.removeprefix(PREFIX): value for name, value in found.items() if name.startswith(PREFIX)}
            levels = sum(f"downres{level + 1}_rgb.conv1.conv2d.bias" in weights for level in range(len(KERNELS)))
            if not levels:
                raise InputError(path, "has no panorama encoder in it", f"Give {KIND}")
            with torch.device("meta"):  # so that the file's sizes cost no more memory than the file
                encoder = cls(ROWS << levels, len(weights["downres1_rgb.conv1.conv2d.bias"]))
            encoder.load_state_dict(weights, assign=True)
        return encoder.float().eval()
