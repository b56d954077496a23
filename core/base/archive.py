"""Our own objects in a file, without pickle: a zip of arrays, and JSON for what holds them. Reading runs no code."""

import json
import sys
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import torch

CORE = __name__.removesuffix("base.archive")  # ComfyUI loads the package under another name
DAMAGED = OSError, EOFError, BadZipFile, ValueError, LookupError, TypeError, RuntimeError


def save(thing: Any, path: Path, shared: Any = None) -> None:
    """Parts of `shared` are only referred to; `load` must be given its like."""
    known, arrays = {id(part): index for index, part in enumerate(_parts(shared))}, dict[str, Any]()

    def encode(part: Any) -> Any:
        if isinstance(part, str | int | float | None) and not isinstance(part, np.generic):
            return part
        if id(part) in known:
            return ["shared", known[id(part)]]
        if isinstance(part, torch.Tensor):
            arrays[str(id(part))] = part.numpy()
            return ["tensor", str(id(part)), part.stride() if all(part.stride()) else None]
        if isinstance(part, np.ndarray | np.generic):
            arrays[str(id(part))] = part
            return ["scalar" if np.isscalar(part) else "array", str(id(part))]
        if isinstance(part, range):
            return ["range", [part.start, part.stop, part.step]]
        if type(part) in (list, tuple, dict):
            items = ([key, value] for key, value in part.items()) if isinstance(part, dict) else part
            return [type(part).__name__, [encode(item) for item in items]]
        if not type(part).__module__.startswith(CORE):
            raise TypeError(f"a {type(part)} cannot be saved")
        return [f"{type(part).__module__.removeprefix(CORE)}:{type(part).__name__}", encode(_fields(part))]

    tree = np.frombuffer(json.dumps(encode(thing)).encode(), np.uint8)
    np.savez(path, tree=tree, **arrays)


def load(path: Path, shared: Any = None) -> Any:
    """Raises one of DAMAGED if the file is missing or not whole."""
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        arrays, known = dict(archive), list(_parts(shared))

    def decode(node: Any) -> Any:
        match node:
            case ["shared", index]:
                return known[index]
            case ["array", name]:
                return arrays[name]
            case ["scalar", name]:
                return arrays[name][()]
            case ["tensor", name, strides]:  # torch rounds a logarithm differently where it can vectorise it
                dense = torch.from_numpy(arrays[name])
                return dense.new_empty_strided(dense.shape, strides or dense.stride()).copy_(dense)
            case ["range", ends]:
                return range(*ends)
            case ["list" | "tuple" | "dict" as kind, items]:
                return {"list": list, "tuple": tuple, "dict": dict}[kind](map(decode, items))
            case [str(name), fields]:
                made: Any = object.__new__(_own_class(name))
                vars(made).update(decode(fields))
                return made
        return node

    return decode(json.loads(arrays["tree"].tobytes()))


def _own_class(name: str) -> type:
    module, _, own = name.partition(":")
    found = vars(sys.modules[CORE + module])[own]
    if not isinstance(found, type) or found.__module__ != CORE + module:
        raise TypeError(f"{name} is not one of our classes")
    return found


def _fields(thing: Any) -> dict[str, Any]:
    """Less those that it works out for itself."""
    fields = vars(thing).items()
    return {name: value for name, value in fields if not isinstance(getattr(type(thing), name, 0), cached_property)}


def _parts(thing: Any) -> Iterator[Any]:
    """It, and all that it holds."""
    yield thing
    own = _fields(thing).values() if type(thing).__module__.startswith(CORE) else ()
    for part in thing if isinstance(thing, list | tuple) else own:
        yield from _parts(part)
