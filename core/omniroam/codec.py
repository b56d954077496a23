"""Wan 2.1's video autoencoder as a stream: GPU memory does not grow with length, and frames come as latents do."""

from collections.abc import Callable, Iterable, Iterator
from itertools import product
from pathlib import Path

import torch
from torch import Tensor

from ..base.errors import InputError
from ..base.memory import Portion
from ..base.store import fingerprint_weights
from ..base.weights import read_weights
from .codec_layers import HalveTime, Layer, Layers
from .spec import FRAMES_PER_LATENT, PIXELS_PER_LATENT

# fmt: off
LATENT_MEAN = (-0.7571, -0.7089, -0.9113, 0.1075, -0.1745, 0.9653, -0.1517, 1.5508,
               0.4134, -0.0715, 0.5517, -0.3632, -0.1922, -0.9497, 0.2503, -0.2921)
LATENT_STD = (2.8184, 1.4541, 2.3275, 2.6558, 1.2196, 1.7708, 2.6052, 2.0743,
              3.2687, 2.1526, 2.8652, 1.5579, 1.6382, 1.1253, 2.8251, 1.9160)
# fmt: on
MAX_VALUES = 5 * 10**7  # frames go through a layer together up to this size; the largest layers take one at a time


class Codec:
    """Pixels are [frames, 3, H, W] in -1..1. Latents are [1, 16, frames, H / 8, W / 8], normalised, on the CPU.

    `tick` is called before each layer runs, so that a long pass can be cancelled. Once memory has run out, fewer frames
    go through a layer together, and the layers keep their past frames on the host.
    """

    def __init__(self, weights: dict[str, Tensor], subject: str | Path, device: torch.device, dtype: torch.dtype):
        self.weights, self.device, self.dtype = weights, device, dtype
        self.tick: Callable[[], None] = lambda: None
        self.values = Portion(MAX_VALUES, MAX_VALUES // 4)
        try:
            shapes = Layers(weights, torch.device("meta"), dtype)
            fits = shapes.encoder() and shapes.decoder(False) and len(weights["conv2.weight"]) == len(LATENT_MEAN)
        except (KeyError, AttributeError):
            fits = False
        if not fits:
            raise InputError(subject, "is not the Wan 2.1 VAE", "Use Wan2.1_VAE.pth or wan_2.1_vae.safetensors")
        self.identity = fingerprint_weights(weights), dtype
        self.base_dim = len(weights["encoder.conv1.weight"])

    @classmethod
    def read(cls, path: Path, device: torch.device, dtype: torch.dtype) -> "Codec":
        return cls(read_weights(path, "the Wan 2.1 VAE")[0], path, device, dtype)

    def encode(self, frames: Iterable[Tensor]) -> Tensor:
        """From pieces of any length, which hold 4n + 1 frames in all."""
        layers = self._layers().encoder()
        return self._normalised([out for piece in frames for out in self._run(layers, self._inward(piece))])

    def encode_still(self, picture: Tensor, frames: int) -> Tensor:
        """Equal to encoding `picture` [3, H, W] `frames` times over, for a quarter of the work.

        A layer's output stops changing once it has forgotten the start, so it is run only that far.
        """
        x, layers = self._inward(picture[None]), self._layers().encoder()
        while layers:
            layer = layers.pop(0)
            x = torch.cat(list(self._run([layer], _hold_last(x, min(x.shape[1] + layer.memory, frames)))), 1)
            if isinstance(layer, HalveTime):
                frames = (frames + 1) // 2
        return self._normalised([_hold_last(x, frames)])

    def encode_tiled(self, frames: Tensor, tile: tuple[int, int], stride: tuple[int, int]) -> Tensor:
        """Overlapping tiles, sized in latents, blended by ramps along their inner borders."""
        sides = [side // PIXELS_PER_LATENT for side in frames.shape[2:]]
        total = torch.zeros(1, len(LATENT_MEAN), (len(frames) - 1) // FRAMES_PER_LATENT + 1, *sides)
        weight = torch.zeros(sides)
        for (rows, row_ramp), (columns, column_ramp) in product(*map(_tiles, sides, tile, stride)):
            top, left = (slice(at.start * PIXELS_PER_LATENT, at.stop * PIXELS_PER_LATENT) for at in (rows, columns))
            ramp = torch.minimum(row_ramp[:, None], column_ramp)
            total[..., rows, columns] += ramp * self.encode([frames[:, :, top, left]])
            weight[rows, columns] += ramp
        return total / weight

    def decode(self, latents: Iterable[Tensor], wrap: bool) -> Iterator[Tensor]:
        """Pieces of latents to pieces of pixels, on the device. `wrap` makes neighbours of left and right."""
        layers, seen, (mean, std) = list[Layer](), list[Tensor](), _statistics()

        def newest(size: int) -> list[Tensor]:
            """A failure leaves the layers half way through a frame, so new ones go over the clip again."""
            nonlocal layers
            due, running, layers = seen[-1:] if layers else seen, layers or self._layers().decoder(wrap), []
            for x in due:
                pixels = list(self._run(running, x.to(self.device, self.dtype)))
            layers = running
            return pixels

        for piece in latents:
            for x in (piece.cpu().movedim(1, -1) * std + mean).split(1, 1):
                seen.append(x)
                for pixels in self.values.run(newest):
                    yield pixels[0].movedim(-1, 1).float().clamp(-1, 1)

    def _layers(self) -> Layers:
        """Afresh for each pass: they hold its history, and leave the device when it ends."""
        return Layers(self.weights, self.device, self.dtype, past_on_host=self.values.size < MAX_VALUES)

    def _inward(self, pixels: Tensor) -> Tensor:
        return pixels.to(self.device, self.dtype).movedim(1, -1)[None]

    def _normalised(self, pieces: list[Tensor]) -> Tensor:
        mean, std = _statistics()  # the second half of the channels is the variance, which is not used
        return ((torch.cat(pieces, 1)[..., : len(mean)].float().cpu() - mean) / std).movedim(-1, 1)

    def _run(self, layers: list[Layer], x: Tensor) -> Iterator[Tensor]:
        for index, layer in enumerate(layers):
            at_once = max(1, self.values.size // (x.shape[2] * x.shape[3] * max(x.shape[4], layer.channels)))
            if x.shape[1] > at_once:
                for piece in x.split(at_once, 1):
                    yield from self._run(layers[index:], piece)
                return
            self.tick()
            x = layer(x)
            if not x.shape[1]:  # held back until the next frame comes
                return
        yield x


def _statistics() -> tuple[Tensor, Tensor]:
    return torch.tensor(LATENT_MEAN), torch.tensor(LATENT_STD)


def _hold_last(x: Tensor, frames: int) -> Tensor:
    return x if frames == x.shape[1] else x[:, torch.arange(frames, device=x.device).clamp(max=x.shape[1] - 1)]


def _tiles(side: int, size: int, stride: int) -> Iterator[tuple[slice, Tensor]]:
    overlap = size - stride
    for start in range(0, max(side - overlap, 1), stride):
        stop = min(start + size, side)
        ramp, rising = torch.ones(stop - start), torch.arange(1, overlap + 1) / overlap
        if start:
            ramp[:overlap] = rising
        if stop < side:
            ramp[-overlap:] = rising.flip(0)
        yield slice(start, stop), ramp
