"""The colours that a PNG declares without a profile: in cICP, which Pillow does not read, or in cHRM."""

import os
import struct
from pathlib import Path
from typing import Any

import numpy as np

from ..base.errors import InputError
from .tone import SRGB

D65 = 0.3127, 0.329
# By the codes of ITU-T H.273: x and y of red, green, blue and white.
PRIMARIES = {
    1: tuple(SRGB.flat),  # and BT.709
    5: (0.64, 0.33, 0.29, 0.6, 0.15, 0.06, *D65),  # BT.601, 625 lines
    6: (0.63, 0.34, 0.31, 0.595, 0.155, 0.07, *D65),  # BT.601, 525 lines
    9: (0.708, 0.292, 0.17, 0.797, 0.131, 0.046, *D65),  # BT.2020
    12: (0.68, 0.32, 0.265, 0.69, 0.15, 0.06, *D65),  # Display P3
}
UNSPECIFIED = 2
ORDINARY = 1, UNSPECIFIED, 4, 6, 13, 14, 15  # curves: sRGB's, and video's, which count as sRGB's as they do in a video
HDR = {16: "PQ", 18: "HLG"}
CURE = "Save it as sRGB, or as linear light in an .exr or .hdr"


def declared_colours(path: Path, info: dict[Any, Any]) -> tuple[np.ndarray, bool] | None:
    """[4, 2] primaries, and whether black is 16 and white 235. None leaves it to the profile in Pillow's `info`.

    The first that can be followed counts, of cICP, a profile, sRGB and cHRM.
    """
    primaries, curve, _, full = _code_points(path)
    if curve in HDR:
        raise InputError(path, f"is HDR, with the {HDR[curve]} curve", CURE)
    known = curve in ORDINARY and primaries in (*PRIMARIES, UNSPECIFIED)
    if known and (primaries != UNSPECIFIED or not full):
        return np.reshape(PRIMARIES.get(primaries, SRGB), (4, 2)), not full
    if info.get("icc_profile") or "srgb" in info:
        return None
    if not known:
        raise InputError(
            path, f"has colours that cannot be converted (cICP primaries {primaries}, curve {curve})", CURE
        )
    corners = info.get("chromaticity", ())  # white first
    return (np.roll(np.reshape(corners, (4, 2)), -1, 0), False) if len(corners) == 8 else None


def _code_points(path: Path) -> bytes:
    """Primaries, curve, matrix and range."""
    with path.open("rb") as file:
        file.seek(8)
        while True:
            length, name = struct.unpack(">I4s", file.read(8))
            if name == b"IDAT":
                return bytes([UNSPECIFIED, UNSPECIFIED, 0, 1])
            if name == b"cICP" and length == 4:
                return file.read(4)
            file.seek(length + 4, os.SEEK_CUR)
