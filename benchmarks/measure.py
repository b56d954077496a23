"""What the benchmarks share: a row of the table, the clocks, and a count of tensor memory."""

import statistics
import threading
import time
import weakref
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

REPOSITORY = Path(__file__).resolve().parent.parent
ROOM = 11  # a seed that nothing was tuned on
WIDTHS = {"small": 640, "usual": 2048, "large": 6480}  # of panoramas; large has ten times the usual pixels
COMPILED = "data saved to"  # what numba says of each kernel that it compiles, with NUMBA_DEBUG_CACHE set


@dataclass
class Row:
    name: str
    given: str = ""
    cold: float | None = None  # seconds, the first time in a process
    warm: float | None = None  # seconds, after that
    peak: float | None = None  # bytes that the process held
    baseline: tuple[str, float] | None = None  # what else does this, and its seconds
    limit: tuple[str, float] | None = None  # a part of the work that cannot be left out, and its seconds
    note: str = ""


@contextmanager
def watching(pid=None):
    """Yields a list of moments and the bytes that a process held at them, which grows until the block ends."""
    process, finished, samples = psutil.Process(pid), threading.Event(), []

    def watch():
        with suppress(psutil.NoSuchProcess):
            while not (samples and finished.wait(0.02)):
                samples.append((time.time(), process.memory_info().rss))

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield samples
    finally:
        finished.set()
        watcher.join()


def most(samples, start=0.0, end=float("inf")):
    return max((held for moment, held in samples if start <= moment <= end), default=None)


def once(action):
    """Seconds, with whatever a GPU had left to do."""
    start = time.perf_counter()
    action()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def seconds(action, repeats=3):
    """The median, after one call to warm up."""
    once(action)
    return statistics.median(once(action) for _ in range(repeats))


def timed(name, given, action, repeats=3, **beside):
    """A row for a call in this process. `baseline` and `limit` are a name and another call."""
    with watching() as samples:
        cold, warm = once(action), statistics.median(once(action) for _ in range(repeats))
    others = {key: (label, seconds(call, repeats)) for key, (label, call) in beside.items()}
    return Row(name, given, cold, warm, most(samples), **others)


def drain(pieces):
    for _ in pieces:
        pass


class LiveBytes(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.sizes, self.now, self.peak = {}, 0, 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        given = {id(tensor.untyped_storage()) for tensor in tree_leaves((args, kwargs)) if torch.is_tensor(tensor)}
        for storage in (tensor.untyped_storage() for tensor in tree_leaves(result) if torch.is_tensor(tensor)):
            if id(storage) not in given and id(storage) not in self.sizes:
                self.sizes[id(storage)] = storage.nbytes()
                self.now += storage.nbytes()
                weakref.finalize(storage, self.free, id(storage))
        self.peak = max(self.peak, self.now)
        return result

    def free(self, key):
        self.now -= self.sizes.pop(key)


def peak_bytes(action):
    with LiveBytes() as live:
        action()
    return live.peak
