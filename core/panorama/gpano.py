"""GPano tags, in which cameras and stitchers say what part of the sphere a picture holds, and how it leans."""

import re
from dataclasses import dataclass

from ..base.errors import InputError

LONGEST = 2**24  # bytes of XMP
LARGEST = 1e7  # of any number
CURE = "Mend or remove its GPano tags, as with ExifTool"
_PREFIX = re.compile(r"""xmlns:([\w.-]{1,32})\s{0,8}=\s{0,8}["']http://ns\.google\.com/photos/1\.0/panorama/?["']""")
_FIELD = re.compile(r"""[<\s]([\w.-]{1,32}):(\w{1,40})\s{0,8}(?:=\s{0,8}["']|>)([^"'<]{0,256})""")
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)


@dataclass(frozen=True)
class Area:
    """In the tags' own pixels, which a resize leaves stale."""

    full_width: float
    full_height: float
    width: float
    height: float
    left: float
    top: float


@dataclass(frozen=True)
class GPano:
    projection: str = "equirectangular"
    area: Area | None = None
    pitch: float = 0.0  # degrees by which the picture's centre is above the horizon
    roll: float = 0.0  # degrees by which the camera's right side dips


def parse_gpano(xmp: bytes) -> GPano | None:
    """None if there are no such tags.

    The text is searched, not parsed as XML: editors leave packets that are padded, cut short or in mixed encodings,
    and this way no entity is ever expanded.
    """
    if len(xmp) > LONGEST:
        raise InputError("XMP", f"is over {LONGEST >> 20} MB long", "Save the picture without its editing history")
    text = _COMMENT.sub("", xmp.replace(b"\0", b"").decode("latin-1"))
    prefixes = {"GPano", *_PREFIX.findall(text)}
    found = (match.groups() for match in _FIELD.finditer(text))
    fields = {name: value.strip() for prefix, name, value in found if prefix in prefixes and value.strip()}
    if not fields:
        return None
    pitch, roll = (_number(fields, f"Pose{name}Degrees") or 0.0 for name in ("Pitch", "Roll"))
    return GPano(fields.get("ProjectionType", GPano.projection).lower(), _area(fields), pitch, roll)


def _area(fields: dict[str, str]) -> Area | None:
    names = "FullPanoWidth", "FullPanoHeight", "CroppedAreaImageWidth", "CroppedAreaImageHeight"
    full_width, full_height, width, height = (_number(fields, f"{name}Pixels") or 0.0 for name in names)
    if min(full_width, width, height) < 1:
        return None
    full_height = full_height if full_height >= 1 else full_width / 2
    left, top = (_number(fields, f"CroppedArea{name}Pixels") for name in ("Left", "Top"))
    left, top = (full_width - width) / 2 if left is None else left, (full_height - height) / 2 if top is None else top
    return Area(full_width, full_height, width, height, left, top)


def _number(fields: dict[str, str], name: str) -> float | None:
    if name not in fields:
        return None
    try:
        value = float(fields[name].replace(",", "."))  # some apps write numbers as the phone's language does
    except ValueError:
        value = LARGEST
    if not abs(value) < LARGEST:
        raise InputError(f"GPano:{name}", f"{fields[name]!r:.30} is not a usable number", CURE)
    return value
