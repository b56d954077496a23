"""Telling unstitched and stereo footage from a panorama, where no tag does."""

from pathlib import Path

import cv2
import numpy as np

from ..base.errors import InputError
from ..panorama.recognise import COLUMNS, fisheyes, is_stacked

OVERRULE = "If it is one whole sphere already, tag it as 360 video"


def require_stitched(square: np.ndarray, height: int, width: int, path: Path) -> None:
    """`square` is a frame that is shown at that size, squeezed to [COLUMNS, COLUMNS, 3] bytes."""
    grey, aspect = cv2.cvtColor(square, cv2.COLOR_RGB2GRAY).astype(np.float32), width / height
    if width < COLUMNS or not 0.98 < aspect < 2.1:
        return
    if aspect > 1.7 and fisheyes(grey, aspect):
        raise InputError(path, "is dual fisheye footage", f"Stitch it in the camera's app. {OVERRULE}")
    if is_stacked(grey, square, aspect):
        raise InputError(path, "looks like a top-bottom stereo pair", f"Crop it to its upper half. {OVERRULE}")
