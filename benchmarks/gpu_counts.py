"""What a step of the fit asks of a GPU, counted on a CPU: launches, waits and memory. None of it is a time."""

from collections import Counter
from itertools import islice, repeat
from unittest.mock import patch

import numpy as np
import torch
from fitting import forced, wall
from measure import Row, peak_bytes
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from panoroam.core.base.progress import silent
from panoroam.core.base.settings import FitSettings
from panoroam.core.sphere.cameras import Camera, look
from panoroam.core.splat.compositors import plain as blending
from panoroam.core.splat.engines import plain
from panoroam.core.splat.fit import Target, fit

CPU = torch.device("cpu")
WAITS = "_local_scalar_dense", "nonzero", "repeat_interleave"  # the host needs a value, or the size of the result
FREE = "empty", "new_empty", "empty_like", "_unsafe_view"


class Calls(TorchDispatchMode):
    """Counts torch's operators, less views and allocations. One operator, such as a sort, can be several kernels."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name = operation.__name__.partition(".")[0]
        self.counts.update(launches=not operation.is_view and name not in FREE, waits=name in WAITS)
        return operation(*args, **kwargs or {})


def run(splats, side, steps):
    known = np.arange(side * side).reshape(side, side) > 0
    target = Target(Camera(np.zeros(3), look(0), side), np.zeros((side, side, 3), np.uint8), known)
    fit(splats, repeat(target), len(splats), FitSettings(steps=steps), CPU, silent)


def calls_in_a_step(engine):
    """With Triton's compositor, under its interpreter. A tensor made from numbers is a copy that waits."""
    from triton.runtime.interpreter import InterpretedFunction

    launch, new_tensor, found = InterpretedFunction.run, torch.Tensor.new_tensor, []

    def counted_launch(*arguments, **options):
        calls.counts.update(launches=1)
        with _disable_current_modes():
            return launch(*arguments, **options)

    def counted_copy(*arguments, **options):
        calls.counts.update(launches=1, waits=1)
        return new_tensor(*arguments, **options)

    for steps in 0, 1:
        with (
            forced("triton", engine),
            patch.object(InterpretedFunction, "run", counted_launch),
            patch.object(torch.Tensor, "new_tensor", counted_copy),
            Calls() as calls,
        ):
            run(wall(20), 16, steps)
        found.append(calls.counts)
    return found[1] - found[0]


def plain_peak(count, side):
    """Bytes of tensors over a step in plain torch, with every splat in view.

    Chunks have a GPU's size. Only the first two are blended, since none is larger and each frees the one before.
    """
    splats, chunks = wall(count), blending._chunks
    with (
        forced("torch", plain),
        patch.object(blending, "CHUNK", blending.GPU_CHUNK),
        patch.object(blending, "_chunks", lambda *arguments: islice(chunks(*arguments), 2)),
    ):
        return peak_bytes(lambda: run(splats, side, 1))


def rows(size, device, folder):
    from panoroam.core.splat.engines import triton_gpu

    for name, engine in {"Triton's kernels": triton_gpu, "torch round Triton's compositor": plain}.items():
        note = "counted on the CPU: launches {launches}, waits {waits}".format(**calls_in_a_step(engine))
        yield Row(f"A step on a GPU, in {name}", note=note)
    given, note = (
        "4,000,000 splats, all in a view 1024 wide",
        "peak is of tensors, counted on the CPU; the goal is 8 GB",
    )
    yield Row("A step on a GPU, in plain torch", given, peak=plain_peak(4_000_000, 1024), note=note)
