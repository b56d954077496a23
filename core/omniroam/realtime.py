"""The self-forcing previewer: a few latent frames at a time, each block attending to those before it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from ..base.errors import require_finite
from ..base.settings import REALTIME_PRESETS, RealtimeSettings
from .model import Model
from .network import Conditions, Network
from .solver import schedule
from .spec import Spec

SHIFT, TRAINED_STEPS = 5.0, 4
PREFILL_CAMERA = (1.0, 0, 0, 0) * 3  # not an identity matrix, but the network was trained on it
SPEED = 1.0  # as it is, where preview takes a logarithm


@dataclass
class History:
    """Each layer's keys and values of earlier frames, in the pieces that they came in: [2, B, tokens, heads, head dim].

    Training holds on to the history of every block, and those then share their pieces.
    """

    size: int  # tokens kept
    home: torch.device
    recording: bool = False
    kept: dict[int, list[Tensor]] = field(default_factory=dict)
    before: dict[int, list[Tensor]] = field(default_factory=dict)  # what is recalled; `kept` itself, to save memory

    def __call__(self, layer: int, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        earlier, own = self.before.get(layer, []), torch.stack([k.transpose(1, 2), v.transpose(1, 2)])
        if self.recording:
            self.kept[layer] = _latest([*earlier, own.to(self.home)], self.size)
        k, v = torch.cat([*(piece.to(own) for piece in earlier), own], 2).transpose(2, 3)
        return k, v


def _latest(pieces: list[Tensor], tokens: int) -> list[Tensor]:
    kept: list[Tensor] = []
    for piece in reversed(pieces):
        if tokens > 0:  # a part is copied, so that the rest is freed
            kept.insert(0, piece if piece.shape[2] <= tokens else piece[:, :, -tokens:].clone())
        tokens -= piece.shape[2]
    return kept


def history_tokens(spec: Spec, tokens: int, settings: RealtimeSettings) -> int:
    """Of earlier frames, in view of a block whose frames have `tokens` each."""
    return max(0, min(spec.window - spec.block * tokens, settings.history * tokens))


def noise_levels(steps: int) -> Tensor:
    """An even choice among the four that the network was distilled for."""
    return schedule(TRAINED_STEPS, SHIFT)[[index * TRAINED_STEPS // steps for index in range(steps)]]


class Stream:
    """The network, with what it remembers. It starts by seeing the last block of `source`."""

    def __init__(
        self,
        model: Model,
        network: Network,
        source: Tensor,
        context: Tensor,
        settings: RealtimeSettings = REALTIME_PRESETS["paper"],
        history_on_host: bool = False,  # slower, and saves 5 GB of the device's memory
    ) -> None:
        spec, self.model, self.network = model.spec, model, network
        self.texts = [model.read(network, context.expand(len(source), -1, -1))]
        tokens = history_tokens(spec, source.shape[3] * source.shape[4] // spec.patch**2, settings)
        self.history = History(tokens, torch.device("cpu") if history_on_host else model.device)
        rows = torch.tensor(PREFILL_CAMERA).expand(len(source), spec.block, -1)
        self._flow(source[:, :, -spec.block :], torch.tensor(0.0), rows, 0, record=True)

    def clean(self, x: Tensor, sigma: Tensor, camera: Tensor, start: int, record: bool = False) -> Tensor:
        """What the block that begins at latent frame `start` is expected to become."""
        size = self.model.spec.block
        flow = self._flow(x, sigma, camera[:, start : start + size], start + size, record)
        return x - sigma.to(x).view(-1, 1, 1, 1, 1) * flow

    def _flow(self, x: Tensor, sigma: Tensor, rows: Tensor, first_frame: int, record: bool) -> Tensor:
        recall = replace(self.history, recording=record, before=self.history.kept)
        if torch.is_grad_enabled():  # checkpointing runs a pass again later, and it must then recall the same
            recall = replace(recall, kept={}, before=dict(self.history.kept))
        conditions, model = Conditions(rows, torch.full((len(x), 1), SPEED)), self.model
        arguments = model.place(x), 1000 * sigma.expand(len(x)), self.texts, conditions, model.attend
        flow = self.network.predict(*arguments, first_frame=first_frame, recall=recall)[0].float()
        if record:
            self.history = replace(self.history, kept=dict(recall.kept))
        return flow


def roll_out(
    model: Model,
    network: Network,
    noise: Iterator[Tensor],  # blocks: for each, its start, then a draw between each two steps
    source: Tensor,
    context: Tensor,
    camera: Tensor,  # [B, F, 12]
    settings: RealtimeSettings,
    history_on_host: bool = False,
    levels: Tensor | None = None,
) -> Iterator[Tensor]:
    """The clean latents of each block in turn. Only each block's last step can have a gradient."""
    levels, size = noise_levels(settings.steps) if levels is None else levels, model.spec.block
    with torch.no_grad():
        stream = Stream(model, network, source, context, settings, history_on_host)
    if torch.is_grad_enabled():
        stream.texts = [model.read(network, context.expand(len(source), -1, -1))]
    for start in range(0, camera.shape[1], size):
        clean = torch.zeros_like(source[:, :, :size], device=model.device)
        for step, sigma in enumerate(levels, 1):
            with torch.set_grad_enabled(torch.is_grad_enabled() and step == len(levels)):
                clean = stream.clean((1 - sigma) * clean + sigma * next(noise).to(model.device), sigma, camera, start)
        require_finite(clean, "Sampling")
        yield clean
        if start + size < camera.shape[1]:  # nothing follows the last block, so it need not be recorded
            with torch.no_grad():
                stream.clean(clean, torch.tensor(0.0), camera, start, record=True)
