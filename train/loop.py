"""The loop that all trainers share: data-parallel on accelerate, with exact resume."""

import math
import os
import shutil
from collections.abc import Iterator
from contextlib import nullcontext
from copy import deepcopy
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.utils.data import DataLoader, default_collate

from ..core.base.device import choose_device
from ..core.base.errors import InputError
from ..core.base.files import atomic
from ..core.base.notes import logger
from ..core.base.progress import Progress, silent
from ..core.base.store import fingerprint, fingerprint_weights
from ..core.base.weights import read_weights
from .config import SHIPPED, Config, Phase
from .feed import Feed, Reader, Sample, Tensors

STATE_VERSION = 1
PATIENCE = timedelta(hours=6)  # for the slowest process: a teacher's path that is not yet cached takes minutes
SPARE_DISK = 50e9  # bytes that the cache leaves free; a full-size state is saved beside the one that it replaces


class Trainer(nn.Module):
    """Parameters that require gradients are trained; they and its own buffers are what a resumed run restores."""

    name: str  # of its command, its shipped configurations and its result
    losses: tuple[str, ...] = ("flow",)  # that its phases may name
    readers: dict[str, Reader]
    identity: Any  # all that `prepare` depends on

    def __init__(self, config: Config, device: torch.device) -> None:
        super().__init__()
        self.config, self.device = config, device

    def prepare(self, sample: Tensors, phase: Phase) -> Tensors:
        """The costly part of a sample that never changes, such as its latents."""
        return sample

    def forward(self, batch: Tensors, randoms: list[torch.Generator], step: int) -> dict[str, Tensor]:
        """Losses, each a mean over the batch. Each sample draws from its own generator."""
        raise NotImplementedError

    def parts(self) -> list[tuple[nn.Module, float]]:
        """Those that are clipped apart, each with its share of the rate."""
        return [(self, 1.0)]

    def after_step(self, step: int) -> None:
        """Such as averaging weights."""

    def picture(self, sample: Tensors) -> np.ndarray:
        """[H, W, 3] bytes: what the model now makes of a prepared sample."""
        raise NotImplementedError

    def export(self, folder: Path) -> Path:
        raise NotImplementedError


def draw(randoms: list[torch.Generator], like: Tensor) -> Tensor:
    return torch.stack([torch.randn(like.shape[1:], generator=random) for random in randoms]).to(like.device)


def choose(randoms: list[torch.Generator], count: int) -> Tensor:
    return torch.stack([torch.randint(count, (), generator=random) for random in randoms])


def train(
    kind: type[Trainer],
    config: str | Path,
    *,
    out: str | Path,
    data: str | Path | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> Path:
    """Train into the folder `out`, or go on with the run that is there. `config` is a file, `paper` or `tiny`."""
    from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs

    shipped = config in ("paper", "tiny")
    file = SHIPPED / f"{kind.name}-{config}.toml" if shipped else Path(config)
    settings = Config.read(file, Path(data or ".") if data or shipped else None)
    if wrong := {phase.loss for phase in settings.phases} - set(kind.losses):
        raise InputError(file, f"{kind.name} has no loss {min(wrong)!r}", f"Use {' or '.join(kind.losses)}")
    on = choose_device(device)
    if on.type == "cuda":
        torch.cuda.set_device(on)
    sharing = DistributedDataParallelKwargs(
        find_unused_parameters=len(kind.losses) > 1, gradient_as_bucket_view=True, broadcast_buffers=False
    )
    # Precision and accumulation are this loop's own, whatever accelerate's launcher was told.
    os.environ.pop("ACCELERATE_GRADIENT_ACCUMULATION_STEPS", None)
    handlers = [sharing, InitProcessGroupKwargs(timeout=PATIENCE)]
    accelerator = Accelerator(cpu=on.type == "cpu", mixed_precision="no", kwargs_handlers=handlers)
    torch.manual_seed(settings.run.seed)
    return Loop(kind(settings, accelerator.device), accelerator, Path(out), progress).run()


class Loop:
    def __init__(self, trainer: Trainer, accelerator: Any, out: Path, progress: Progress) -> None:
        self.trainer, self.accelerator, self.out, self.progress = (
            trainer.to(accelerator.device),
            accelerator,
            out,
            progress,
        )
        self.config, run = trainer.config, trainer.config.run
        if run.batch % accelerator.num_processes:
            cause = f"a batch of {run.batch} cannot be shared by {accelerator.num_processes} processes"
            raise InputError(self.config.path, cause, "Make it a multiple of their number")
        self.parts = [[value for value in part.parameters() if value.requires_grad] for part, _ in trainer.parts()]
        groups = [
            {
                "params": [value for value in values if (value.ndim == 2) == matrix],
                "weight_decay": run.decay * matrix,
                "share": share,
            }
            for values, (_, share) in zip(self.parts, trainer.parts(), strict=True)
            for matrix in (True, False)
        ]
        self.optimiser = torch.optim.AdamW(groups, betas=(float(run.beta1), run.beta2), fused=True)
        changing = self._changing()  # restored anyway, and their start may round otherwise on another machine
        fixed = fingerprint_weights({name: v for name, v in trainer.named_parameters() if name not in changing})
        self.identity = fingerprint(run, self.config.model, trainer.identity, fixed, list(self.config.sources))
        self.step, self.named = self._restore(), set[str]()
        if (accelerator.gather(torch.tensor([self.step], device=accelerator.device)) != self.step).any():
            raise InputError(out, "does not hold the same run for every process", "Use a folder that they all share")

    def run(self) -> Path:
        from torch.utils.tensorboard import SummaryWriter

        accelerator, config, leader = self.accelerator, self.config, self.accelerator.is_main_process
        parallel, samples = accelerator.prepare_model(self.trainer), map(self._prepared, self._samples())
        self.out.mkdir(parents=True, exist_ok=True)
        with SummaryWriter(self.out / "logs", purge_step=self.step + 1) if leader else nullcontext() as board:
            while self.step < config.steps:
                self.progress(self.trainer.name.capitalize(), self.step, config.steps)
                losses, shown = self._update(parallel, samples)
                self.step += 1
                if board:
                    for name, value in losses.items():
                        board.add_scalar(f"loss/{name}", value, self.step)
                    if self.step % config.machine.save_every == 0 or self.step == config.steps:
                        self._save(board, shown)
        self.progress(self.trainer.name.capitalize(), config.steps, config.steps)
        result = self.trainer.export(self.out) if leader else self.out
        accelerator.wait_for_everyone()
        return result

    def _samples(self) -> Iterator[Any]:
        config, accelerator = self.config, self.accelerator
        cache = self.out / "cache" / fingerprint(self.trainer.identity) if config.machine.cache else None
        slots = range(accelerator.process_index, config.run.batch, accelerator.num_processes)
        places = ((step, slot) for step in range(self.step, config.steps) for slot in slots)
        feed, workers = Feed(config, self.trainer.readers, cache), config.machine.workers
        return iter(DataLoader(feed, None, sampler=places, num_workers=workers, collate_fn=_as_it_is))

    @torch.no_grad()
    def _prepared(self, sample: Sample | InputError) -> tuple[Tensors, int]:
        if isinstance(sample, InputError):
            raise sample
        for fault in set(sample.faults) - self.named:
            logger.warning(f"Skipped: {fault}")
            self.named.add(fault)
        tensors = sample.tensors
        if not sample.prepared:
            made = self.trainer.prepare(tensors, self.config.phase_at(self.step)[0])
            tensors = {name: value.cpu().contiguous() for name, value in made.items()}
        if sample.file and not sample.file.exists() and self._has_room():
            sample.file.parent.mkdir(parents=True, exist_ok=True)
            with atomic(sample.file) as (draft,):
                save_file(tensors, draft)
        return tensors, sample.seed

    def _has_room(self) -> bool:
        disk = shutil.disk_usage(self.out)
        return disk.free > min(SPARE_DISK, disk.total / 50)

    def _update(self, parallel: nn.Module, samples: Iterator[tuple[Tensors, int]]) -> tuple[dict[str, float], Tensors]:
        """The losses, and one of the samples. Each is taken only when needed, so that workers load meanwhile."""
        accelerator, config, totals = self.accelerator, self.config, dict[str, Any]()
        size, half = config.machine.micro_batch, config.run.precision == "bf16"
        share = config.run.batch // accelerator.num_processes
        for start in range(0, share, size):
            tensors, seeds = zip(*islice(samples, min(size, share - start)), strict=True)
            batch = {name: value.to(accelerator.device) for name, value in default_collate(list(tensors)).items()}
            with nullcontext() if start + size >= share else accelerator.no_sync(parallel):
                # Cached casts would lose the gradient of a weight that a pass without gradients used first.
                with torch.autocast(accelerator.device.type, torch.bfloat16, half, cache_enabled=False):
                    losses = parallel(batch, [torch.Generator().manual_seed(seed) for seed in seeds], self.step)
                accelerator.backward(sum(losses.values()) * len(seeds) / share)
            for name, value in losses.items():
                totals[name] = totals.get(name, 0) + value.detach() * len(seeds) / share
        norms = [torch.nn.utils.clip_grad_norm_(values, config.run.clip) for values in self.parts]
        if not all(norm.isfinite() for norm in norms):
            raise InputError(
                f"step {self.step}", "its gradient is not a number", "Lower the rate; the last save is whole"
            )
        phase, within = config.phase_at(self.step)
        falling = phase.final_rate + (1 - phase.final_rate) * (1 + math.cos(math.pi * within / phase.steps)) / 2
        for group in self.optimiser.param_groups:
            group["lr"] = phase.rate * group["share"] * falling * min(1, (within + 1) / (config.run.warm_up + 1))
        self.optimiser.step()
        self.optimiser.zero_grad()
        self.trainer.after_step(self.step)
        return {name: accelerator.reduce(value, "mean").item() for name, value in totals.items()}, tensors[0]

    def _changing(self) -> Tensors:
        trained = {name: value for name, value in self.trainer.named_parameters() if value.requires_grad}
        return trained | dict(self.trainer.named_buffers(recurse=False))

    @torch.no_grad()
    def _save(self, board: Any, sample: Tensors) -> None:
        state = {"version": STATE_VERSION, "identity": self.identity, "step": self.step}
        weights = {name: value.detach() for name, value in self._changing().items()}
        with atomic(self.out / "state.pt") as (draft,):
            torch.save(state | {"weights": weights, "optimiser": self.optimiser.state_dict()}, draft)
        self.trainer.export(self.out)
        with torch.autocast(self.accelerator.device.type, torch.bfloat16, self.config.run.precision == "bf16"):
            board.add_image("sample", self.trainer.picture(sample), self.step, dataformats="HWC")
        board.flush()

    @torch.no_grad()
    def _restore(self) -> int:
        if not (file := self.out / "state.pt").exists():
            if (self.out / f"{self.trainer.name}.safetensors").exists():
                raise InputError(self.out, "holds a result, and no state to go on from", "Choose another folder")
            return 0
        state = read_weights(file, "a run's state")[0]
        if (state.get("version"), state.get("identity")) != (STATE_VERSION, self.identity):
            raise InputError(self.out, "holds a run with other data, models or settings", "Choose another folder")
        for name, value in self._changing().items():
            value.copy_(state["weights"][name])
        self.optimiser.load_state_dict(deepcopy(state["optimiser"]))  # so that the file is no longer mapped
        logger.info(f"Going on from step {state['step']}.")
        return int(state["step"])


def _as_it_is(sample: Any) -> Any:
    return sample
