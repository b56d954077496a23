"""numba, set up once."""

import zlib
from collections.abc import Callable
from typing import Any

import numba

from .version import VERSION

Kernel = Callable[..., Any]

# Everything in "fast" except the promise that there is no NaN or infinity.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}


def _compiler(**options: Any) -> Callable[[Kernel], Kernel]:
    def compile_lazily(function: Kernel) -> Kernel:
        # ComfyUI and pip load one file under two module names, and numba crashes on the other's cache entry.
        # Its cache also misses changes to what a kernel calls in other files, so each release starts afresh.
        function.__qualname__ += f"_{zlib.crc32((function.__module__ + VERSION).encode()):08x}"
        return numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy", **options)(function)

    return compile_lazily


kernel = _compiler()
threaded_kernel = _compiler(parallel=True)
inline = _compiler(inline="always")
prange: Callable[..., range] = numba.prange  # its index is unsigned: cast it before mixing in signed numbers
