"""Writing video, a frame at a time."""

import json
from collections.abc import Iterable
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path
from typing import cast

import av
import numpy as np

from ..base.notes import logger
from ..base.shots import Codec, View
from .colour import to_yuv
from .spherical import tag_spherical

BT709, LIMITED_RANGE = 1, 1  # FFmpeg's codes; untagged, players guess the colours from the size
CENTRED = {"chroma_sample_location": "center"}  # untagged, colour is shown half a pixel to the left
REPEATABLE = {"x264-params": "cpu-independent=1"}  # else, with AVX-512, equal frames can give unequal files
ENCODERS = {
    "h264": ("libx264", {"crf": "17", "preset": "faster", **REPEATABLE}),
    "h265": ("libx265", {"crf": "18", "preset": "faster", "x265-params": "log-level=none"}),
}
LARGEST = {"h264": (4096, 4096 * 2304), "h265": (8192, 8192 * 4352)}  # side and area that hardware decoders take


def choose_codec(codec: Codec, height: int, width: int) -> Codec:
    fits = {name: max(height, width) <= side and height * width <= area for name, (side, area) in LARGEST.items()}
    if codec == "auto":
        codec = "h264" if fits["h264"] else "h265"
    if not fits[codec]:
        logger.warning(f"{width} x {height} is more than most headsets and phones can play in H.{codec[1:]}.")
    return codec


def write_video(
    frames: Iterable[np.ndarray],
    path: Path,
    fps: int | Fraction,
    speed: float | None = None,
    lossless: bool = False,
    view: View = "360",
    codec: Codec = "auto",
) -> None:
    """An MP4, from [H, W, 3] bytes with even sides. Lossless files are RGB H.264, for other stages and not players."""
    frames = iter(frames)
    first = next(frames)
    codec = "h264" if lossless else choose_codec(codec, *first.shape[:2])
    encoder, options = ENCODERS[codec]
    ahead = list(islice(frames, 2 if codec == "h265" else 0))
    if codec == "h265" and len(ahead) < 2:  # with B-frames, x265 leaves the times of so short a clip uninitialised
        options = options | {"x265-params": f"{options['x265-params']}:bframes=0"}
    with path.open("wb") as file, av.open(file, "w", format="mp4") as container:
        if speed is not None:
            container.metadata["comment"] = json.dumps({"panoroam_speed": speed})
        if lossless:
            stream = container.add_stream("libx264rgb", fps, {"qp": "0", "preset": "ultrafast"})
        else:
            stream = cast(av.VideoStream, container.add_stream(encoder, fps, options | CENTRED))
            context = stream.codec_context
            context.colorspace = context.color_primaries = context.color_trc = BT709
            context.color_range = LIMITED_RANGE
            if codec == "h265":
                context.codec_tag = "hvc1"  # Apple's players refuse FFmpeg's default, hev1
        context = stream.codec_context
        (context.height, context.width), context.pix_fmt = first.shape[:2], "rgb24" if lossless else "yuv420p"
        for pixels in chain([first], ahead, frames):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            container.mux(stream.encode(frame if lossless else to_yuv(frame)))
        container.mux(stream.encode())
    if view != "flat":
        tag_spherical(path, codec, stereo=view == "stereo")
