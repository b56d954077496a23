"""The self-forcing previewer: a few latent frames at a time, each block attending to those before it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ..base.errors import require_finite
from ..base.settings import RealtimeSettings
from .model import Model
from .network import Conditions, Network
from .solver import schedule
from .spec import Spec

SHIFT, TRAINED_STEPS = 5.0, 4
PREFILL_CAMERA = (1.0, 0, 0, 0) * 3  # not an identity matrix, but the network was trained on it
SPEED = 1.0  # as it is, where preview takes a logarithm


@dataclass
class History:
    """Each block's keys and values [B, heads, tokens, head dim] of earlier frames."""

    size: int  # tokens kept
    home: torch.device
    recording: bool = False
    kept: dict[int, list[Tensor]] = field(default_factory=dict)

    def __call__(self, block: int, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        if block in self.kept:
            k, v = (torch.cat([old.to(new), new], 2) for old, new in zip(self.kept[block], (k, v), strict=True))
        if self.recording:  # copied, so that what falls out of the window is freed
            self.kept[block] = [
                part[:, :, max(0, part.shape[2] - self.size) :].to(self.home, copy=True) for part in (k, v)
            ]
        return k, v


def history_tokens(spec: Spec, tokens: int, settings: RealtimeSettings) -> int:
    """Of earlier frames, in view of a block whose frames have `tokens` each."""
    return max(0, min(spec.window - spec.block * tokens, settings.history * tokens))


def noise_levels(steps: int) -> Tensor:
    """An even choice among the four that the network was distilled for."""
    return schedule(TRAINED_STEPS, SHIFT)[[index * TRAINED_STEPS // steps for index in range(steps)]]


def roll_out(
    model: Model,
    network: Network,
    noise: Iterator[Tensor],  # blocks: for each, its start, then a draw between each two steps
    source: Tensor,  # latents, of which the last block is used
    context: Tensor,
    camera: Tensor,  # [B, F, 12]
    settings: RealtimeSettings,
    history_on_host: bool = False,  # slower, and saves 5 GB of the device's memory
) -> Iterator[Tensor]:
    """The clean latents of each block in turn."""
    spec, texts, size = model.spec, [model.read(network, context)], model.spec.block
    tokens = source.shape[3] * source.shape[4] // spec.patch**2
    history = History(history_tokens(spec, tokens, settings), torch.device("cpu") if history_on_host else model.device)

    def flow(x: Tensor, sigma: Tensor, rows: Tensor, start: int, record: bool = False) -> Tensor:
        history.recording, conditions = record, Conditions(rows, torch.full((len(x), 1), SPEED))
        arguments = model.place(x), 1000 * sigma.expand(len(x)), texts, conditions, model.attend
        return network.predict(*arguments, first_frame=start, recall=history)[0].float()

    clean_level = torch.tensor(0.0)
    clean, rows = source[:, :, -size:], torch.tensor(PREFILL_CAMERA).expand(len(source), size, -1)
    for start in range(0, camera.shape[1], size):
        flow(clean, clean_level, rows, start, record=True)  # so the last block, which nothing follows, is not recorded
        clean, rows = torch.zeros_like(clean, device=model.device), camera[:, start : start + size]
        for sigma in noise_levels(settings.steps):
            x = (1 - sigma) * clean + sigma * next(noise).to(model.device)
            clean = x - sigma * flow(x, sigma, rows, start + size)
        require_finite(clean, "Sampling")
        yield clean
