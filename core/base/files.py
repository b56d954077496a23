"""Reading with clear errors; writing that leaves the whole result or nothing."""

import errno
import hashlib
import json
import os
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from .drafts import Drafts, claim, recover
from .errors import InputError, Setback, causes

NO_SPACE = errno.ENOSPC, errno.EDQUOT
# From those that give no error number: safetensors (the system's words, or its code on Windows), numpy and SQLite.
NO_SPACE_WORDS = re.compile(
    r"No space left|[qQ]uota exceeded|os error 112\b|Not enough free space|\d requested and \d+ written|disk is full"
)
LEAST_SPACE = 2**20  # bytes; with less, any other failure to write is put down to that

_recover_once = cache(recover)  # a folder may get a great many files, one at a time


@contextmanager
def reading(path: Path, kind: str, *failures: type[Exception]) -> Iterator[None]:
    """Turn a parser's complaint about `path`, which should hold `kind`, into an InputError."""
    if not path.exists():
        recover(path.parent)
    if not path.is_file():
        raise InputError(path, "this is a folder" if path.is_dir() else "no such file", f"Give the path of {kind}")
    failures = (OSError, ValueError, EOFError, *failures)
    try:
        yield
    except InputError:
        raise
    except failures as error:
        cure = "If it is damaged or cut short, save or copy it again"
        fault = Setback if isinstance(error, OSError) and error.errno else InputError  # a parser's has no number
        raise fault(path, f"cannot be read as {kind} ({error})", cure) from error


def json_fields(text: str | bytes, subject: str | Path, version: int, example: str) -> dict[str, Any]:
    """Of one of our formats, which is at `version`; none, if the text is not a JSON object."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
            raise InputError(subject, f"has {repeated[0]!r:.60} twice in one place", "Rename or remove one")
        return dict(pairs)

    try:
        fields = json.loads(text, object_pairs_hook=without_repeats)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(subject, f"is not JSON ({error})", example) from error
    if isinstance(fields, dict) and fields.get("version", version) != version:
        cure = f"Write the number {version}, or update PanoRoam"
        raise InputError(subject, f"has version {fields['version']!r:.20}", cure)
    return fields if isinstance(fields, dict) else {}


def require_suffix(path: Path, *suffixes: str) -> None:
    if path.suffix.lower() not in suffixes:
        raise InputError(path, f"only {', '.join(suffixes)} can be written", f"End the name with {suffixes[0]}")


@contextmanager
def reserved(*paths: Path, force: bool) -> Iterator[None]:
    """Round all the work that ends in these files, so as to fail before it, not after."""
    with claimed(*paths):
        require_writable(*paths, force=force)
        yield


@contextmanager
def claimed(*paths: Path) -> Iterator[None]:
    """Refuse if another run is making one of these, and clear up after killed ones. Each takes an open file."""
    with ExitStack() as held:
        held.callback(remove_empty, absent_folders(*paths))
        for path in {path.parent.resolve() / path.name.casefold(): path for path in paths}.values():
            held.enter_context(claim(path))
        for folder in {path.parent for path in paths}:
            recover(folder)
        yield


def require_writable(*paths: Path, force: bool) -> None:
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
def atomic(*paths: Path, obsolete: Sequence[Path] = ()) -> Iterator[list[Path]]:
    """Yield a scratch name for each path. They take the real names together, once all have been written.

    The `obsolete` files and folders go at the same moment.
    """
    new_folders = absent_folders(*paths)
    try:
        with needing_space(paths[0].parent):
            for folder in {path.parent for path in paths}:
                folder.mkdir(parents=True, exist_ok=True)
            _recover_once(paths[0].parent.absolute())
            # Asked again before the drafts are removed, while the disk is still full.
            with Drafts.begin([*paths, *obsolete]) as drafts, needing_space(paths[0].parent):
                yield [drafts.draft(index) for index in range(len(paths))]
                drafts.publish(len(paths))
    except BaseException:
        remove_empty(new_folders)
        raise


def absent_folders(*paths: Path) -> set[Path]:
    return {folder for path in paths for folder in path.absolute().parents if not folder.exists()}


def remove_empty(folders: Iterable[Path]) -> None:
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):  # something else has been put there meanwhile
            folder.rmdir()


@contextmanager
def needing_space(folder: Path | None = None) -> Iterator[None]:
    """Turn a full disk into one InputError, whichever library ran into it."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        said = any(getattr(e, "errno", 0) in NO_SPACE or NO_SPACE_WORDS.search(str(e)) for e in causes(error))
        if not said and not (folder and folder.is_dir() and shutil.disk_usage(folder).free < LEAST_SPACE):
            raise
        subject = folder or getattr(error, "filename", None) or tempfile.gettempdir()
        raise Setback(subject, "the disk is full", "Free some space, and run the same command again") from error


def sha256(*files: Path, skipping: tuple[type[Exception], ...] = ()) -> str:
    """Of their bytes, end to end, less the files that fail in one of those ways."""
    found = hashlib.sha256()
    for file in files:
        with suppress(*skipping), file.open("rb") as opened:
            while block := opened.read(2**20):
                found.update(block)
    return found.hexdigest()


def digest(file: Path) -> str:
    """Of all its bytes."""
    return sha256(file)[:32]
