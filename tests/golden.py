"""The released OmniRoam's outputs on tiny weights, and those weights packed as users would have them."""

import json
import os
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import torch
from safetensors.torch import load_file, save_file

from panoroam.core.base.settings import NEGATIVE_PROMPT, REALTIME_PROMPT
from panoroam.core.omniroam.text import cache_file

from conftest import REPOSITORY, required

WEIGHTS = {"preview": "weights_preview", "refine": "weights_refine", "realtime": "weights_self_forcing"}


def folder():
    return required(Path(os.environ.get("PANOROAM_GOLDEN") or REPOSITORY.parent / "shared/golden/omniroam"))


def config():
    return SimpleNamespace(**json.loads((folder() / "config.json").read_text()))


@cache
def tensors(name):
    return load_file(folder() / f"{name}.safetensors")


def release(root):
    """The checkpoints as bfloat16 pickles, laid out and wrapped as on the hub."""
    for stage, name in ("preview", "Preview/preview.ckpt"), ("refine", "Refine/refine.ckpt"):
        _pack(root / name, {key: value.bfloat16() for key, value in tensors(WEIGHTS[stage]).items()})
    student = {f"model._fsdp_wrapped_module.{k}": v.bfloat16() for k, v in tensors(WEIGHTS["realtime"]).items()}
    _pack(root / "Self-forcing/self-forcing.pt", {"generator": student})
    torch.save(tensors("weights_vae"), root / "Wan2.1_VAE.pth")
    return root


def _pack(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(contents, path)
    path.with_name("config.json").write_text(json.dumps({"dim": config().dim, "num_heads": config().num_heads}))


def cache_prompts(prompts_folder, encoder):
    """The golden contexts, filed as the embeddings of the default prompts."""
    contexts = {
        "": tensors("preview")["context_pos"],
        NEGATIVE_PROMPT: tensors("preview")["context_neg"],
        REALTIME_PROMPT: tensors("self_forcing")["context"],
    }
    for prompt, context in contexts.items():
        file = cache_file(prompts_folder, Path(encoder), prompt)
        file.parent.mkdir(parents=True, exist_ok=True)
        save_file({"context": context.clone()}, file)
