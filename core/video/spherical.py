"""Mark an MP4 as 360 video, in both versions of Google's spherical metadata. FFmpeg can write neither."""

import struct
from collections.abc import Callable
from pathlib import Path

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


def _replace(boxes: bytes, route: list[bytes], change: Callable[[bytes], bytes]) -> bytes:
    """Put `change(box)` in place of the box at the end of `route`, and resize those that hold it."""
    start = 0
    while (header := struct.unpack_from(">I4s", boxes, start))[1] != route[0]:
        start += header[0]
    box = boxes[start : start + header[0]]
    if len(route) == 1:
        box = change(box)
    else:
        children = 8 + FIELDS.get(route[0], 0)
        box = _box(route[0], box[8:children] + _replace(box[children:], route[1:], change))
    return boxes[:start] + box + boxes[start + header[0] :]


def tag_spherical(path: Path, codec: str = "h264", stereo: bool = False) -> None:
    """For a file just written: one track, with `moov` last, so that growing it moves no frame."""
    projection = _box(b"proj", _box(b"prhd", bytes(16)) + _box(b"equi", bytes(20)))
    layout = _box(b"st3d", bytes(4) + bytes([stereo]))  # 1 is the left eye above the right
    v2 = layout + _box(b"sv3d", _box(b"svhd", bytes(4) + b"PanoRoam\0") + projection)
    v1 = _box(b"uuid", V1_UUID + V1_XML.format(stereo=V1_STEREO * stereo).encode())
    with path.open("r+b") as file:
        start = 0
        while (header := struct.unpack(">I4sQ", file.read(16)))[1] != b"moov":
            start = file.seek(start + (header[2] if header[0] == 1 else header[0]))
        file.seek(start)
        media = [b"moov", b"trak", b"mdia"]
        moov = _replace(file.read(), [*media, b"minf", b"stbl", b"stsd", *ENTRIES[codec]], lambda box: box + v2)
        file.seek(start)
        file.write(_replace(moov, media, lambda box: box + v1))
