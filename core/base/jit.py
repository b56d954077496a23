"""numba, set up once."""

import sys
import zlib
from collections.abc import Callable
from typing import Any

from .errors import InputError, first_line
from .version import VERSION

try:
    import numba

    FAULT = None
except Exception as error:  # as a rule, another node pack has installed a NumPy that is too new for it
    FAULT = first_line(error)

Kernel = Callable[..., Any]

# Everything in "fast" except the promise that there is no NaN or infinity.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}


def _refuse(*arguments: Any) -> None:
    """In place of every kernel, so that work which calls none still runs."""
    cure = f'Run `"{sys.executable}" -m pip install --upgrade numba`, and restart'
    raise InputError("numba", f"this step needs it, and it cannot be imported ({FAULT})", cure)


def _compiler(**options: Any) -> Callable[[Kernel], Kernel]:
    def compile_lazily(function: Kernel) -> Kernel:
        if FAULT:
            return _refuse
        # ComfyUI and pip load one file under two module names, and numba crashes on the other's cache entry.
        # Its cache also misses changes to what a kernel calls in other files, so each release starts afresh.
        function.__qualname__ += f"_{zlib.crc32((function.__module__ + VERSION).encode()):08x}"
        return numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy", **options)(function)

    return compile_lazily


kernel = _compiler()
threaded_kernel = _compiler(parallel=True)
inline = _compiler(inline="always")
# Its index is unsigned: cast it before mixing in signed numbers.
prange: Callable[..., range] = range if FAULT else numba.prange
