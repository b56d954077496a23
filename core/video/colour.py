"""Between RGB bytes and a video's own colours."""

from typing import Any

import av
import cv2
import numpy as np

from .hdr import BT2020, HLG, PQ, to_standard

# swscale's BICUBIC, FULL_CHR_H_INT and ACCURATE_RND, the last two of which PyAV 16 has no names for.
# Without them it takes a fast path that repeats chroma and comes out 1.2 levels too dark.
EXACT = 0x4 | 0x2000 | 0x40000
UNTAGGED = 2, 2


def to_rgb(frame: av.VideoFrame, height: int, width: int, light: tuple[int, int] = UNTAGGED) -> np.ndarray:
    """[H, W, 3] bytes, by the frame's own matrix and range. An untagged frame is taken as limited BT.601."""
    # PyAV 16 reads neither tag unless it is handed the range, and a matrix to convert to, which RGB has no use for.
    tags: dict[str, Any] = {"src_color_range": frame.color_range, "dst_colorspace": "ITU601"}
    transfer, primaries = light
    wide = transfer in (PQ, HLG) or primaries == BT2020
    packed, planar, kind = ("rgb48le", "gbrp16le", np.dtype("<u2")) if wide else ("rgb24", "gbrp", np.dtype("u1"))
    if frame.format.is_rgb:  # on the way to planes, some depths would pass through YUV
        pixels: np.ndarray = frame.reformat(width, height, packed, interpolation=EXACT, **tags).to_ndarray()
    else:  # the same values, over three times as fast, since swscale vectorises only this
        green, blue, red = (
            np.ndarray((height, width), kind, memoryview(plane), strides=(plane.line_size, kind.itemsize))
            for plane in frame.reformat(width, height, planar, interpolation=EXACT, **tags).planes
        )
        pixels = cv2.merge([red, green, blue])
    return to_standard(pixels, transfer, primaries) if wide else pixels


def to_yuv(frame: av.VideoFrame) -> av.VideoFrame:
    """Limited BT.709, with each chroma sample in the middle of its four pixels."""
    return frame.reformat(format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG", interpolation=EXACT)
