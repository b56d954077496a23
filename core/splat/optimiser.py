"""Adam over a table of splats, touching only the rows that a view drew; and growing and pruning that table."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from ..base.settings import FitSettings
from .projection import MAX_OPACITY
from .splats import Splats, rotation_columns

MEANS, SCALES, QUATS, OPACITY = slice(0, 3), slice(3, 6), slice(6, 10), 10
BETAS = 0.8, 0.99
# Adam would move an all but hidden splat as fast as one in plain view. Steps shrink once a step's worth of change
# alters the loss, summed over pixels, by less than this.
EPSILON = 5e-4
MAX_GROWTH = math.log(2.0)  # of a splat's longest axis; needles and blobs look wrong from anywhere else
MIN_OPACITY, MAX_LOGIT = 0.005, math.log(MAX_OPACITY / (1 - MAX_OPACITY)) - 1e-3
# Pixels of standard deviation. The seeds are as fine as the picture where it has detail; halving those disturbs them.
MIN_SPLIT = 3.0
SPLIT_GRADIENT = 2e-4  # the paper's threshold, on the mean loss against half a screen's width


def activate(columns: Tensor) -> Tensor:
    """[14, N] with log scales and logit opacities to a transposed `Splats.table`."""
    means, scales, quats, opacities, colours = columns.split([3, 3, 4, 1, 3])
    return torch.cat([means, scales.exp(), quats, opacities.sigmoid(), colours])


class SplatOptimiser:
    def __init__(self, splats: Splats, settings: FitSettings, device: torch.device) -> None:
        self.settings, self.invented = settings, splats.invented
        self.table = splats.table().to(device)
        self.table[:, SCALES].log_()
        self.table[:, OPACITY] = self.table[:, OPACITY].logit(eps=1e-4)  # MPS cannot do it in place
        self.moments = torch.zeros_like(self.table), torch.zeros_like(self.table)
        self.largest = self.table[:, SCALES].amax(1) + MAX_GROWTH
        self.updates, self.pull, self.sightings = self.table.new_zeros(3, len(self.table))

    @property
    def state(self) -> tuple[Tensor, ...]:
        """All that a step reads and writes, for kernels."""
        return self.table, *self.moments, self.largest, self.updates, self.pull, self.sightings

    def rates(self, elapsed: float) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """Each column's first step size, and the share of it that is left when `elapsed` of the steps are done."""
        s = self.settings
        first = (
            *[s.position_rate] * 3,
            *[s.scale_rate] * 3,
            *[s.rotation_rate] * 4,
            s.opacity_rate,
            *[s.colour_rate] * 3,
        )
        return tuple(map(float, first)), (*[s.position_decay**elapsed] * 3, *[s.other_decay**elapsed] * 11)

    def step(self, index: Tensor, rows: Tensor, gradient: Tensor, pull: Tensor, elapsed: float) -> None:
        """Update the `rows` at `index`. `pull` is their gradient on the screen; `elapsed` runs from 0 to 1."""
        rates, decay = self.rates(elapsed)
        sizes = rows.new_tensor(rates).repeat(len(rows), 1)
        sizes[:, MEANS] *= rows[:, MEANS].norm(dim=1, keepdim=True)
        gradient = gradient.mul_(sizes)
        count = self.updates.index_select(0, index).add_(1)
        mean = self.moments[0].index_select(0, index).lerp_(gradient, 1 - BETAS[0])
        square = self.moments[1].index_select(0, index).lerp_(gradient.square_(), 1 - BETAS[1])
        for whole, part in zip((*self.moments, self.updates), (mean, square, count), strict=True):
            whole.index_copy_(0, index, part)
        spread = square.div_(1 - BETAS[1] ** count[:, None]).add_(EPSILON**2).sqrt_()
        mean.div_(1 - BETAS[0] ** count[:, None]).mul_(sizes).mul_(rows.new_tensor(decay))
        rows.addcdiv_(mean, spread, value=-1)
        rows[:, SCALES].clamp_(max=self.largest.index_select(0, index)[:, None])
        rows[:, OPACITY].clamp_(max=MAX_LOGIT)
        rows[:, OPACITY + 1 :].clamp_(0, 1)
        self.table.index_copy_(0, index, rows)
        self.pull.index_add_(0, index, pull)
        self.sightings.index_add_(0, index, (pull > 0).float())

    def densify(self, budget: int) -> None:
        """Drop transparent splats; halve, along their longest axes, those that the loss pulls at hardest."""
        kept = (self.table[:, OPACITY].sigmoid() > MIN_OPACITY).nonzero()[:, 0]
        pull = (self.pull / self.sightings.clamp(min=1))[kept]
        wanted = min(int((pull > SPLIT_GRADIENT).sum()), max(budget - len(kept), 0))
        parents = pull.topk(wanted).indices
        index = torch.cat([kept, kept[parents]])
        self.table, self.largest, self.updates = self.table[index], self.largest[index], self.updates[index]
        self.invented = None if self.invented is None else self.invented[index.cpu()]
        self.moments = self.moments[0][index], self.moments[1][index]
        self.pull, self.sightings = self.table.new_zeros(2, len(self.table))

        halves, each = self.table[parents], torch.arange(wanted, device=index.device)
        log_scale, longest = halves[:, SCALES].max(1)
        offset = rotation_columns(*halves[:, QUATS].T)[longest, :, each] * (0.55 * log_scale.exp())[:, None]
        halves[each, SCALES.start + longest] += math.log(0.7)
        self.table[parents], self.table[len(kept) :] = halves, halves
        self.table[parents, MEANS] += offset
        self.table[len(kept) :, MEANS] -= offset

    def splats(self) -> Splats:
        table = activate(self.table.T).T.contiguous().cpu()
        table[:, QUATS] = torch.nn.functional.normalize(table[:, QUATS], dim=1)
        return replace(Splats.from_table(table), invented=self.invented)
