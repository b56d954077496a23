"""Writing 360 video, a frame at a time."""

from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np

from .spherical import tag_spherical

BT709, LIMITED_RANGE = 1, 1  # FFmpeg's codes; untagged, players guess the colours from the size


def write_video(frames: Iterable[np.ndarray], path: Path, height: int, fps: int) -> None:
    """H.264 in MP4, from [height, 2 height, 3] bytes; `height` is even."""
    with path.open("wb") as file, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", fps, {"crf": "17", "preset": "faster"})
        stream.width, stream.height, stream.pix_fmt = 2 * height, height, "yuv420p"
        codec = stream.codec_context
        codec.colorspace = codec.color_primaries = codec.color_trc = BT709
        codec.color_range = LIMITED_RANGE
        for pixels in frames:
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            container.mux(
                stream.encode(frame.reformat(format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG"))
            )
        container.mux(stream.encode())
    tag_spherical(path)
