"""Picture files to arrays. Each format's size is checked in its header, before any pixel is decoded."""

import io
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np
from PIL import Image, ImageCms, ImageOps, TiffImagePlugin, UnidentifiedImageError

from ..base.errors import InputError
from ..base.files import reading
from ..base.settings import VIDEO_SUFFIXES
from .panorama import to_bytes
from .png import declared_colours
from .tone import from_primaries, recolour, tone_map

MOST_PIXELS, LONGEST_SIDE = 178_956_970, 32_000  # the most that Pillow opens; within what OpenCV remaps
TOO_LARGE = "Reduce it to 179 megapixels, such as 16384 x 8192"
EXR, RADIANCE, TIFF = b"v/1\x01", b"#?", tuple(TiffImagePlugin.PREFIXES)  # how the files begin
FAILURES = SyntaxError, RuntimeError, KeyError, TypeError, struct.error, cv2.error
COLOUR_CHANNELS, DEPTH_CHANNELS = ("r g b", "y"), ("z", "depth", "distance", "r g b", "y", "v", "r")


@dataclass(frozen=True)
class Picture:
    pixels: np.ndarray  # [H, W, 3] sRGB bytes, upright
    clear: np.ndarray | None = None  # [H, W] where it is transparent, or not a number
    xmp: bytes = b""


def require_size(subject: str | Path, height: int, width: int) -> None:
    if height * width > MOST_PIXELS or max(height, width) > LONGEST_SIDE:
        raise InputError(subject, f"{width} x {height} is too large", TOO_LARGE)


def decode_colours(path: Path, kind: str, stops: float = 0.0) -> Picture:
    """Floats are linear light, and are exposed `stops` brighter than is usual."""
    with _decoding(path, f"{kind} in JPEG, PNG, WebP, TIFF, HDR or EXR"):
        if (light := _floats(path, COLOUR_CHANNELS)) is not None:
            light = np.atleast_3d(light)
            mix = None if (primaries := _primaries(path)) is None else from_primaries(primaries)
            return Picture(tone_map(light, stops, mix), _some(np.isnan(light).any(2)))
        if stops:
            raise InputError(path, "is exposed already", "Leave the exposure at 0: it is for .hdr and .exr files")
        with _upright(path) as picture:
            clear = None
            if picture.has_transparency_data and not picture.mode.startswith("I"):
                clear = _some(np.asarray(picture.convert("RGBA").getchannel("A")) < 128)
            xmp = picture.info.get("xmp", b"")
            declared = declared_colours(path, picture.info) if picture.format == "PNG" else None
            profile = picture.info.get("icc_profile")
            pixels = recolour(_srgb(picture), *declared) if declared else _srgb(picture, profile)
            return Picture(pixels, clear, xmp if isinstance(xmp, bytes) else str(xmp).encode())


def read_picture(path: Path, kind: str) -> np.ndarray:
    """[H, W] or [H, W, 3], upright, as precise as they were stored and with no colour profile applied."""
    with _decoding(path, kind):
        if (values := _floats(path, DEPTH_CHANNELS)) is not None:
            return values
        with _upright(path) as picture:
            if picture.format in ("PNG", "TIFF") and picture.mode in ("RGB", "RGBA"):  # Pillow keeps 8 bits of 16
                return _by_opencv(path)
            return np.array(picture if picture.mode.startswith(("I", "F")) else picture.convert("RGB"))


@contextmanager
def _decoding(path: Path, kind: str) -> Iterator[None]:
    with reading(path, kind, *FAILURES), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")  # of broken EXIF, and of sizes from under 16K
        try:
            yield
        except Image.DecompressionBombError as error:
            raise InputError(path, "is too large", TOO_LARGE) from error
        except UnidentifiedImageError as error:
            if path.suffix.lower() not in VIDEO_SUFFIXES:
                raise
            raise InputError(path, "is a video", f"Give {kind}; `lift` makes a scene from a video") from error


@contextmanager
def _upright(path: Path) -> Iterator[Image.Image]:
    with Image.open(path) as picture:
        require_size(path, picture.height, picture.width)
        picture.load()
        with suppress(OSError, ValueError, *FAILURES):  # broken EXIF leaves the pixels good
            ImageOps.exif_transpose(picture, in_place=True)
        yield picture


def _srgb(picture: Image.Image, profile: bytes | None = None) -> np.ndarray:
    if picture.mode.startswith("I"):
        return np.dstack([to_bytes(np.asarray(picture) / np.float32(65535))] * 3)
    mode = {"L": "L", "LA": "L", "CMYK": "CMYK"}.get(picture.mode, "RGB")
    picture = picture if picture.mode == mode else picture.convert(mode)
    if profile:
        with suppress(ImageCms.PyCMSError):  # a broken profile counts as sRGB, as in browsers
            srgb, intent = ImageCms.createProfile("sRGB"), ImageCms.Intent.RELATIVE_COLORIMETRIC
            picture = ImageCms.profileToProfile(picture, io.BytesIO(profile), srgb, intent, "RGB") or picture
    return np.array(picture if picture.mode == "RGB" else picture.convert("RGB"))


def _floats(path: Path, channels: tuple[str, ...]) -> np.ndarray | None:
    """[H, W] or [H, W, 3], if the file is of a kind that holds floats."""
    with path.open("rb") as file:
        head = file.read(2**16)
        if head.startswith(EXR):
            return _exr(path, channels)
        if head.startswith(RADIANCE):
            if not (size := re.search(rb"\n-Y (\d+) \+X (\d+)\s", head)):
                raise ValueError("its header gives no size, or its rows do not run from the top")
            require_size(path, int(size[1]), int(size[2]))
            if b"\nFORMAT=32-bit_rle_xyze" in head[: size.start()]:
                raise InputError(path, "holds XYZ, not RGB", "Convert it, as with Radiance's `ra_xyze -r`")
            return _by_opencv(path)
        if head.startswith(TIFF):
            tags = _tiff_tags(file, head)
            if 3 in tags.get(TiffImagePlugin.SAMPLEFORMAT, ()):
                require_size(path, tags[TiffImagePlugin.IMAGELENGTH], tags[TiffImagePlugin.IMAGEWIDTH])
                return _by_opencv(path, cv2.IMREAD_UNCHANGED)
    return None


def _tiff_tags(file: BinaryIO, head: bytes) -> TiffImagePlugin.ImageFileDirectory_v2:
    tags = TiffImagePlugin.ImageFileDirectory_v2(head[: 16 if head[2] == 43 else 8])  # 43 is BigTIFF
    file.seek(tags.next)
    tags.load(file)
    return tags


def _primaries(path: Path) -> np.ndarray | None:
    """[4, 2] x and y of red, green, blue and white, if a file of floats states them."""
    import OpenEXR

    with path.open("rb") as file, suppress(OSError, LookupError, TypeError, ValueError):  # none, or broken ones
        if (head := file.read(2**16)).startswith(RADIANCE):  # lines that are indented tell of earlier files
            stated = re.findall(rb"\nPRIMARIES=(.*)", head.partition(b"\n\n")[0])
            return np.array(stated[-1].split(), float).reshape(4, 2)
        if head.startswith(EXR):
            return np.reshape(OpenEXR.File(str(path), header_only=True).header()["chromaticities"], (4, 2))
        if head.startswith(TIFF):
            own: Any = ImageCms.ImageCmsProfile(io.BytesIO(_tiff_tags(file, head)[TiffImagePlugin.ICCPROFILE])).profile
            colours = [own.red_colorant[0], own.green_colorant[0], own.blue_colorant[0]]
            xyz = np.vstack([colours, np.sum(colours, 0)])
            return xyz[:, :2] / xyz.sum(1, keepdims=True)
    return None


def _by_opencv(path: Path, flags: int = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR) -> np.ndarray:
    values = cv2.imdecode(np.fromfile(path, np.uint8), flags)  # on Windows, imread takes no other scripts in paths
    if values is None:
        raise ValueError("its pixels cannot be decoded")
    return values if values.ndim == 2 else values[..., 2::-1]


def _exr(path: Path, choices: tuple[str, ...]) -> np.ndarray:
    """The first of the `choices` of channels that some layer has."""
    import OpenEXR

    headers = [part.header for part in OpenEXR.File(str(path), header_only=True).parts]
    total = 0
    for header in headers:
        width, height = (int(last) - int(first) + 1 for first, last in zip(*header["dataWindow"], strict=True))
        require_size(path, height, width)
        total += height * width * len(header["channels"])
    if total > 4 * MOST_PIXELS:
        raise InputError(path, "has too many layers for its size", "Save the one that you need alone")
    parts = OpenEXR.File(str(path), separate_channels=True).parts
    planes = {name.lower(): channel.pixels for part in parts for name, channel in part.channels.items()}
    # Plain channels first, then a renderer's own names for its picture and its depth.
    layers = sorted({name[: name.rfind(".") + 1] for name in planes}, key=lambda name: (bool(name), name))
    layers = [name for name in layers if re.search("^$|combined|beauty|rgba|depth", name)] or layers
    for names in ([layer + name for name in choice.split()] for choice in choices for layer in layers):
        if all(name in planes for name in names):
            return np.stack([planes[name] for name in names], 2) if len(names) > 1 else planes[names[0]]
    raise ValueError(f"it has none of the channels {', '.join(choices).upper()}" if planes else "it has no pixels")


def _some(mask: np.ndarray) -> np.ndarray | None:
    """A picture that is clear all over uses its alpha for something else."""
    return mask if mask.any() and not mask.all() else None
