"""Prompts, their embeddings, and the cache that spares loading an 11 GB encoder."""

import hashlib
import html
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor

from ..base import models
from ..base.errors import InputError, require_finite
from ..base.files import atomic, reading
from ..base.memory import memory_advice
from ..base.progress import Progress, silent
from ..base.store import locked
from ..base.weights import read_weights
from .spec import TEXT_ROWS

Encode = Callable[[list[str]], list[Tensor]]  # cleaned prompts -> [1, tokens, width] for each

WAN_TO_TRANSFORMERS = {
    r"^token_embedding": "shared",
    r"^norm": "encoder.final_layer_norm",
    r"^blocks": "encoder.block",
    r"\.norm1": ".layer.0.layer_norm",
    r"\.attn": ".layer.0.SelfAttention",
    r"\.pos_embedding\.embedding": ".layer.0.SelfAttention.relative_attention_bias",
    r"\.norm2": ".layer.1.layer_norm",
    r"\.ffn\.gate\.0": ".layer.1.DenseReluDense.wi_0",
    r"\.ffn\.fc1": ".layer.1.DenseReluDense.wi_1",
    r"\.ffn\.fc2": ".layer.1.DenseReluDense.wo",
}
KIND = "the umT5 text encoder"


def clean(prompt: str) -> str:
    """As Wan does before it tokenises; full-width commas, for one, become plain ones."""
    import ftfy

    return " ".join(html.unescape(html.unescape(ftfy.fix_text(prompt))).split())


def cache_file(folder: Path, encoder: Path, prompt: str) -> Path:
    return folder / encoder.stem / f"{hashlib.sha256(clean(prompt).encode()).hexdigest()}.safetensors"


def embed(prompts: Sequence[str], folder: Path, encoder: Path, encode: Encode) -> list[Tensor]:
    """From the cache in `folder`; `encode` is called, once, only for what is not there. `encoder` need not exist."""
    stamp = f"{encoder.stat().st_size} {encoder.stat().st_mtime_ns}" if encoder.is_file() else None
    files = {prompt: cache_file(folder, encoder, prompt) for prompt in prompts}

    def cached(file: Path) -> Tensor | None:
        if not file.exists():
            return None
        tensors, metadata = read_weights(file, "a cached prompt, which can be deleted")
        return tensors["context"].clone() if stamp in (None, metadata.get("encoder", stamp)) else None

    with locked(folder / "encoder"):  # of several processes, one loads it
        found = {prompt: context for prompt, file in files.items() if (context := cached(file)) is not None}
        missing = [prompt for prompt in files if prompt not in found]
        for prompt, context in zip(missing, encode(list(map(clean, missing))) if missing else [], strict=True):
            require_finite(context, "The text encoder")
            found[prompt] = context.float().cpu().contiguous()
            with atomic(files[prompt]) as (draft,):
                save_file({"context": found[prompt]}, draft, {"encoder": stamp} if stamp else None)
    return [found[prompt] for prompt in prompts]


def embed_with_files(
    prompts: Sequence[str],
    folder: Path,
    device: torch.device,
    encoder: str | Path | None = None,
    tokenizer: str | Path | None = None,
    progress: Progress = silent,
) -> list[Tensor]:
    """With the given files or the default ones, which are looked for only if a prompt is not cached."""

    def encode(missing: list[str]) -> list[Tensor]:
        return run_umt5(
            missing, models.locate("text-encoder", encoder), models.locate("tokenizer", tokenizer), device, progress
        )

    return embed(
        prompts, folder, Path(encoder or models.find("text-encoder") or models.MODELS["text-encoder"].file), encode
    )


@torch.no_grad()
@memory_advice("The text encoder")
def run_umt5(
    prompts: list[str], encoder: Path, tokenizer: Path, device: torch.device, progress: Progress = silent
) -> list[Tensor]:
    """One layer at a time is on the device, in float32, and nothing is left there afterwards."""
    from tokenizers import Tokenizer

    with reading(tokenizer, "a tokenizer.json", Exception):  # the library raises nothing narrower
        splitter = Tokenizer.from_file(str(tokenizer))
    splitter.enable_truncation(TEXT_ROWS)
    splitter.enable_padding()
    batch = splitter.encode_batch(prompts)
    ids, mask = torch.tensor([row.ids for row in batch]), torch.tensor([row.attention_mask for row in batch])
    network = _load_umt5(encoder)
    blocks = list(network.encoder.block)

    def fetch(block: Any, inputs: Any) -> None:
        progress("Prompt", blocks.index(block), len(blocks))
        block.to(device, torch.float32)

    def drop(block: Any, inputs: Any, output: Any) -> None:
        block.to("meta")

    for block in blocks:
        block.register_forward_pre_hook(fetch)
        block.register_forward_hook(drop)
    network.encoder.final_layer_norm.to(device, torch.float32)
    words = network.shared(ids).to(device, torch.float32)
    states = network(inputs_embeds=words, attention_mask=mask.to(device)).last_hidden_state.cpu()
    progress("Prompt", len(blocks), len(blocks))
    return [state[None, :count] for state, count in zip(states, mask.sum(1), strict=True)]


def _load_umt5(path: Path) -> Any:
    from transformers import UMT5Config, UMT5EncoderModel

    weights = {}
    for name, value in read_weights(path, KIND)[0].items():
        for pattern, replacement in WAN_TO_TRANSFORMERS.items():
            name = re.sub(pattern, replacement, name)
        weights[name] = value
    weights.pop("spiece_model", None)  # ComfyUI's file carries its tokenizer
    layer = "encoder.block.0.layer"
    try:
        buckets, heads = weights[f"{layer}.0.SelfAttention.relative_attention_bias.weight"].shape
        config = UMT5Config(
            vocab_size=len(weights["shared.weight"]),
            d_model=weights["shared.weight"].shape[1],
            d_kv=len(weights[f"{layer}.0.SelfAttention.q.weight"]) // heads,
            d_ff=len(weights[f"{layer}.1.DenseReluDense.wi_0.weight"]),
            num_layers=sum(name.endswith("wi_0.weight") for name in weights),
            num_heads=heads,
            relative_attention_num_buckets=buckets,
        )
        with torch.device("meta"):
            network = UMT5EncoderModel(config)
        network.load_state_dict(weights | {"encoder.embed_tokens.weight": weights["shared.weight"]}, assign=True)
    except (KeyError, RuntimeError) as error:
        cure = "Use models_t5_umt5-xxl-enc-bf16.pth or umt5_xxl_fp16.safetensors"
        raise InputError(path, f"is not {KIND}, or is quantised", cure) from error
    return network.eval()
