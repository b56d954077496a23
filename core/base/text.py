"""Files that people write by hand or by script: paths, graphs, poses and configurations."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .errors import InputError
from .files import reading

LONGEST = 2**27  # bytes
MISSHAPEN = LookupError, TypeError, AttributeError, OverflowError, RecursionError  # from JSON of another shape


def read_text(path: Path, kind: str) -> str:
    """UTF-8, or UTF-16 as Windows PowerShell writes it, with or without a byte order mark."""
    with reading(path, kind):
        if (size := path.stat().st_size) > LONGEST:
            raise InputError(path, f"has {size:,} bytes, and the limit is {LONGEST >> 20} MB", f"Give {kind}")
        data = path.read_bytes()
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(path, f"line {line} is not UTF-8 text", f"Give {kind}, saved as UTF-8") from error


@contextmanager
def reading_json(path: Path, kind: str) -> Iterator[Any]:
    """What the file holds. Failing to find the expected things in it is an InputError."""
    with reading(path, kind, *MISSHAPEN):
        yield json.loads(read_text(path, kind))
