"""Reading tensors from files that are not trusted."""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open

from .errors import InputError
from .files import reading


def read_weights(path: Path, kind: str) -> tuple[dict[str, Any], dict[str, str]]:
    """The contents and the metadata. Files are mapped, so tensors cost memory only when they are used."""
    if torch.__version__ < "2.6":  # before it, weights_only could be made to run code
        raise InputError("torch", f"{torch.__version__} is too old to load models safely", "Install 2.6 or later")
    with reading(path, kind, RuntimeError, LookupError, SafetensorError):
        if path.stat().st_size < 1000 and path.read_bytes().startswith(b"version https://git-lfs"):
            raise InputError(path, "is only a Git LFS pointer", "Run `git lfs pull`, or download the file itself")
        if path.suffix.lower() in (".safetensors", ".sft"):
            with safe_open(path, "pt") as file:
                return {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
        try:  # files from before torch 1.6 cannot be mapped
            contents = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
        except pickle.UnpicklingError as error:
            cause = "is damaged, or holds more than tensors, so that loading it could run code"
            raise InputError(path, cause, f"Give {kind} that was saved as a plain state dict") from error
    if not isinstance(contents, dict):
        raise InputError(path, f"is not {kind}", "Give a file of named tensors")
    return contents, {}
