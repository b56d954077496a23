"""File names from a workflow, which is untrusted and may have been saved on another system."""

import os
import re
from pathlib import PureWindowsPath

from ..core.base.errors import InputError

WINDOWS = os.name == "nt"
# Devices, which exist in every folder; a colon, which names a hidden stream; and endings that Windows drops.
_NOT_ON_WINDOWS = re.compile(
    r'(?i)^(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[\d¹²³]) *(\.|$)|[<>:"|?*\x01-\x1f]|[. ]$'
)


def inside(name: str, folder: str, cure: str, ending: str = "") -> str:
    """`name` with forward slashes, if as text it stays in a folder once `ending` is added.

    This comes before any look at the disk: on Windows, merely resolving a network path contacts its server.
    """
    path = PureWindowsPath(name)
    if path.anchor or ".." in path.parts:
        raise InputError(name, f"is outside ComfyUI's {folder} folder", cure)
    parts = (path.as_posix() + ending).split("/")
    if not path.parts or "\0" in name or (WINDOWS and any(map(_NOT_ON_WINDOWS.search, parts))):
        raise InputError(repr(name), "cannot be a file's name on this system", cure)
    return path.as_posix()
