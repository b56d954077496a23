"""What no camera saw, as an XMP property. Viewers ignore that, whereas they would show alpha as a hole."""

import base64
import io
import re
from pathlib import Path

import numpy as np
from PIL import Image

from ..base.errors import InputError
from .decode import FAILURES

MOST_PIXELS = 4096 * 2048
_PROPERTY = re.compile(rb"""panoroam:Invented\s{0,8}(?:=\s{0,8}["']|>)([^"'<]*)""")  # ExifTool makes it an element


def as_attribute(mask: np.ndarray) -> str:
    Image.fromarray(mask).save(png := io.BytesIO(), "PNG")
    return f'xmlns:panoroam="urn:panoroam:1" panoroam:Invented="{base64.b64encode(png.getvalue()).decode()}" '


def parse_invented(xmp: bytes, subject: Path) -> np.ndarray | None:
    """[H, W], of any size."""
    if not (found := _PROPERTY.search(xmp)):
        return None
    try:
        with Image.open(io.BytesIO(base64.b64decode(found[1])), formats=["PNG"]) as mask:
            if mask.width * mask.height > MOST_PIXELS:
                raise ValueError("it is too large")
            return np.asarray(mask.convert("L")) > 127
    except (OSError, ValueError, Image.DecompressionBombError, *FAILURES) as error:
        cure = "Copy it again, or save it without its XMP"
        raise InputError(subject, "its record of what was invented is damaged", cure) from error
