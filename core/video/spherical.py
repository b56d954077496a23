"""Mark an MP4 as 360 video, in both versions of Google's spherical metadata. FFmpeg can write neither."""

import struct
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from ..base.files import reading

V1_UUID = bytes.fromhex("ffcc8263f8554a938814587a02521fdd")
V1_XML = (
    '<?xml version="1.0"?><rdf:SphericalVideo xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" '
    'xmlns:GSpherical="http://ns.google.com/videos/1.0/spherical/">'
    "<GSpherical:Spherical>true</GSpherical:Spherical><GSpherical:Stitched>true</GSpherical:Stitched>"
    "<GSpherical:StitchingSoftware>PanoRoam</GSpherical:StitchingSoftware>"
    "<GSpherical:ProjectionType>equirectangular</GSpherical:ProjectionType>{stereo}</rdf:SphericalVideo>"
)
V1_STEREO = "<GSpherical:StereoMode>top-bottom</GSpherical:StereoMode>"
FIELDS = {b"stsd": 8, b"avc1": 78, b"hvc1": 78}  # bytes of its own that a box holds before its children
ENTRIES = {"h264": [b"avc1", b"avcC"], "h265": [b"hvc1", b"hvcC"]}  # the sample entry, and the box that v2 follows


def _box(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I4s", 8 + len(body), kind) + body


def _find(boxes: BinaryIO, kind: bytes) -> tuple[int, int]:
    """Where the first box of that kind starts and ends."""
    start, end = 0, boxes.seek(0, 2)
    while start < end:
        boxes.seek(start)
        size, found, large = struct.unpack(">I4sQ", boxes.read(16).ljust(16))
        size = large if size == 1 else size
        if not 8 <= size <= end - start:
            break
        if found == kind:
            return start, start + size
        start += size
    raise ValueError(f"it has no whole {kind.decode()} box")


def _replace(boxes: bytes, route: list[bytes], change: Callable[[bytes], bytes]) -> bytes:
    """Put `change(box)` in place of the box at the end of `route`, and resize those that hold it."""
    start, end = _find(BytesIO(boxes), route[0])
    box = boxes[start:end]
    if len(route) == 1:
        box = change(box)
    else:
        children = 8 + FIELDS.get(route[0], 0)
        box = _box(route[0], box[8:children] + _replace(box[children:], route[1:], change))
    return boxes[:start] + box + boxes[end:]


def tag_spherical(path: Path, codec: str = "h264", stereo: bool = False) -> None:
    """For a file just written: one track, with `moov` last, so that growing it moves no frame."""
    projection = _box(b"proj", _box(b"prhd", bytes(16)) + _box(b"equi", bytes(20)))
    layout = _box(b"st3d", bytes(4) + bytes([stereo]))  # 1 is the left eye above the right
    v2 = layout + _box(b"sv3d", _box(b"svhd", bytes(4) + b"PanoRoam\0") + projection)
    v1 = _box(b"uuid", V1_UUID + V1_XML.format(stereo=V1_STEREO * stereo).encode())
    with reading(path, "an MP4 file"), path.open("rb") as file:
        start, media = file.seek(_find(file, b"moov")[0]), [b"moov", b"trak", b"mdia"]
        moov = _replace(file.read(), [*media, b"minf", b"stbl", b"stsd", *ENTRIES[codec]], lambda box: box + v2)
        moov = _replace(moov, media, lambda box: box + v1)
    with path.open("r+b") as out:
        out.seek(start)
        out.write(moov)
