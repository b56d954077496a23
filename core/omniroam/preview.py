"""Sampling beside a clean source clip, which preview and refine both do."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from ..base.settings import SamplerSettings
from .model import Model
from .network import Conditions, Network
from .solver import Step, as_trained, solve


def sample(
    model: Model,
    network: Network,
    noise: Tensor,
    source: Tensor,  # latents, shaped like the noise
    contexts: Sequence[Tensor],  # the prompt and the negative prompt
    conditions: Conditions,
    settings: SamplerSettings,
    stand_ins: Sequence[int] | None = None,  # for each source frame
    rounding: Callable[[Tensor], Tensor] = as_trained,
) -> Iterator[Step]:
    texts, frames, source = [model.read(network, context) for context in contexts], noise.shape[2], model.place(source)
    of_all = None if stand_ins is None else [*range(frames), *(frames + index for index in stand_ins)]

    def flows(x: Tensor, timestep: Tensor, guided: bool) -> list[Tensor]:
        both = torch.cat([model.place(x), source], 2)
        read = texts if guided else texts[:1]
        return network.predict(both, timestep, read, conditions, model.attend, wanted=frames, stand_ins=of_all)

    return solve(flows, noise.to(model.device), settings, rounding)
