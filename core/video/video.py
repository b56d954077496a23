"""A 360 video in a file, read in pieces."""

import math
import re
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import av
import numpy as np

from ..base.errors import InputError
from ..base.files import reading
from ..base.settings import ROAM_FPS
from ..panorama.panorama import require_equirectangular
from .colour import UNTAGGED, to_rgb
from .looks import COLUMNS, require_stitched
from .tags import UPRIGHT, Turn, display_turn, is_tagged_360, turned

CONTAINERS = {"format_whitelist": "mov,matroska,avi"}  # not playlists, which can name other files and addresses
# Cameras leave tags that are not UTF-8, and before version 19 PyAV stops at them.
LENIENT: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}
KIND = "a 360 video in MP4, MOV, MKV, WebM or AVI"
WIDEST, MOST_FRAMES = 16384, 2_000_000
SLACK = 0.25  # seconds by which a whole file may end before its header says
DAMAGED = "Save or copy it again"


@dataclass(frozen=True)
class Video:
    path: Path
    times: list[int]  # of each frame, in the stream's own unit
    height: int  # frames come out [height, 2 height, 3], whatever the shape of the stored pixels
    fps: Fraction  # the mean, if it varies
    speed: float | None  # of the walk, if PanoRoam made it
    turn: Turn = UPRIGHT
    light: tuple[int, int] = UNTAGGED  # its transfer function and primaries
    unit: float = 1.0  # of the times, in seconds

    def between(self, start: float, end: float) -> Iterator[np.ndarray]:
        """The frames from `start` until `end`, in seconds, each rounded down to the unit as ComfyUI does."""
        first, stop = np.searchsorted(self.times, np.trunc(np.array([start, end]) / self.unit))
        if first >= stop:
            raise InputError(self.path, f"has no frames between {start:g} and {end:g} s", "Check how it was trimmed")
        return islice(self.frames(int(first)), int(stop - first))

    def frames(self, start: int = 0) -> Iterator[np.ndarray]:
        """Upright, as a player shows them."""
        size = (2 * self.height, self.height) if self.turn[0] else (self.height, 2 * self.height)
        for frame in self._decoded(start):
            yield turned(to_rgb(frame, *size, self.light), self.turn)

    def _decoded(self, start: int) -> Iterator[av.VideoFrame]:
        """From the last key frame before `start`; or from an earlier one, where frames lean on what is before it."""
        wanted, back = self.times[start], 0
        while True:
            with _opened(self.path) as (container, stream):
                if container.format.name == "avi" and stream.codec_context.has_b_frames:  # it stores no order to show
                    yield from islice(container.decode(stream), start, None)
                    return
                if seeking := start > back:
                    container.seek(self.times[start - back], stream=stream)
                frames = (frame for frame in container.decode(stream) if not start or (frame.pts or 0) >= wanted)
                first = next(frames, None)
                if first is not None and (first.pts == wanted or not seeking):
                    yield from chain([first], frames)
                    return
            if not seeking:
                raise InputError(self.path, f"is damaged at frame {start + 1}", DAMAGED)
            back = 8 + 4 * back

    @property
    def count(self) -> int:
        return len(self.times)


def read_video(path: Path) -> Video:
    """The first frame is decoded, and without 360 tags a key frame in the middle too, since the first may be black."""
    with _opened(path) as (container, stream):
        context = stream.codec_context
        _require_within_limits(path, context.width, context.height, stream.frames)
        # One pass, since every opening of the file costs FFmpeg a key frame.
        census = _Census(container, stream, path)
        decoded = (frame for packet in census.packets() for frame in packet.decode())
        if (first := next(decoded, None)) is None:
            raise InputError(path, "is cut short, or has no frame that can be shown", DAMAGED)
        tagged, light = is_tagged_360(first, path), (context.color_trc, context.color_primaries)
        turn, shown = display_turn(first), (first.height, round(first.width * float(stream.sample_aspect_ratio or 1)))
        height, width = shown[::-1] if turn[0] else shown
        _require_within_limits(path, width, height)

        def look_at(frame: av.VideoFrame) -> None:
            require_stitched(turned(to_rgb(frame, COLUMNS, COLUMNS, light), turn), height, width, path)

        if not tagged:
            look_at(first)
        require_equirectangular(path, height, width)
        times = census.frame_times()
        if not tagged:
            container.seek(times[len(times) // 2], stream=stream)
            look_at(next(container.decode(stream), first))
        tag = re.fullmatch(r'\{"panoroam_speed": (\d\.?\d*)\}', container.metadata.get("comment", ""))
        speed, unit = float(tag[1]) if tag else None, float(stream.time_base)
        return Video(path, times, height // 2 * 2, _rate(stream, times), speed, turn, light, unit)


def _require_within_limits(path: Path, width: int, height: int, frames: int = 0) -> None:
    if max(width, height) > WIDEST or width * height > WIDEST**2 // 2:
        raise InputError(path, f"is {width} x {height}", f"Scale it down to {WIDEST} x {WIDEST // 2} or less")
    if frames > MOST_FRAMES:
        raise InputError(path, f"has over {MOST_FRAMES:,} frames", "Cut out the part that you want")


class _Census:
    """Frames are counted, since some headers have no count, and others count hidden frames."""

    def __init__(self, container: Any, stream: Any, path: Path) -> None:
        self.container, self.stream, self.path = container, stream, path
        self.stamps, self.key, self.broken, self.ends = list[tuple[int, bool]](), math.inf, False, dict[Any, int]()
        self.demuxed = container.demux()

    def packets(self) -> Iterator[Any]:
        """The picture's, from where the last call stopped."""
        for packet in self.demuxed:
            if packet.size and (time := packet.dts if packet.pts is None else packet.pts) is not None:
                self.ends[packet.stream] = max(self.ends.get(packet.stream, time), time + (packet.duration or 0))
                if packet.stream is self.stream:
                    self.stamps.append((time, packet.is_discard))
                    self.key, self.broken = min(self.key, time if packet.is_keyframe else self.key), packet.is_corrupt
                    _require_within_limits(self.path, 0, 0, len(self.stamps))
            if packet.stream is self.stream:
                yield packet

    def frame_times(self) -> list[int]:
        """Of the frames that show; none does before a key frame."""
        deque(self.packets(), 0)
        times = sorted(time for time, trimmed in self.stamps if time >= self.key and not trimmed)
        counted = len(self.stamps) == self.stream.frames
        if not times or self.broken or (not counted and _ends_early(self.container, self.stream, times, self.ends)):
            raise InputError(self.path, f"is cut short, after {len(times)} frames", DAMAGED)
        return times


def _ends_early(container: Any, stream: Any, times: list[int], ends: dict[Any, int]) -> bool:
    """Whether all tracks stop before the header says. The last frame may be held as long as any other."""
    unit = float(stream.time_base)
    # FFmpeg shortens an AVI's duration to fit the file. Its count, which includes empty frames, stays.
    stated = stream.frames * unit if container.format.name == "avi" else (container.duration or 0) / av.time_base
    held = unit * max((later - earlier for earlier, later in pairwise(times)), default=0)
    return max(end * float(track.time_base or 0) for track, end in ends.items()) + held + SLACK < stated


def _rate(stream: Any, times: list[int]) -> Fraction:
    """The header's, unless the frames' own times belie it."""
    stated = Fraction(stream.average_rate.numerator, stream.average_rate.denominator) if stream.average_rate else None
    steps, ticks, unit = len(times) - 1, times[-1] - times[0], float(stream.time_base)
    if stated and (not ticks or abs(steps / stated / unit - ticks) <= 1 + ticks / 1000):
        return stated
    return Fraction(steps / ticks / unit if ticks else 0).limit_denominator(1001) or Fraction(ROAM_FPS)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    """FFmpeg gets an open file, so it takes no name for a pattern or a protocol."""
    with (
        reading(path, KIND, av.FFmpegError),
        path.open("rb") as file,
        av.open(file, "r", container_options=CONTAINERS, **LENIENT) as container,
    ):
        streams = [one for one in container.streams.video if not one.disposition & av.stream.Disposition.attached_pic]
        if not streams or streams[0].codec_context is None:
            raise InputError(path, "has no picture that can be decoded, or is cut short", f"Give {KIND}")
        streams[0].codec_context.thread_type = "AUTO"
        yield container, streams[0]
