"""Reading panoramas and other pictures."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ..base.files import reading
from .panorama import Panorama, to_bytes


def read_picture(path: Path, kind: str) -> np.ndarray:
    """[H, W, 3] bytes, upright; or [H, W] for grey with more than 8 bits, in the type it was stored in."""
    with reading(path, kind, SyntaxError, Image.DecompressionBombError), warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # it starts below a 16K panorama
        with Image.open(path) as picture:
            ImageOps.exif_transpose(picture, in_place=True)
            return np.array(picture if picture.mode.startswith(("I", "F")) else picture.convert("RGB"))


def read_colours(path: Path, kind: str) -> np.ndarray:
    """[H, W, 3] bytes."""
    pixels = read_picture(path, f"{kind} in JPEG, PNG, WebP or TIFF")
    if pixels.ndim == 2:
        pixels = np.dstack([to_bytes(pixels if pixels.dtype.kind == "f" else pixels / np.float32(65535))] * 3)
    return pixels


def read_panorama(path: Path) -> Panorama:
    return Panorama.from_pixels(read_colours(path, "a panorama"), path)
