"""Compiles each Triton kernel of a step for an RTX 30 card, which need not be there, and runs none of them."""

from types import SimpleNamespace

import torch
from triton.backends.compiler import GPUTarget
from triton.runtime import driver
from triton.runtime.jit import JITFunction

from panoroam.core.splat.compositors import triton_gpu as compositor
from panoroam.core.splat.engines import probe, triton_gpu

run = JITFunction.run


def compile_only(kernel, *arguments, grid, warmup, **options):
    run(kernel, *arguments, grid=grid, warmup=True, **options)
    if kernel is triton_gpu._span:  # the next kernels are launched only if some splat touches a tile
        arguments[2].fill_(1)


if __name__ == "__main__":
    card = {
        "get_current_device": int,
        "get_current_stream": int,
        "get_current_target": lambda: GPUTarget("cuda", 86, 32),
    }
    driver.set_active(SimpleNamespace(**card))
    JITFunction.run, probe.composite = compile_only, compositor.composite
    probe.trial(triton_gpu, torch.device("cpu"))
