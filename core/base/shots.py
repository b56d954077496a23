"""How `render` films. Flags and node widgets read this, so it imports nothing heavy."""

import math
from dataclasses import dataclass
from typing import Literal

from .errors import InputError
from .settings import Limited, VideoSettings, limited

View = Literal["360", "stereo", "flat"]
Codec = Literal["auto", "h264", "h265"]
DepthPass = Literal["none", "exr", "png"]

FLAT_WIDTH = 1920  # the default for a flat shot


@dataclass(frozen=True)
class ShotSettings(Limited):
    view: View = "360"
    fov: float = limited(80.0, 5.0, 140.0)  # degrees from left to right, of a flat shot
    aspect: str = "16:9"  # of a flat shot
    eye_distance: float = limited(0.064, 0.001, 1.0)  # metres, in stereo
    codec: Codec = "auto"
    png: bool = False  # whether each frame is also kept as a picture
    depth_pass: DepthPass = "none"

    def height(self, width: int) -> int:
        """Of a whole frame. Video takes even sides only."""
        multiple = 2 if self.view == "flat" else 4
        if width % multiple:
            raise InputError("width", f"a {self.view} video cannot be {width} wide", f"Give a multiple of {multiple}")
        if self.view != "flat":
            return width if self.view == "stereo" else width // 2
        height, tallest = 2 * round(width / _ratio(self.aspect) / 2), VideoSettings.limits("width")[1]
        if height > tallest:
            raise InputError("width", f"at {self.aspect}, frames would be {height} high", f"Keep them within {tallest}")
        return height


def _ratio(aspect: str) -> float:
    wide, colon, high = str(aspect).partition(":")
    try:
        ratio = float(wide) / float(high if colon else 1)
    except (ValueError, ZeroDivisionError):
        ratio = math.nan
    if not 1 / 4 <= ratio <= 4:
        raise InputError("aspect", f"{aspect!r:.40} is not a shape from 1:4 to 4:1", "Write it as 16:9, 9:16 or 2.39")
    return ratio
