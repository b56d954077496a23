"""From noise to latents along the flow, with guidance."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ..base.errors import require_finite
from ..base.settings import SamplerSettings

# Latents, the timestep and whether to guide -> the flow with the prompt and, if so, with the negative prompt.
Flows = Callable[[Tensor, Tensor, bool], list[Tensor]]


@dataclass(frozen=True)
class Step:
    latents: Tensor
    clean: Tensor  # what the network expects them to become


def schedule(steps: int, shift: float) -> Tensor:
    """Noise levels [steps + 1] from 1 to 0. A larger shift spends more of them near 1."""
    even = 1 - torch.arange(steps + 1, dtype=torch.float64) / steps
    return (shift * even / (1 + (shift - 1) * even)).float()


def as_trained(values: Tensor) -> Tensor:
    """The networks only ever saw timesteps, positions and speeds that were rounded to bfloat16."""
    return values.bfloat16().float()


def noise(seed: int, shape: tuple[int, ...]) -> Iterator[Tensor]:
    """Drawn on the CPU, so that a seed means the same everywhere."""
    generator = torch.Generator().manual_seed(seed)
    while True:
        yield torch.randn(shape, generator=generator)


def guided_steps(settings: SamplerSettings) -> range:
    return range(0, settings.steps if settings.guidance != 1 else 0, settings.guide_every)


@dataclass
class _Trend:
    """The last samples of a flow, continued as a constant (Euler) or as a line (Adams-Bashforth)."""

    order: int
    samples: list[tuple[float, Tensor]] = field(default_factory=list)

    def add(self, sigma: float, flow: Tensor) -> None:
        self.samples = [*self.samples, (sigma, flow)][-self.order :]

    def at(self, sigma: float) -> Tensor | float:
        if len(self.samples) < 2:
            return self.samples[0][1] if self.samples else 0.0
        (older, before), (newer, after) = self.samples
        return after + (after - before) * ((sigma - newer) / (newer - older))


def solve(
    flows: Flows, x: Tensor, settings: SamplerSettings, rounding: Callable[[Tensor], Tensor] = as_trained
) -> Iterator[Step]:
    """The prompt's flow and the push away from the negative have a trend each, so the push can skip steps."""
    sigmas, order = schedule(settings.steps, settings.shift), 1 if settings.solver == "euler" else 2
    main, push, guided = _Trend(order), _Trend(order), guided_steps(settings)
    for step in range(settings.steps):
        sigma, following = sigmas[step : step + 2].tolist()
        positive, *negative = (flow.float() for flow in flows(x, rounding(1000 * sigmas[step, None]), step in guided))
        main.add(sigma, positive)
        if negative:
            push.add(sigma, (settings.guidance - 1) * (positive - negative[0]))
        clean, middle = x - sigma * (positive + push.at(sigma)), (sigma + following) / 2
        x = x + (following - sigma) * (main.at(middle) + push.at(middle))
        require_finite(x, "Sampling")
        yield Step(x, clean)
