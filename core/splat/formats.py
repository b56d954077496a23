"""Reading splats in any format."""

from pathlib import Path

from ..base.errors import InputError
from .axes import from_file, turned
from .dot_splat import read_dot_splat
from .ply import read_ply
from .splats import Splats
from .spz import read_spz

READERS = {".ply": read_ply, ".spz": read_spz, ".splat": read_dot_splat}


def read_splats(path: Path, axes: str = "rdf") -> Splats:
    """By suffix. No format records its `axes`, and nearly all files are right, down, forward."""
    if path.suffix.lower() not in READERS:
        raise InputError(path, "is not a splat file", f"Give one that ends in {', '.join(READERS)}")
    return turned(READERS[path.suffix.lower()](path), from_file(axes).T)
