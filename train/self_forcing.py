"""Distil a preview model into the realtime previewer: regression on its ODE paths, then distribution matching (DMD)."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from ..core.base.errors import InputError
from ..core.base.settings import SAMPLER_PRESETS, RealtimeSettings
from ..core.base.store import fingerprint, fingerprint_weights
from ..core.omniroam.checkpoint import read_checkpoint, require_stage, write_checkpoint
from ..core.omniroam.network import Network
from ..core.omniroam.preview import sample
from ..core.omniroam.realtime import SHIFT, TRAINED_STEPS, Stream, noise_levels, roll_out
from ..core.omniroam.solver import noise, schedule
from .config import Config, Phase
from .feed import Tensors
from .loop import choose, draw
from .video import LEVELS, VideoTrainer, add_noise

TEACHER_STEPS = 48  # a multiple of the previewer's four, so that its levels are among them


@torch.no_grad()
def student_of(teacher: Network, sizes: dict[str, int] | None = None, subject: str | Path = "sizes") -> Network:
    """The teacher's weights. The previewer has no projector after attention, so it is folded into the layer before."""
    if (sizes or {}).keys() - {"block", "window"}:
        raise InputError(subject, "a previewer has its teacher's sizes", "Set only block and window")
    student = Network(replace(teacher.spec, stage="realtime").resized(sizes or {}, subject))
    student.load_state_dict(teacher.state_dict() | {"speed_token_scale": teacher.speed_token_scale[None]})
    for block in student.blocks:
        last, projector = block.self_attn.o, block.projector
        last.bias.copy_(projector(last.bias))
        last.weight.copy_(projector.weight @ last.weight)
        nn.init.eye_(projector.weight)
        nn.init.zeros_(projector.bias)
    return student


class SelfForcingTrainer(VideoTrainer):
    name, stage, losses = "self-forcing", "realtime", ("ode", "dmd")

    def __init__(self, config: Config, device: torch.device) -> None:
        super().__init__(config, device)
        self.readers = {name: partial(clips.preview, speed=1.0) for name, clips in self.clips.items()}
        self.identity = (
            self.identity,
            fingerprint_weights(self.teacher.state_dict()),
            self.contexts,
            self.options.guidance,
        )
        self.critic = deepcopy(self.teacher).requires_grad_()
        self.critic.checkpointing = config.machine.checkpointing
        self.register_buffer("averaged", nn.utils.parameters_to_vector(self.network.parameters()).detach().clone())

    def start_network(self) -> Network:
        if not self.options.base:
            raise InputError(self.config.path, "names no teacher", "Set base to a preview model")
        checkpoint = read_checkpoint(self.config.root / self.options.base)
        require_stage(checkpoint.spec, "preview", checkpoint.path)
        self.teacher = checkpoint.network(self.device, torch.float32)
        return student_of(self.teacher, self.options.sizes, self.config.path).requires_grad_()

    def parts(self) -> list[tuple[nn.Module, float]]:
        return [(self.network, 1.0), (self.critic, self.options.critic_share)]

    def prepare(self, sample_: Tensors, phase: Phase) -> Tensors:
        """For regression, the teacher's way from noise: its latents at the previewer's four levels, and its result."""
        given = {"source": self.encode(sample_["source"]), "camera": sample_["camera"], "speed": sample_["speed"]}
        if phase.loss == "dmd":
            return given
        batch = {name: value[None] for name, value in given.items()}
        start = next(noise(int(fingerprint(sample_["source"], sample_["camera"])[:15], 16), batch["source"].shape))
        settings = SAMPLER_PRESETS["paper"].override(steps=TEACHER_STEPS, guidance=self.options.guidance)
        with torch.autocast(self.device.type, torch.bfloat16, self.config.run.precision == "bf16"):
            steps = sample(
                self.model, self.teacher, start, batch["source"], self.contexts, self.conditions(batch), settings
            )
            way = [start, *(step.latents.cpu() for step in steps)][:: TEACHER_STEPS // TRAINED_STEPS]
        return given | {"way": torch.cat(way[:-1]), "target": way[-1][0]}

    def forward(self, batch: Tensors, randoms: list[torch.Generator], step: int) -> dict[str, Tensor]:
        phase, within = self.config.phase_at(step)
        if phase.loss == "ode":
            return {"ode": self._regression(batch, randoms)}
        # Rollouts stop after one random step, the same for all blocks and, so that they can be batched, all samples.
        levels = noise_levels(TRAINED_STEPS)[
            : np.random.default_rng([self.config.run.seed, step]).integers(TRAINED_STEPS) + 1
        ]
        learning, shape = within % self.options.critic_steps == 0, batch["source"][:, :, : self.network.spec.block]
        with torch.set_grad_enabled(learning):
            made = self._roll_out(batch, (draw(randoms, shape) for _ in iter(int, 1)), levels)
        losses = {"critic": self._critic_loss(made.detach(), batch, randoms)}
        return losses | ({"dmd": self._matching(made, batch, randoms)} if learning else {})

    def _regression(self, batch: Tensors, randoms: list[torch.Generator]) -> Tensor:
        """Block by block, each at a level of its own and seeing those before it: the same as a block-causal mask."""
        stream, size, errors = (
            Stream(self.model, self.network, batch["source"], self.contexts[0]),
            self.network.spec.block,
            [],
        )
        for start in range(0, batch["target"].shape[2], size):
            level, own = choose(randoms, TRAINED_STEPS), slice(start, start + size)
            x, sigma = batch["way"][torch.arange(len(level)), level, :, own], noise_levels(TRAINED_STEPS)[level]
            errors.append(
                mse_loss(stream.clean(x, sigma, batch["camera"], start, record=True), batch["target"][:, :, own])
            )
        return torch.stack(errors).mean()

    def _roll_out(self, batch: Tensors, draws: Iterator[Tensor], levels: Tensor | None = None) -> Tensor:
        inputs = draws, batch["source"], self.contexts[0], batch["camera"], RealtimeSettings()
        return torch.cat(list(roll_out(self.model, self.network, *inputs, levels=levels)), 2)

    def _noised(self, made: Tensor, randoms: list[torch.Generator]) -> tuple[Tensor, Tensor, Tensor]:
        sigma, fresh = schedule(LEVELS, SHIFT)[choose(randoms, LEVELS)].clamp(0.02, 0.98), draw(randoms, made)
        return add_noise(made, fresh, sigma), sigma, fresh

    def _critic_loss(self, made: Tensor, batch: Tensors, randoms: list[torch.Generator]) -> Tensor:
        x, sigma, fresh = self._noised(made, randoms)
        texts = [self.critic.read(self.contexts[0].expand(len(x), -1, -1))]
        return mse_loss(self.flow(self.critic, x, sigma, batch, texts)[0], fresh - made)

    def _matching(self, made: Tensor, batch: Tensors, randoms: list[torch.Generator]) -> Tensor:
        """A loss whose gradient moves the rollout from what the critic expects of it towards what the teacher does."""
        with torch.no_grad():
            x, sigma, _ = self._noised(made, randoms)
            contexts, scale = (
                [context.expand(len(x), -1, -1) for context in self.contexts],
                sigma.to(x).view(-1, 1, 1, 1, 1),
            )
            positive, negative = self.flow(self.teacher, x, sigma, batch, list(map(self.teacher.read, contexts)))
            taught = x - scale * torch.lerp(negative, positive, self.options.guidance)
            expected = x - scale * self.flow(self.critic, x, sigma, batch, [self.critic.read(contexts[0])])[0]
            goal = made - (expected - taught) / (made - taught).abs().mean((1, 2, 3, 4), keepdim=True)
        return mse_loss(made, goal) / 2

    @torch.no_grad()
    def after_step(self, step: int) -> None:
        phase, within = self.config.phase_at(step)
        if phase.loss == "ode" or within % self.options.critic_steps == 0:
            averaging = phase.loss == "dmd" and within >= self.options.average_from
            latest = nn.utils.parameters_to_vector(self.network.parameters())
            self.get_buffer("averaged").lerp_(latest, 1 - self.options.average * averaging)

    def picture(self, sample_: Tensors) -> np.ndarray:
        batch = {name: value[None] for name, value in sample_.items()}
        return self.strips(self._roll_out(batch, noise(0, batch["source"][:, :, : self.network.spec.block].shape)))

    def export(self, folder: Path) -> Path:
        """The averaged weights."""
        network = Network(self.network.spec, device="meta").to_empty(device="cpu")
        nn.utils.vector_to_parameters(self.get_buffer("averaged").cpu(), network.parameters())
        write_checkpoint(network, path := folder / f"{self.name}.safetensors")
        return path


if __name__ == "__main__":
    from .alone import main

    main(SelfForcingTrainer)
