"""Running out of GPU memory: do less at once, or say what to lower."""

import gc
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from .errors import Setback

Result = TypeVar("Result")
MAKE_ROOM = "Close other programs that use the GPU, or run on the CPU"
_EXHAUSTED = re.compile(r"out of memory|_ALLOC_FAILED|^Invalid buffer size")  # MPS, Triton, cuBLAS and cuDNN


def out_of_memory(error: BaseException) -> bool:
    """Only torch's CUDA allocator has a class for it, which is named here because torch is slow to import."""
    named = type(error).__name__ == "OutOfMemoryError"
    return isinstance(error, RuntimeError) and (named or bool(_EXHAUSTED.search(str(error))))


@contextmanager
def memory_advice(subject: str, cure: str = MAKE_ROOM) -> Iterator[None]:
    """Round work that cannot be cut smaller; also a decorator."""
    try:
        yield
    except RuntimeError as error:
        if not out_of_memory(error):
            raise
        raise Setback(subject, "ran out of GPU memory", cure) from error


@dataclass
class Portion:
    """How much the GPU is given at once. It halves whenever memory runs out, and stays so for later work."""

    size: int
    least: int = 1

    def run(self, work: Callable[[int], Result]) -> Result:
        """`work(size)`, which must be safe to start again. At the least size, the failure is passed on."""
        import torch

        while True:
            try:
                return work(self.size)
            except RuntimeError as error:
                if self.size <= self.least or not out_of_memory(error):
                    raise
            self.size = max(self.size // 2, self.least)
            gc.collect()  # only here has the traceback let go of the failed attempt's tensors
            torch.cuda.empty_cache()

    def batches(self, count: int, work: Callable[[slice], Result]) -> list[Result]:
        """Of `count` items, in order."""
        results, done = [], 0
        while done < count:
            results.append(self.run(lambda size, start=done: work(slice(start, start + size))))  # type: ignore[misc]
            done += self.size
        return results
