"""Where torch work runs."""

import math
import os
from functools import cache

import torch

from .errors import InputError, first_line


def choose_device(name: str = "auto") -> torch.device:
    """`auto` is CUDA or ROCm if present, else the CPU, whose compositor is tuned while Apple's MPS has none."""
    if name in ("auto", "cuda") and torch.cuda.is_available():  # under accelerate, each process has its own card
        name = f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % torch.cuda.device_count()}"
    elif name == "auto":
        name = "cpu"
    try:  # this also starts CUDA, which its memory counters need
        return torch.zeros(1, device=name).cpu().to(name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError("device", f"torch cannot use {name!r} here", "Use auto, cpu, cuda or cuda:N") from error


def half_precision(device: torch.device) -> torch.dtype:
    """What networks compute in. Cards without bfloat16 only emulate it, and most CPUs have neither half type."""
    if device.type == "cpu":
        return torch.float32
    if device.type == "cuda" and torch.version.hip is None and torch.cuda.get_device_capability(device) < (8, 0):
        return torch.float16
    return torch.bfloat16


def spare_memory(device: torch.device) -> float:
    """Bytes that this process could still use on a GPU; no limit is known for other devices."""
    if device.type != "cuda":
        return math.inf
    free, total = torch.cuda.mem_get_info(device)
    allowed = total * torch.cuda.get_per_process_memory_fraction(device)
    return min(free + torch.cuda.memory_reserved(device), allowed) - torch.cuda.memory_allocated(device)


@cache
def compiler_fault(device: torch.device) -> str | None:
    """Why torch.compile does not work here, if it does not."""
    try:
        torch.compile(lambda x: x.sin() + 1)(torch.zeros(8, device=device)).cpu()
    except Exception as error:  # Triton or a C compiler can be missing or broken in many ways
        return first_line(error)
    return None
