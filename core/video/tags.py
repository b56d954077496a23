"""What a video's tags say of its picture. FFmpeg hands them on with each frame, as the structs of libavutil."""

from pathlib import Path

import av
import numpy as np

from ..base.errors import InputError

PACKINGS = {1: "side-by-side", 2: "top-bottom"}  # AVStereo3DType
PROJECTIONS = {1: "a cube map", 2: "part of a sphere", 3: "half a sphere", 4: "flat", 5: "a fisheye"}
Turn = tuple[bool, bool, bool]  # whether to swap rows and columns, and then to reverse the rows, and the columns
UPRIGHT: Turn = False, False, False


def _numbers(frame: av.VideoFrame, kind: str) -> list[int]:
    found = frame.side_data.get(kind)
    return [0] * 9 if found is None else np.frombuffer(bytes(found), np.int32).tolist()


def display_turn(frame: av.VideoFrame) -> Turn:
    """The matrix shows the stored pixel (x, y) at (a x + c y, b x + d y)."""
    a, b, _, c, d, *_ = _numbers(frame, "DISPLAYMATRIX")
    return (True, b < 0, c < 0) if abs(b) > abs(a) else (False, d < 0, a < 0)


def turned(pixels: np.ndarray, turn: Turn) -> np.ndarray:
    swap, rows, columns = turn
    return np.ascontiguousarray((pixels.swapaxes(0, 1) if swap else pixels)[:: 1 - 2 * rows, :: 1 - 2 * columns])


def is_tagged_360(frame: av.VideoFrame, path: Path) -> bool:
    """Raises if it is tagged as anything but one whole sphere."""
    if packing := PACKINGS.get(_numbers(frame, "STEREO3D")[0]):
        raise InputError(path, f"is a {packing} stereo pair", "Export one eye, as an equirectangular video")
    if projection := PROJECTIONS.get(_numbers(frame, "SPHERICAL")[0]):
        raise InputError(path, f"is tagged as {projection}", "Export it as a 360 x 180 degree equirectangular video")
    return frame.side_data.get("SPHERICAL") is not None
