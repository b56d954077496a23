"""Trying a fast kernel beside plain torch: an import that succeeds says little about a GPU."""

from collections.abc import Callable
from typing import Any

import torch

from ..base.memory import out_of_memory


def disagreement(fast: Callable[[], Any], reference: Callable[[], Any]) -> str | None:
    """Why the first does not give the second's tensors; None if it does."""
    try:
        with torch.inference_mode(False), torch.enable_grad():
            torch.testing.assert_close(fast(), reference(), atol=1e-2, rtol=1e-2)
    except Exception as error:  # missing packages, compilers and drivers all fail in their own ways
        if out_of_memory(error):  # that passes, and callers keep the answer for the life of the process
            raise
        return f"{type(error).__name__}: {error}".splitlines()[0]
    return None
