"""A network as the samplers see it, whoever holds its weights."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..base.errors import InputError
from ..base.memory import memory_advice
from ..base.store import fingerprint_weights
from .attention import Attend, attend
from .checkpoint import Checkpoint
from .network import Network, Text
from .spec import Spec


@dataclass(frozen=True)
class Model:
    spec: Spec
    identity: object  # differs between models whose results differ
    device: torch.device
    dtype: torch.dtype
    running: Callable[[int], AbstractContextManager[Network]]  # loads it, leaving this many bytes free to work in
    attend: Attend = attend

    def place(self, values: Tensor) -> Tensor:
        return values.to(self.device, self.dtype)

    def read(self, network: Network, context: Tensor) -> Text:
        return network.read(self.place(full_context(context, self.spec)))


def full_context(context: Tensor, spec: Spec) -> Tensor:
    """[B, tokens, text_dim] cut, or padded with zeros, to the rows that the networks attend to."""
    if context.shape[-1] != spec.text_dim:
        cause = f"is embedded {context.shape[-1]} wide, and the model reads {spec.text_dim}"
        raise InputError("prompt", cause, "Encode it with Wan's umT5-XXL")
    return pad(context, (0, 0, 0, spec.text_rows - context.shape[1]))


def width_advice(stage: str) -> AbstractContextManager[None]:
    width = "refine's width" if stage == "refine" else "the width"
    return memory_advice(stage.capitalize(), f"Lower {width}, or close other programs that use the GPU")


def load_model(checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype, compiled: bool = False) -> Model:
    """The weights are on the device only while it runs."""

    @contextmanager
    def running(working_memory: int) -> Iterator[Network]:
        with width_advice(checkpoint.spec.stage):
            network = checkpoint.network(device, dtype)
            if compiled:
                network.compile_blocks()
            try:
                yield network
            finally:
                network.to("meta")

    identity = checkpoint.spec, fingerprint_weights(checkpoint.weights), dtype
    return Model(checkpoint.spec, identity, device, dtype, running)
