"""Finished pieces of long work, named after all that went into them. Resuming can therefore never mix two runs."""

import hashlib
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout

from .files import atomic, needing_space

SAMPLED = 256  # values of each weight that identify it


def fingerprint(*things: Any) -> str:
    """Of arrays, tensors, plain values, and any nesting of them in containers and objects."""
    digest = hashlib.sha256()

    def add(thing: Any) -> None:
        if isinstance(thing, torch.Tensor):
            thing = thing.detach().cpu().float().numpy()
        if isinstance(thing, np.ndarray):
            digest.update(f"{thing.dtype}{thing.shape}".encode())
            digest.update(np.ascontiguousarray(thing).data)
        elif isinstance(thing, Mapping):
            add(sorted(thing.items(), key=lambda item: repr(item[0])))
        elif isinstance(thing, set | frozenset):
            add(sorted(map(repr, thing)))
        elif isinstance(thing, list | tuple):
            digest.update(f"[{len(thing)}".encode())
            for item in thing:
                add(item)
        elif hasattr(thing, "__qualname__"):  # a function or a class, whose repr may hold its address
            add(thing.__qualname__)
        elif hasattr(thing, "__dict__"):
            add((type(thing), vars(thing)))
        else:
            digest.update(f"{thing!r};".encode())

    add(things)
    return digest.hexdigest()[:32]


def fingerprint_weights(weights: Mapping[str, torch.Tensor]) -> str:
    """From the start of each tensor: any training changes that, and gigabytes need not be read."""
    return fingerprint({name: value.flatten()[:SAMPLED] for name, value in weights.items()})


def fingerprint_files(path: Path) -> str:
    """Of a model's file or folder, by sizes and times."""
    files = [path] if path.is_file() else sorted(file for file in path.rglob("*") if file.is_file())
    return fingerprint([(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files])


@contextmanager
def locked(path: Path, wait: bool = True) -> Iterator[None]:
    """The system frees the lock when its process dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock"), timeout=-1 if wait else 0):
        yield


def process_rank() -> tuple[int, int]:
    """This process's number and how many there are, as accelerate and torchrun announce them."""
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


@dataclass(frozen=True)
class Piece:
    path: Path
    write: Callable[[Path], None]


def complete(pieces: Sequence[Piece]) -> None:
    """Write those that are missing. Processes that share the folder share the work, and need no other link.

    Each starts on its own share, then takes what is still free, then waits for the rest or redoes it if its maker died.
    """
    rank, processes = process_rank()
    own_first = [piece for _, piece in sorted(enumerate(pieces), key=lambda item: (item[0] - rank) % processes)]
    for wait in False, True:
        for piece in own_first:
            if not piece.path.exists():
                with needing_space(piece.path.parent), suppress(Timeout), locked(piece.path, wait):
                    if not piece.path.exists():
                        _make(piece)


def _make(piece: Piece) -> None:
    start = time.perf_counter()
    with atomic(piece.path) as (draft,):
        piece.write(draft)
        with atomic(piece.path.with_suffix(".seconds")) as (clock,):  # first, since others take a piece at once
            clock.write_text(f"{time.perf_counter() - start:.3f}")


def seconds_taken(path: Path) -> float:
    """To make a piece, in whichever run made it."""
    return float(path.with_suffix(".seconds").read_text())
