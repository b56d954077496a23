"""The first stage of a video, preview or realtime: a chain of clips from a panorama or from the end of a video."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import torch
from torch import Tensor

from ..base.device import spare_memory
from ..base.notes import logger
from ..base.settings import RealtimeSettings, SamplerSettings
from ..base.store import Piece, complete, fingerprint
from ..omniroam import cost, pixels
from ..omniroam.clips import Clip, at_own_pace, doubts, shape_clip, split
from ..omniroam.codec import Codec
from ..omniroam.network import Network
from ..omniroam.preview import sample
from ..omniroam.realtime import roll_out
from ..omniroam.solver import noise
from ..omniroam.spec import Spec
from ..panorama.panorama import Panorama
from ..trajectory.trajectory import Trajectory
from ..video.video import Video, read_video
from .rig import Meter, Rig, Take

NORMAL_SPEED = 1.05  # moving sources were at speed 1 in training; a faster clip hands on its last frame only


def plan_clips(path: str | Trajectory, spec: Spec, speed: float | None) -> tuple[list[Clip], list[str]]:
    """The clips of a path or a named shape, and the doubts about them, which are also logged."""
    clips = split(path, spec, speed) if isinstance(path, Trajectory) else [shape_clip(path, spec, speed)]
    notes = doubts(clips, spec)
    for note in notes:
        logger.warning(note)
    return at_own_pace(clips) if spec.stage == "realtime" else clips, notes


def lead_in(source: Panorama | Video, spec: Spec, width: int) -> Tensor:
    """What the first clip continues: one frame, or a whole clip's worth, of which a short video's first is repeated."""
    if isinstance(source, Panorama):
        return pixels.fit(pixels.from_bytes(source.image), width // 2, width)
    moving = spec.stage == "preview" and (source.speed or 1) <= NORMAL_SPEED
    frames = source.frames(max(0, source.count - (spec.frames if moving else 1)))
    fitted = [pixels.fit(pixels.from_bytes(frame), width // 2, width) for frame in frames]
    return torch.cat(fitted[:1] * (spec.frames - len(fitted)) + fitted if len(fitted) > 1 else fitted)


def encode_lead_in(frames: Tensor, codec: Codec, spec: Spec) -> Tensor:
    return codec.encode_still(frames[0], spec.frames) if len(frames) == 1 else codec.encode(frames.split(4))


@dataclass
class Roam:
    rig: Rig
    start: Tensor  # from `lead_in`
    clips: Sequence[Clip]
    seeds: Sequence[int]
    settings: SamplerSettings | RealtimeSettings

    def announce(self) -> bool:
        """Say how long it will take, and whether there is anything to do."""
        spec, width = self.rig.model.spec, self.rig.width
        if isinstance(self.settings, RealtimeSettings):
            work = cost.realtime_work(spec, width, self.settings)
        else:
            work = cost.sampling_work(spec, width, self.settings)
        work += self.rig.codec_work(cost.DECODE + (cost.ENCODE_STILL if len(self.start) == 1 else cost.ENCODE))
        left = sum(not piece.path.exists() for piece in self._pieces)
        self.rig.announce(left, len(self._pieces), "clip", work, at_once=len(self.seeds))
        return bool(left)

    @property
    def speed(self) -> float:
        return max(clip.speed for clip in self.clips)

    @torch.no_grad()
    def run(self) -> list[Take]:
        """One for each seed."""
        complete(self._pieces)
        files, count = [piece.path for piece in self._pieces], len(self.seeds)
        return [Take(files[index::count], self.speed) for index in range(count)]

    @cached_property
    def _pieces(self) -> list[Piece]:
        """Clip by clip, and within a clip seed by seed. A key covers the clips before it too."""
        common = self.rig.key(self.start, self.settings)
        keys = [fingerprint(common, seed) for seed in self.seeds]
        pieces: list[Piece] = []
        for clip in self.clips:
            keys = [fingerprint(key, clip.conditions()) for key in keys]
            pieces += [Piece(self.rig.file(key), partial(self._write, len(pieces) + i)) for i, key in enumerate(keys)]
        return pieces

    @cached_property
    def _meter(self) -> Meter:
        spec = self.rig.model.spec
        steps = spec.latent_frames // spec.block if spec.stage == "realtime" else self.settings.steps
        return Meter(self.rig, len(self._pieces), steps)

    @cached_property
    def _first_source(self) -> Tensor:
        return encode_lead_in(self.start, self._meter.codec, self.rig.model.spec)

    def _memory(self) -> int:
        rig, settings = self.rig, self.settings
        return rig.memory() + (
            cost.history_memory(rig.model, rig.width, settings) if isinstance(settings, RealtimeSettings) else 0
        )

    def _write(self, piece: int, path: Path) -> None:
        rig, (clip, take) = self.rig, divmod(piece, len(self.seeds))
        frames, seed = self.start, self.seeds[take]
        if clip:
            before = self._pieces[piece - len(self.seeds)]
            complete([before])
            video = replace(read_video(before.path), speed=self.clips[clip - 1].speed)
            frames = lead_in(video, rig.model.spec, rig.width)
            seed = int(fingerprint(seed, clip)[:15], 16)
        self._meter.report(piece)
        with rig.model.running(self._memory()) as network:
            source = encode_lead_in(frames, self._meter.codec, rig.model.spec) if clip else self._first_source
            latents = self._sample(piece, network, source, self.clips[clip], seed)
            self._meter.save(latents, self.settings.wrap, path)

    def _sample(self, piece: int, network: Network, source: Tensor, clip: Clip, seed: int) -> Iterator[Tensor]:
        meter, contexts, settings, spec = self._meter, self.rig.contexts, self.settings, self.rig.model.spec
        if isinstance(settings, RealtimeSettings):
            draws = noise(seed, (1, spec.channels, spec.block, *source.shape[3:]))
            crowded = spare_memory(meter.model.device) < self._memory()
            blocks = roll_out(meter.model, network, draws, source, contexts[0], clip.camera(), settings, crowded)
            for index, block in enumerate(blocks, 1):
                meter.report(piece, index)
                yield block
        else:
            start, conditions = next(noise(seed, source.shape)), clip.conditions()
            steps = sample(meter.model, network, start, source, contexts, conditions, settings)
            yield from meter.follow(piece, steps)
