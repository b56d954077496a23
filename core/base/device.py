"""Where torch work runs."""

import torch

from .errors import InputError


def choose_device(name: str = "auto") -> torch.device:
    """`auto` is CUDA or ROCm if present, else the CPU, whose compositor is tuned while Apple's MPS has none."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.zeros(1, device=name).cpu().to(name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError("device", f"torch cannot use {name!r} here", "Use auto, cpu, cuda or cuda:N") from error
