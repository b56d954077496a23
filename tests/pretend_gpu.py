"""A device that computes on the CPU and is as strict as Apple's: `meta`, given values while `pretend_gpu` is open.

It refuses float64, operators that torch's own table gives no MPS kernel, and tensors of two devices in one call. It
cannot show that a kernel is right.
"""

import re
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest.mock import patch

import torch
import torchgen
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map

GPU, CPU = torch.device("meta"), torch.device("cpu")
CROSSING = "copy_", "_to_copy", "index", "index_put", "index_put_", "_index_put_impl_"  # may take a CPU tensor


@cache
def without_mps():
    table = Path(torchgen.__file__).with_name("packaged").joinpath("ATen/native/native_functions.yaml")
    entries = {entry.partition("(")[0]: entry for entry in table.read_text("utf-8").split("\n- func: ")[1:]}

    def kernels(entry):
        delegate = re.search(r"structured_delegate: (\S+)", entry)
        return " ".join(re.findall(r"(?m)^    ([\w, ]+):", entry)) + (kernels(entries[delegate[1]]) if delegate else "")

    found = {name: kernels(entry) for name, entry in entries.items()}
    return {
        name for name, keys in found.items() if re.search(r"\bCPU", keys) and not re.search(r"\bMPS|Composite", keys)
    }


class OnGpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        assert values.dtype not in (torch.float64, torch.complex128), "MPS has no float64"
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        self = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=GPU, **layout)
        self.held = values
        return self

    def tolist(self):
        return self.cpu().tolist()

    def __repr__(self):
        return f"OnGpu({list(self.shape)})"

    @classmethod
    def __torch_dispatch__(cls, operator, types, arguments=(), options=None):
        raise AssertionError(f"{operator} ran outside pretend_gpu")


class _Operators(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        options = options or {}
        tensors = [value for value in tree_leaves((arguments, options)) if isinstance(value, torch.Tensor)]
        there, asked = any(isinstance(value, OnGpu) for value in tensors), options.get("device")
        if not there and asked != GPU:
            return operator(*arguments, **options)
        name, plain = operator.__name__.removesuffix(".default"), [t for t in tensors if not isinstance(t, OnGpu)]
        assert name not in without_mps(), f"MPS has no {name}"
        crossing = name.partition(".")[0] in CROSSING and (isinstance(arguments[0], OnGpu) or "copy" in name)
        assert crossing or not there or not any(t.ndim for t in plain), f"{name} got tensors of two devices"
        given, named = tree_map(lambda value: value.held if isinstance(value, OnGpu) else value, (arguments, options))
        result = operator(*given, **named | ({"device": CPU} if asked else {}))
        if asked == CPU or (name == "copy_" and not isinstance(arguments[0], OnGpu)):
            return result
        result = tree_map(lambda value: OnGpu(value) if isinstance(value, torch.Tensor) else value, result)
        return return_and_correct_aliasing(operator, arguments, options, result)


class _Factories(TorchFunctionMode):
    """These drop their values before any operator is called, if the device is `meta`."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        options = options or {}
        if function is torch.Tensor.new_tensor and isinstance(arguments[0], OnGpu):
            return torch.tensor(arguments[1], dtype=arguments[0].dtype).to(GPU)
        if function in (torch.tensor, torch.as_tensor) and str(options.get("device")) == "meta":
            return function(*arguments, **options | {"device": CPU}).to(GPU)
        return function(*arguments, **options)


@contextmanager
def pretend_gpu():
    with patch("torch.is_autocast_enabled", return_value=False), _Factories(), _Operators():  # it knows no `meta`
        yield GPU
