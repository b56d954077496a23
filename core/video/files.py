"""Writing 360 video, a frame at a time."""

import json
from collections.abc import Iterable
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np

from .spherical import tag_spherical

BT709, LIMITED_RANGE = 1, 1  # FFmpeg's codes; untagged, players guess the colours from the size
REPEATABLE = {"x264-params": "cpu-independent=1"}  # else, with AVX-512, equal frames can give unequal files


def write_video(
    frames: Iterable[np.ndarray], path: Path, fps: int | Fraction, speed: float | None = None, lossless: bool = False
) -> None:
    """H.264 in MP4, from [H, 2H, 3] bytes with H even. Lossless files are RGB, for other stages and not for players."""
    frames = iter(frames)
    first = next(frames)
    with path.open("wb") as file, av.open(file, "w", format="mp4") as container:
        if speed is not None:
            container.metadata["comment"] = json.dumps({"panoroam_speed": speed})
        if lossless:
            stream = container.add_stream("libx264rgb", fps, {"qp": "0", "preset": "ultrafast"})
        else:
            stream = container.add_stream("libx264", fps, {"crf": "17", "preset": "faster", **REPEATABLE})
            codec = stream.codec_context
            codec.colorspace = codec.color_primaries = codec.color_trc = BT709
            codec.color_range = LIMITED_RANGE
        (stream.height, stream.width), stream.pix_fmt = first.shape[:2], "rgb24" if lossless else "yuv420p"
        for pixels in chain([first], frames):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            if not lossless:
                frame = frame.reformat(format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    tag_spherical(path)
