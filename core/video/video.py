"""A 360 video in a file, read in pieces."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from ..base.errors import InputError
from ..base.files import reading
from ..base.settings import ROAM_FPS
from ..panorama.panorama import require_equirectangular
from .colour import to_rgb

SUFFIXES = ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi"
CONTAINERS = {"format_whitelist": "mov,matroska,avi"}  # not playlists, which can name other files and addresses
KIND = "a 360 video in MP4, MOV, MKV, WebM or AVI"


@dataclass(frozen=True)
class Video:
    path: Path
    times: list[int]  # of each frame, in the stream's own unit
    height: int  # frames come out [height, 2 height, 3], whatever the shape of the stored pixels
    fps: Fraction
    speed: float | None  # of the walk, if PanoRoam made it

    def frames(self, start: int = 0) -> Iterator[np.ndarray]:
        """Decoding begins at the last key frame before `start`."""
        with _opened(self.path) as (container, stream):
            if start:
                container.seek(self.times[start], stream=stream)
            for frame in container.decode(stream):
                if not start or frame.pts is None or frame.pts >= self.times[start]:
                    yield to_rgb(frame, self.height, 2 * self.height)

    @property
    def count(self) -> int:
        return len(self.times)


def read_video(path: Path) -> Video:
    with _opened(path) as (container, stream):
        require_equirectangular(path, stream.height, round(stream.width * (stream.sample_aspect_ratio or 1)))
        packets = (packet for packet in container.demux(stream) if packet.size)
        stamps = [
            (packet.dts if packet.pts is None else packet.pts, packet.is_discard, packet.is_keyframe)
            for packet in packets
        ]
        first = next((time for time, _, key in stamps if key), math.inf)  # a copy cut before it shows nothing yet
        times = sorted(time for time, trimmed, _ in stamps if time >= first and not trimmed)
        if not times or (len(stamps) < stream.frames and container.format.name != "avi"):  # AVI counts empty frames
            raise InputError(path, f"is cut short, after {len(times)} frames", "Save or copy it again")
        tag = re.fullmatch(r'\{"panoroam_speed": (\d\.?\d*)\}', container.metadata.get("comment", ""))
        fps = stream.average_rate or Fraction(ROAM_FPS)
        return Video(path, times, stream.height // 2 * 2, fps, float(tag[1]) if tag else None)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    with (
        reading(path, KIND, av.FFmpegError),
        path.open("rb") as file,
        av.open(file, "r", container_options=CONTAINERS) as container,
    ):
        if not container.streams.video:
            raise InputError(path, "has no picture", f"Give {KIND}")
        container.streams.video[0].thread_type = "AUTO"
        yield container, container.streams.video[0]
