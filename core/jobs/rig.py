"""What the video stages run with, and what they leave."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from ..base.errors import InputError
from ..base.notes import logger
from ..base.progress import Progress, silent
from ..base.settings import ROAM_FPS, WalkSettings
from ..base.store import fingerprint, process_rank
from ..metrics.video import Seam
from ..omniroam import cost, pixels
from ..omniroam.codec import Codec
from ..omniroam.model import Model, full_context
from ..omniroam.refine import cross_fade
from ..omniroam.solver import Step
from ..omniroam.spec import Spec
from ..video.files import write_video
from ..video.video import read_video

PIECES_VERSION = 1  # raise it when the same inputs come to give other frames
TICK = 0.5  # seconds between chances to cancel, within a step


def ignore(shown: Any) -> None:
    """Show nothing."""


@dataclass(frozen=True)
class Watch:
    progress: Progress = silent
    frames: Callable[[np.ndarray], None] = ignore  # [N, H, W, 3] bytes, as they are decoded
    latents: Callable[[Tensor], None] = ignore  # after each step, what the clip is expected to become


@dataclass(frozen=True)
class Rig:
    model: Model
    codec: Codec
    contexts: Sequence[Tensor]  # the prompt, and for preview and refine the negative prompt
    width: int
    work: Path  # the folder of finished pieces
    watch: Watch

    def key(self, *inputs: Any) -> str:
        contexts = [full_context(context, self.model.spec) for context in self.contexts]
        return fingerprint(PIECES_VERSION, self.model.identity, self.codec.identity, contexts, self.width, inputs)

    def file(self, key: str) -> Path:
        return self.work / f"{self.model.spec.stage}-{key}.mp4"

    def codec_work(self, per_pixel: float) -> cost.Work:
        return cost.codec_work(self.codec, self.model.spec, self.width, per_pixel)

    def memory(self) -> int:
        """Sampling and decoding take turns."""
        sampling = cost.network_memory(self.model.spec, self.width, self.model.dtype)
        return max(sampling, cost.codec_memory(self.codec, self.width))

    def announce(
        self, left: int, pieces: int, unit: str, each: cost.Work, when: str = "", at_once: int = 10**6
    ) -> None:
        """Say how long `left` of the pieces will take, if no more than `at_once` can be made side by side."""
        stage, rounds = self.model.spec.stage.capitalize(), -(-left // min(at_once, process_rank()[1]))
        if left:
            share = f"{left} of {pieces}" if left < pieces else pieces
            wait = cost.in_words(cost.seconds(each * rounds, self.model, self.codec))
            logger.info(f"{stage} will {when}take about {wait}, for {share} {unit}{'s' * (pieces > 1)}.")


def choose_width(spec: Spec, width: int | None) -> int:
    width = spec.width if width is None else WalkSettings(width=width).width
    if width % spec.width_step:
        cure = f"Give a multiple of {spec.width_step}; it was trained at {spec.width}"
        raise InputError("width", f"the {spec.stage} model cannot make a picture {width} wide", cure)
    return width


class Meter:
    """One bar over all the pieces of a stage. Its `model` and `codec` can be cancelled between their layers."""

    def __init__(self, rig: Rig, pieces: int, steps: int) -> None:
        self.rig, self.steps, self.total = rig, steps, pieces * steps
        self.done, self.reported = 0, time.monotonic()
        self.model, self.codec = replace(rig.model, attend=self._attend), copy(rig.codec)
        self.codec.tick = self._tick

    def report(self, piece: int, step: int = 0) -> None:
        self.done, self.reported = piece * self.steps + step, time.monotonic()
        self.rig.watch.progress(self.rig.model.spec.stage.capitalize(), self.done, self.total)

    def follow(self, piece: int, steps: Iterable[Step]) -> Iterator[Tensor]:
        """Run a sampler to its end, and give its latents as one block."""
        for index, step in enumerate(steps, 1):
            self.report(piece, index)
            self.rig.watch.latents(step.clean)
        yield step.latents

    def save(self, latents: Iterable[Tensor], wrap: bool, path: Path) -> None:
        def frames() -> Iterator[np.ndarray]:
            for decoded in map(pixels.to_bytes, self.codec.decode(latents, wrap)):
                self.rig.watch.frames(decoded)
                yield from decoded

        write_video(frames(), path, ROAM_FPS, lossless=True)

    def _tick(self) -> None:
        if time.monotonic() - self.reported > TICK:
            self.report(0, self.done)

    def _attend(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        self._tick()
        return self.rig.model.attend(q, k, v)


@dataclass(frozen=True)
class Take:
    """A video as lossless pieces, of which each ends on the frame that the next begins with."""

    pieces: list[Path]
    speed: float

    def frames(self) -> Iterator[np.ndarray]:
        return cross_fade(read_video(piece).frames() for piece in self.pieces)

    def write(self, path: Path) -> Seam:
        seam = Seam()
        write_video(seam.watch(self.frames()), path, ROAM_FPS, round(self.speed, 3))
        return seam
