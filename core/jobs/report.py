"""report.json: what was run, with what, and what each stage cost."""

import platform
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import metadata
from typing import Any, TypeVar

import psutil
import torch

from ..base.version import VERSION

LIBRARIES = (
    "torch",
    "numpy",
    "scipy",
    "numba",
    "embreex",
    "av",
    "pillow",
    "transformers",
    "diffusers",
    "triton",
    "triton-windows",
    "gsplat",
)
Made = TypeVar("Made")


def versions() -> dict[str, str]:
    found = {name: release.version for name in LIBRARIES for release in metadata.distributions(name=name)}
    return {"panoroam": VERSION, "python": platform.python_version(), **found}


def hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{device.type}, {platform.machine()}, {torch.get_num_threads()} threads"


class Stages:
    """Times stages, and samples the memory of the process while they run."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.costs: dict[str, dict[str, Any]] = {}

    def depend_on(self, *inputs: Any) -> None:
        """What the stages from here on are made from. It matters only to `KeptStages`."""

    def kept(self, name: str, make: Callable[[], Made], shared: Any = None) -> Made:
        """A stage that `KeptStages` need not make twice. What it returns may hold parts of `shared`."""
        with self(name):
            return make()

    @contextmanager
    def __call__(self, name: str) -> Iterator[None]:
        process, finished, peak = psutil.Process(), threading.Event(), 0

        def watch() -> None:
            nonlocal peak
            peak = process.memory_info().rss
            while not finished.wait(0.02):
                peak = max(peak, process.memory_info().rss)

        if self.device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(self.device)
        watcher, start = threading.Thread(target=watch, daemon=True), time.perf_counter()
        watcher.start()
        try:
            yield
        finally:
            finished.set()
            watcher.join()
        self.costs[name] = {"seconds": round(time.perf_counter() - start, 2), "peak_ram_gb": round(peak / 1e9, 2)}
        if self.device.type == "cuda":
            self.costs[name]["peak_gpu_gb"] = round(torch.cuda.max_memory_allocated(self.device) / 1e9, 2)
