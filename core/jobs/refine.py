"""The second stage of a video: each stretch of a fast, small clip becomes a whole slow, large one."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice, product
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..base.errors import InputError, require_range
from ..base.notes import logger
from ..base.settings import MAX_SEED, MAX_SPEED, ROAM_FPS, SamplerSettings, WalkSettings
from ..base.store import Piece, complete, fingerprint
from ..omniroam import cost, pixels, refine
from ..omniroam.clips import MAX_CLIPS
from ..omniroam.network import Conditions
from ..omniroam.preview import sample
from ..omniroam.solver import noise
from ..omniroam.spec import Spec
from ..sphere.images import resize
from ..video.files import write_video
from ..video.video import Video, read_video
from .rig import Meter, Rig, Take, ignore

PREVIEW_SCALE = 2 / 3  # of refine's size


@dataclass(frozen=True)
class Segments:
    """How a video is cut up. Segments are counted from 1, through all its clips."""

    count: int  # frames of the video
    frames: int  # in a clip
    clips: int
    each: int  # segments in a clip
    speed: float  # of the result
    even: bool = True
    seeds: Mapping[int, int] = field(default_factory=dict)  # for those that do not take the run's seed

    @classmethod
    def plan(
        cls,
        subject: str | Path,
        count: int,
        speed: float | None,
        frames: int,
        final_speed: float | None = None,
        each: int | None = None,
        seeds: Mapping[int, int] | None = None,
        even: bool = True,
    ) -> "Segments":
        """For a video of `count` frames at `speed`, and a model whose clips have `frames`."""
        walk = WalkSettings().override(final_speed=final_speed, segments=each)
        clips = max(1, round((count - 1) / (frames - 1)))
        if not 2 <= count <= MAX_CLIPS * (frames - 1) + 1:
            raise InputError(subject, f"has {count} frame(s)", f"Give from 2 to {MAX_CLIPS * (frames - 1) + 1}")
        if speed is None and each is None:
            raise InputError(subject, "does not say how fast it moves", "Give its speed, or the number of segments")
        stretch = (count - 1) / (clips * (frames - 1))  # retiming to whole clips changes the speed
        each = each or refine.segment_count((speed or 1) * stretch, walk.final_speed)
        refine.windows(each, frames)
        if each > MAX_SPEED:
            logger.warning(f"Refine was trained to slow a clip up to {MAX_SPEED:g} times, not {each}.")
        for number, seed in (seeds or {}).items():
            require_range("segment to redo", number, 1, clips * each)
            require_range("seed", seed, 0, MAX_SEED)
        return cls(count, frames, clips, each, speed * stretch / each if speed else 1, even, seeds or {})

    def __len__(self) -> int:
        return self.clips * self.each

    @property
    def windows(self) -> list[range]:
        return refine.windows(self.each, self.frames, self.even)

    def source_frames(self) -> np.ndarray:
        """For each frame of the result, the fractional frame of the video that it shows."""
        spans = np.concatenate([np.linspace(window[0], window[-1], self.frames)[1:] for window in self.windows])
        shown = np.concatenate([[0], *(spans + clip * (self.frames - 1) for clip in range(self.clips))])
        return shown * (self.count - 1) / shown[-1]

    def middles(self) -> list[int]:
        """For each segment, the frame of the video that it shows halfway through."""
        return [round(frame) for frame in self.source_frames()[self.frames // 2 :: self.frames - 1]]


def _cut_clips(frames: Iterable[np.ndarray], segments: Segments, rig: Rig) -> list[Path]:
    """Lossless files of one clip each, named after their frames. A video of another length is retimed to fit."""
    small = (torch.from_numpy(resize(frame, min(len(frame), rig.width // 2))).float() for frame in frames)
    retimed = pixels.retime(small, segments.count, segments.clips * (segments.frames - 1) + 1)
    timed = (frame.round().byte().numpy() for frame in retimed)
    files, clip = [], list(islice(timed, 1))
    for _ in range(segments.clips):
        clip = [*clip[-1:], *islice(timed, segments.frames - 1)]
        if len(clip) < segments.frames:
            raise InputError("video", f"not all of its {segments.count} frames can be decoded", "Export it again")
        files.append(rig.work / f"source-{fingerprint(clip)}.mp4")
        complete([Piece(files[-1], partial(write_video, clip, fps=ROAM_FPS, lossless=True))])
    return files


def segment_work(rig: Rig, segments: Segments, settings: SamplerSettings) -> cost.Work:
    """Of an average segment, with its share of encoding the clip."""
    spec = rig.model.spec
    work = rig.codec_work(cost.ENCODE * (1 if settings.pool else 1 + cost.TILED) + cost.DECODE * segments.each)
    for window in segments.windows:
        work += cost.sampling_work(spec, rig.width, settings, _stand_ins(window, spec, settings))
    return work * (1 / segments.each)


def _stand_ins(window: range, spec: Spec, settings: SamplerSettings) -> list[int] | None:
    return refine.pool_empty(window, spec.frames) if settings.pool else None


def refine_video(
    frames: Iterable[np.ndarray],
    segments: Segments,
    rig: Rig,
    seed: int,
    settings: SamplerSettings,
    on_done: Callable[[list[bool]], object] = ignore,
) -> Take:
    """`on_done` hears which segments are finished: before each one is made, and at the end."""
    if segments.frames != rig.model.spec.frames:
        raise InputError("segments", "were cut for another model", "Give both the same refine model")
    return _Refine(rig, _cut_clips(frames, segments, rig), segments, seed, settings, on_done).run()


@dataclass
class _Refine:
    rig: Rig
    sources: Sequence[Path]  # from `_cut_clips`
    segments: Segments
    seed: int
    settings: SamplerSettings
    on_done: Callable[[list[bool]], object]
    _encoded: dict[Path, tuple[Tensor, Tensor | None]] = field(default_factory=dict)  # of one clip at a time

    @torch.no_grad()
    def run(self) -> Take:
        left = self._done().count(False)
        self.rig.announce(left, len(self._pieces), "segment", segment_work(self.rig, self.segments, self.settings))
        complete(self._pieces)
        self.on_done(self._done())
        return Take([piece.path for piece in self._pieces], self.segments.speed)

    def _done(self) -> list[bool]:
        return [piece.path.exists() for piece in self._pieces]

    @cached_property
    def _pieces(self) -> list[Piece]:
        common = self.rig.key(self.settings)
        pieces = []
        for index, (source, window) in enumerate(product(self.sources, self.segments.windows)):
            inputs = source, window, self.segments.seeds.get(index + 1, self.seed)
            key = fingerprint(common, source.name, inputs[1:])
            pieces.append(Piece(self.rig.file(key), partial(self._write, index, *inputs)))
        return pieces

    @cached_property
    def _meter(self) -> Meter:
        return Meter(self.rig, len(self._pieces), self.settings.steps)

    def _write(self, piece: int, source: Path, window: range, seed: int, path: Path) -> None:
        rig, meter, settings, spec = self.rig, self._meter, self.settings, self.rig.model.spec
        self.on_done(self._done())
        meter.report(piece)
        with rig.model.running(rig.memory()) as network:
            if source not in self._encoded:
                self._encoded = {source: self._encode(read_video(source))}
            latents, scene = self._encoded[source]
            steps = sample(
                meter.model,
                network,
                next(noise(seed, latents.shape)),
                refine.visible(latents, window, spec.frames),
                rig.contexts,
                Conditions(scene=scene),
                settings,
                _stand_ins(window, spec, settings),
            )
            meter.save(meter.follow(piece, steps), settings.wrap, path)

    def _encode(self, clip: Video) -> tuple[Tensor, Tensor | None]:
        """The clip's latents and its global context."""
        codec, size = self._meter.codec, (self.rig.width // 2, self.rig.width)
        small = round(size[0] * PREVIEW_SCALE), round(size[1] * PREVIEW_SCALE)

        def enlarged() -> Iterator[Tensor]:
            for frame in clip.frames():
                fitted = pixels.fit(pixels.from_bytes(frame), *size)
                yield pixels.degrade(fitted, *small) if self.settings.enlarge == "bicubic" else fitted

        latents = codec.encode(enlarged())
        if not self.rig.model.spec.global_context:
            return latents, None
        if self.settings.pool:
            return latents, refine.global_context(latents)
        soft = torch.cat([pixels.soften(frame, *small).to(codec.dtype) for frame in enlarged()])
        return latents, refine.global_context(codec.encode_tiled(soft, refine.CONTEXT_TILE, refine.CONTEXT_STRIDE))
