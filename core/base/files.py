"""Reading with clear errors; writing that leaves the whole result or nothing."""

import json
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .errors import InputError


@contextmanager
def reading(path: Path, kind: str, *failures: type[Exception]) -> Iterator[None]:
    """Turn a parser's complaint about `path`, which should hold `kind`, into an InputError."""
    if not path.is_file():
        raise InputError(path, "this is a folder" if path.is_dir() else "no such file", f"Give the path of {kind}")
    failures = (OSError, ValueError, EOFError, *failures)
    try:
        yield
    except InputError:
        raise
    except failures as error:
        cure = "If it is damaged or cut short, save or copy it again"
        raise InputError(path, f"cannot be read as {kind} ({error})", cure) from error


def json_fields(text: str | bytes, subject: str | Path, version: int, example: str) -> dict[str, Any]:
    """Of one of our formats, which is at `version`; none, if the text is not a JSON object."""
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(subject, f"is not JSON ({error})", example) from error
    if isinstance(fields, dict) and fields.get("version", version) != version:
        cure = f"Write the number {version}, or update PanoRoam"
        raise InputError(subject, f"has version {fields['version']!r:.20}", cure)
    return fields if isinstance(fields, dict) else {}


def require_suffix(path: Path, *suffixes: str) -> None:
    if path.suffix.lower() not in suffixes:
        raise InputError(path, f"only {', '.join(suffixes)} can be written", f"End the name with {suffixes[0]}")


def check_writable(*paths: Path, force: bool) -> None:
    """Fail before long work, not after it."""
    for path in paths:
        if path.is_dir():
            raise InputError(path, "this is a folder", "Give a file name")
        if path.exists() and not force:
            raise InputError(path, "already exists", "Choose another output, or overwrite it with --force")
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(folder, "this is not a folder that can be written to", "Choose another output")


def check_spared(inputs: Iterable[object], outputs: Iterable[Path]) -> None:
    """Not even --force replaces a file with what is made from it. Inputs that are not names are skipped."""
    replaced = {path.resolve() for path in outputs}
    for name in inputs:
        if isinstance(name, str | Path) and Path(name).resolve() in replaced:
            raise InputError(name, "would be replaced by the result", "Choose another output")


@contextmanager
def atomic(*paths: Path) -> Iterator[list[Path]]:
    """Yield a scratch name for each path. They take the real names only once all have been written."""
    drafts = [path.with_name(f".{uuid.uuid4().hex}{path.suffix}") for path in paths]
    new_folders = {folder for path in paths for folder in path.absolute().parents if not folder.exists()}
    try:
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
        yield drafts
        for draft, path in zip(drafts, paths, strict=True):
            draft.replace(path)
    except BaseException:
        for draft in drafts:
            draft.unlink(missing_ok=True)
        for folder in sorted(new_folders, reverse=True):
            with suppress(OSError):  # something else has been put there meanwhile
                folder.rmdir()
        raise
