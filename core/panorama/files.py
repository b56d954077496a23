"""Reading panoramas and other pictures, and writing panoramas."""

from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from ..base.errors import InputError
from ..base.files import require_suffix
from .decode import decode_colours
from .invented import as_attribute
from .panorama import Panorama, require_equirectangular

SUFFIXES = ".png", ".jpg", ".jpeg", ".webp"  # that can be written
WIDEST_WEBP = 16383
GPANO = (
    '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?><x:xmpmeta xmlns:x="adobe:ns:meta/">'
    '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description rdf:about="" xmlns:GPano="http://ns.google.com/photos/1.0/panorama/" '
    'GPano:ProjectionType="equirectangular" GPano:UsePanoramaViewer="True" GPano:StitchingSoftware="PanoRoam" '
    'GPano:FullPanoWidthPixels="{width}" GPano:FullPanoHeightPixels="{height}" '
    'GPano:CroppedAreaImageWidthPixels="{width}" GPano:CroppedAreaImageHeightPixels="{height}" '
    'GPano:CroppedAreaLeftPixels="0" GPano:CroppedAreaTopPixels="0" '
    '{invented}GPano:PoseHeadingDegrees="0" GPano:PosePitchDegrees="0" GPano:PoseRollDegrees="0"/>'
    '</rdf:RDF></x:xmpmeta><?xpacket end="w"?>'
)


def read_colours(path: Path, kind: str) -> np.ndarray:
    """[H, W, 3] bytes."""
    return decode_colours(path, kind).pixels


def read_panorama(path: Path) -> Panorama:
    """As it is, for frames and data sets. Users' pictures go through `load_panorama`."""
    return Panorama.from_pixels(read_colours(path, "a panorama"), path)


def write_panorama(image: np.ndarray, path: Path, quick: bool = False, invented: np.ndarray | None = None) -> None:
    """[H, 2H, 3] bytes, with the GPano tags that make viewers wrap it. A `quick` PNG is larger."""
    require_suffix(path, *SUFFIXES)
    height, width = image.shape[:2]
    require_equirectangular("panorama", height, width)
    if path.suffix.lower() == ".webp" and width > WIDEST_WEBP:
        raise InputError("panorama", f"WebP cannot hold a picture {width} wide", "Write a JPEG or a PNG")
    xmp = GPANO.format(width=width, height=height, invented="" if invented is None else as_attribute(invented))
    chunks = PngInfo()
    chunks.add_itxt("XML:com.adobe.xmp", xmp)  # each format ignores the others' options
    Image.fromarray(image).save(path, quality=95, xmp=xmp.encode(), pnginfo=chunks, compress_level=1 if quick else 6)
