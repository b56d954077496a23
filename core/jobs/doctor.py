"""What works on this machine, found by trying it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ..base.device import choose_device
from ..splat.compositors import probe
from ..splat.engines.probe import triton_fault
from .report import hardware, versions


@dataclass(frozen=True)
class Finding:
    subject: str
    detail: str
    broken: bool = False  # PanoRoam cannot work until it is mended


def doctor(device: str = "auto") -> Iterator[Finding]:
    chosen = choose_device(device)
    yield from (Finding(name, version) for name, version in versions().items())
    yield Finding("device", hardware(chosen))
    for name in probe.COMPOSITORS:
        yield Finding(
            f"{name} compositor", probe.fault(name, chosen) or ("in use" if name == probe.best(chosen) else "works")
        )
    if chosen.type == "cuda":
        yield Finding("triton fitting", triton_fault(chosen) or "in use")
    if chosen.type == "cuda" and probe.best(chosen) == "torch":
        yield Finding("advice", "Fitting is several times faster with Triton: pip install triton-windows (or triton)")
    yield _attempt("ray casting", _cast_room, "embreex and numba")
    yield _attempt("H.264 video", _encode, "av")


def _attempt(subject: str, action: Callable[[], object], packages: str) -> Finding:
    try:
        action()
    except Exception as error:  # a broken install can fail in any way, and saying how is the point
        return Finding(subject, f"{type(error).__name__}: {error}. Reinstall {packages} with pip.", broken=True)
    return Finding(subject, "works")


def _cast_room() -> None:
    from ..rooms.generate import generate_room

    generate_room(0).panorama(np.zeros(3), 8)


def _encode() -> None:
    from ..video.files import write_video

    with TemporaryDirectory() as folder:
        write_video([np.zeros((32, 64, 3), np.uint8)], Path(folder, "probe.mp4"), 30)
