"""Small copies for a browser, which plays neither lossless RGB nor 8K."""

from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from ..base.files import atomic
from ..base.progress import Progress, track
from ..panorama.panorama import Panorama
from .files import LARGEST, write_video
from .video import Video

THUMBNAIL_ROWS = 96


def write_playable(video: Video, path: Path, width: int, progress: Progress) -> None:
    """H.264, no wider than `width`, nor than hardware decoders take."""
    small = replace(video, height=min(video.height, min(width, LARGEST["h264"][0]) // 4 * 2))
    frames = zip(track(video.times, "Encoding", progress), small.frames(), strict=False)
    with atomic(path) as (draft,):
        write_video((frame for _, frame in frames), draft, video.fps)


def write_still(panorama: Panorama, path: Path, width: int) -> None:
    with atomic(path) as (draft,):
        Image.fromarray(panorama.at_most(width).image).save(draft, "JPEG", quality=92, subsampling=0)


def thumbnails(video: Video, wanted: list[int], progress: Progress) -> list[bytes]:
    """A JPEG of each wanted frame, from one pass over the video."""
    small = replace(video, height=min(video.height, THUMBNAIL_ROWS))
    frames = zip(track(range(max(wanted) + 1), "Reading", progress), small.frames(), strict=False)
    found = {index: _jpeg(frame) for index, frame in frames if index in wanted}
    return [found.get(index, b"") for index in wanted]  # a damaged file has fewer frames than it says


def _jpeg(pixels: np.ndarray) -> bytes:
    Image.fromarray(pixels).save(file := BytesIO(), "JPEG", quality=85)
    return file.getvalue()
