"""Every model that PanoRoam can use: where it comes from, on what terms, and where it is on this machine."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import hub
from .errors import InputError, Setback
from .memory import out_of_memory
from .settings import look_up

FOLDERS_VARIABLE, CACHE_VARIABLE = "PANOROAM_MODELS", "PANOROAM_CACHE"
RESEARCH_ONLY = "Adobe Research License: non-commercial research only"
OMNIROAM, WAN = "Yuheng02/OmniRoam", "Wan-AI/Wan2.1-T2V-1.3B"
OUTPAINT = "flux-2-klein-4B-360-erp-outpaint-lora"
LOCAL_CODE_ONLY: dict[str, Any] = {"trust_remote_code": False}  # so that no loader runs a model's own code


@dataclass(frozen=True)
class Download:
    repository: str  # on Hugging Face
    file: str  # or, for a folder, nothing
    size: str  # for a list; the hub is asked for the exact one before fetching
    terms: str
    weights: tuple[str, ...] = ()  # of a folder: patterns, of which each matches something once it is whole

    @property
    def patterns(self) -> list[str]:
        return [self.file] if self.file else ["*.json", "*.txt", "*.jinja", *self.weights]


APACHE, WHOLE = "Apache-2.0", ("model*.safetensors",)
OPEN_CLIP = ("open_clip_model.safetensors",)
JUDGES = {
    "clip": Download("timm/vit_base_patch16_clip_224.openai", "", "0.6 GB", APACHE, OPEN_CLIP),
    "clip-iqa": Download("timm/resnet50_clip.openai", "", "0.4 GB", "MIT", OPEN_CLIP),
    "inception": Download("timm/inception_v3.tv_in1k", "", "0.1 GB", APACHE, WHOLE),
    "lpips": Download("timm/vgg16.tv_in1k", "", "0.6 GB", "BSD-3-Clause", WHOLE),
}
MODELS = {
    "preview": Download(OMNIROAM, "Preview/preview.ckpt", "3-6 GB", RESEARCH_ONLY),
    "refine": Download(OMNIROAM, "Refine/refine.ckpt", "3-6 GB", RESEARCH_ONLY),
    "realtime": Download(OMNIROAM, "Self-forcing/self-forcing.pt", "3-6 GB", RESEARCH_ONLY),
    "vae": Download(WAN, "Wan2.1_VAE.pth", "0.5 GB", APACHE),
    "text-encoder": Download(WAN, "models_t5_umt5-xxl-enc-bf16.pth", "11 GB", APACHE),
    "tokenizer": Download(WAN, "google/umt5-xxl/tokenizer.json", "17 MB", APACHE),
    "wan": Download(WAN, "diffusion_pytorch_model.safetensors", "5.7 GB", APACHE),
    "depth": Download("depth-anything/Depth-Anything-V2-Small-hf", "", "0.1 GB", APACHE, WHOLE),
    "vlm": Download("Qwen/Qwen3-VL-4B-Instruct", "", "9 GB", APACHE, WHOLE),
    "segmenter": Download("facebook/sam-vit-base", "", "0.4 GB", APACHE, WHOLE),
    "labeller": Download("timm/ViT-B-16-SigLIP2", "", "1.5 GB", APACHE, OPEN_CLIP),
    "inpainter": Download(
        "sd2-community/stable-diffusion-2-inpainting",
        "",
        "2.6 GB",
        "CreativeML Open RAIL++-M, which bars some uses; an unofficial mirror",
        tuple(f"{part}/*.fp16.safetensors" for part in ("unet", "vae", "text_encoder")),
    ),
    "upscaler": Download("ai-forever/Real-ESRGAN", "RealESRGAN_x2.pth", "67 MB", "BSD-3-Clause"),
    "generator": Download(
        "black-forest-labs/FLUX.2-klein-base-4B",
        "",
        "16 GB",
        APACHE,
        tuple(f"{part}/*.safetensors" for part in ("transformer", "vae", "text_encoder")),
    ),
    "lora": Download(f"nomadoor/{OUTPAINT}", f"{OUTPAINT}_V1.safetensors", "46 MB", APACHE),
    **JUDGES,
}
GROUPS = {
    "video": ["preview", "refine", "realtime", "vae", "text-encoder", "tokenizer"],
    "scene": ["depth", "vlm", "segmenter", "labeller", "inpainter", "upscaler"],
    "pano": ["generator", "lora"],
}
GROUPS["all"] = [name for group in GROUPS.values() for name in group]  # `wan` is only for training
GROUPS["eval"] = list(JUDGES)


def cache_folder() -> Path:
    return Path(os.environ.get(CACHE_VARIABLE) or Path.home() / ".cache/panoroam")


def folders() -> list[Path]:
    listed = filter(None, os.environ.get(FOLDERS_VARIABLE, "").split(os.pathsep))
    return [*(Path(folder).expanduser() for folder in listed), cache_folder() / "models"]


def find(name: str) -> Path | None:
    """In the models' folders, laid out as on the hub, and then in the hub's cache. Never downloads."""
    model: Download = look_up("model", name, MODELS)
    places = [Path(model.repository, model.file), Path(Path(model.repository).name, model.file)]
    if model.file:
        distinct = name not in ("tokenizer", "wan")  # any model's files have those two names
        places += [Path(model.file)] + [Path(Path(model.file).name)] * distinct
    for path in (folder / place for folder in folders() for place in places):
        if path.is_file() if model.file else path.is_dir():
            return path
    cached = hub.cached(model.repository, model.file)
    return cached if cached and _is_whole(cached, model) else None


def _is_whole(folder: Path, model: Download) -> bool:
    """Every kind of weights is there, and every shard of each."""
    for pattern in model.weights:
        files = list(folder.glob(pattern))
        shards = [int(found[1]) for file in files if (found := re.search(r"-of-(\d+)", file.name))]
        if len(files) < max(shards, default=1):
            return False
    return True


def by_hand(name: str, folder: str | None = None) -> str:
    """Which files to bring from another machine, and where they go."""
    model = MODELS[name]
    place = Path(folder or folders()[0], Path(model.repository).name, Path(model.file).parent)
    return f"{', '.join(model.patterns)} from huggingface.co/{model.repository} into {place}"


def require(*names: str) -> None:
    if missing := [name for name in names if not find(name)]:
        cure = f"Run `panoroam models fetch {' '.join(missing)}`, or put {'; '.join(map(by_hand, missing))}"
        raise InputError(", ".join(missing), "no such model is on this machine", cure)


def locate(name: str, chosen: str | Path | None = None) -> Path:
    if not chosen:
        require(name)
    return Path(chosen or find(name) or "")


def size_on_hub(name: str) -> int:
    """Bytes."""
    with _asking_hub(name) as model:
        return sum(hub.sizes(model.repository, model.patterns).values())


def fetch(name: str) -> Path:
    """Into the hub's cache, which keeps what is already there."""
    with _asking_hub(name) as model:
        return hub.download(model.repository, model.patterns) / model.file


@contextmanager
def loading(source: str | Path, kind: str) -> Iterator[None]:
    """Turn a library's complaint about a model into an InputError."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each library fails in its own ways
        cure = "Check the folder or hub id; if a download was cut short, fetch it again, with --again"
        if out_of_memory(error):
            cure = "Close other programs that use the GPU, choose a smaller model, or run on the CPU"
        raise Setback(source, f"cannot be loaded as {kind} ({hub.complaint(error)})", cure) from None


@contextmanager
def fetching(subject: str, cure: str) -> Iterator[None]:
    """The cause is not chained, here or in `loading`: ComfyUI logs the chain, and it can hold a key."""
    try:
        yield
    except Exception as error:  # from the hub's client, its HTTP library or the disk
        raise Setback(subject, f"could not be fetched ({hub.complaint(error)})", cure) from None


@contextmanager
def _asking_hub(name: str) -> Iterator[Download]:
    model: Download = look_up("model", name, MODELS)
    with fetching(name, f"Try again, which resumes; or put {by_hand(name)}"):
        yield model
