"""Checkpoints: the released pickles, and safetensors that state their own sizes."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor

from ..base.errors import InputError
from ..base.files import atomic, reading
from ..base.settings import Stage
from ..base.text import MISSHAPEN, reading_json
from ..base.weights import read_weights
from .network import Network
from .spec import Spec

VERSION = 1
STATED = "num_heads", "width", "frames", "block", "window", "text_rows"  # the sizes that shapes do not show
HEAD_DIM = 128  # in every released Wan
CONTAINERS = "generator", "generator_ema", "model"
WRAPPING = re.compile(r"_fsdp_wrapped_module\.|^(model\.)?(diffusion_model\.)?")
UNUSED = re.compile(r"(blocks\.\d+\.)?(click_|dir_token_|traj_scale_proj|latent_A_)")
UNUSED_IN_REFINE = re.compile(r"speed_token_|blocks\.\d+\.cam_traj_encoder")
KIND = "an OmniRoam checkpoint"
CURE = "Use Preview/preview.ckpt, Refine/refine.ckpt or Self-forcing/self-forcing.pt from Yuheng02/OmniRoam"


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    spec: Spec
    weights: dict[str, Tensor]  # exactly those of `Network(spec)`

    def network(self, device: torch.device, dtype: torch.dtype) -> Network:
        network = Network(self.spec, device="meta")
        network.load_state_dict({name: value.to(device, dtype) for name, value in self.weights.items()}, assign=True)
        return network.requires_grad_(False)


def require_stage(spec: Spec, stage: Stage, subject: str | Path) -> None:
    if spec.stage != stage:
        raise InputError(subject, f"is the {spec.stage} model", f"The {stage} model is needed here")


def read_base(path: Path, stock: bool = True) -> tuple[Spec, dict[str, Tensor]]:
    """The sizes and all the tensors of a network to train from, which may be `stock` Wan."""
    contents, metadata = read_weights(path, KIND)
    container = next((name for name in CONTAINERS if isinstance(contents.get(name), dict)), None)
    named = contents[container] if container else contents
    weights = {_bare(name): value for name, value in named.items() if isinstance(value, Tensor)}
    if not (stock and "patch_embedding.weight" in weights):
        _require_omniroam(weights, path)
    with reading(path, KIND, *MISSHAPEN):
        return _spec(weights, metadata, path, from_distillation=container in CONTAINERS[:2]), weights


def read_checkpoint(path: Path) -> Checkpoint:
    spec, weights = read_base(path, stock=False)
    unused = [UNUSED, UNUSED_IN_REFINE] if spec.stage == "refine" else [UNUSED]
    weights = {name: value for name, value in weights.items() if not any(rule.match(name) for rule in unused)}
    return Checkpoint(path, spec, _exactly(weights, spec, path))


def write_checkpoint(network: Network, path: Path) -> None:
    stated = {"version": VERSION, "stage": network.spec.stage, **{name: getattr(network.spec, name) for name in STATED}}
    with atomic(path) as (draft,):
        weights = {
            name: value.clone(memory_format=torch.contiguous_format) for name, value in network.state_dict().items()
        }
        save_file(weights, draft, {"panoroam": json.dumps(stated)})


def _bare(name: object) -> str:
    return WRAPPING.sub("", WRAPPING.sub("", str(name)))  # twice, because either wrapper can be outermost


def _require_omniroam(weights: dict[str, Tensor], path: Path) -> None:
    if "blocks.0.projector.weight" in weights:
        return
    if "patch_embedding.weight" in weights:
        cause = "is a stock Wan model, which has no camera control"
    elif any("lora" in name for name in weights):
        cause = "is a LoRA, not a whole model"
    elif any(name.startswith("decoder.") for name in weights):
        cause = "is a VAE"
    elif {"token_embedding.weight", "shared.weight"} & weights.keys():
        cause = "is a text encoder"
    else:
        cause = f"is not {KIND}"
    raise InputError(path, cause, CURE)


def _stage(weights: dict[str, Tensor], path: Path, from_distillation: bool) -> Stage:
    steered = {"blocks.0.cam_traj_encoder.weight", "speed_token_proj.weight"} <= weights.keys()
    if "blocks.0.global_context_encoder.weight" in weights or not steered:
        return "refine"
    if from_distillation or weights["speed_token_scale"].ndim == 1:
        return "realtime"
    # A refine model may keep unused camera keys and lack the global encoder. Only its name then tells it from preview.
    return "refine" if path.name.lower().startswith("refine") else "preview"


def _spec(weights: dict[str, Tensor], metadata: dict[str, str], path: Path, from_distillation: bool) -> Spec:
    dim, channels, _, patch, _ = weights["patch_embedding.weight"].shape
    stated: dict[str, Any] = json.loads(metadata["panoroam"]) if "panoroam" in metadata else {"version": VERSION}
    if stated["version"] != VERSION:
        raise InputError(path, f"has version {stated['version']!r:.20}", "Update PanoRoam")
    stage = stated.get("stage") or _stage(weights, path, from_distillation)
    sizes = {"width": 1440} if stage == "refine" else {}
    sizes |= {name: stated[name] for name in STATED if name in stated}
    if "num_heads" not in sizes:
        sizes["num_heads"] = _heads(path, dim)
    spec = Spec(
        stage,
        dim=dim,
        num_layers=sum(bool(re.fullmatch(r"blocks\.\d+\.modulation", name)) for name in weights),
        ffn_dim=len(weights["blocks.0.ffn.0.weight"]),
        text_dim=weights["text_embedding.0.weight"].shape[1],
        freq_dim=weights["time_embedding.0.weight"].shape[1],
        channels=channels,
        patch=patch,
        global_context=stage == "refine" and "blocks.0.global_context_encoder.weight" in weights,
    )
    return spec.resized(sizes, path)


def _heads(path: Path, dim: int) -> int:
    """From a config.json of the same network beside the file, as Wan's releases have; else as in those releases."""
    config = path.with_name("config.json")
    if config.is_file():
        with reading_json(config, "a model's configuration") as sizes:
            if isinstance(sizes, dict) and sizes.get("dim") == dim and "num_heads" in sizes:
                return sizes["num_heads"]
    if dim % HEAD_DIM:
        cure = f'Put {{"dim": {dim}, "num_heads": N}} in a config.json beside it'
        raise InputError(path, "does not say how many attention heads it has", cure)
    return dim // HEAD_DIM


def _exactly(weights: dict[str, Tensor], spec: Spec, path: Path) -> dict[str, Tensor]:
    expected = Network(spec, device="meta").state_dict()
    if (scale := weights.get("speed_token_scale")) is not None and scale.numel() == 1:
        weights = weights | {"speed_token_scale": scale.reshape(expected["speed_token_scale"].shape)}
    faults = {
        "lacks": expected.keys() - weights.keys(),
        "has no place for": weights.keys() - expected.keys(),
        "has the wrong shape for": {
            n for n in expected.keys() & weights.keys() if expected[n].shape != weights[n].shape
        },
    }
    for fault, names in faults.items():
        if names:
            cause = f"as a {spec.stage} model, it {fault} {len(names)} tensor(s), such as {min(names)}"
            raise InputError(path, cause, CURE)
    return weights
