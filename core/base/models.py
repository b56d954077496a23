"""Every model that PanoRoam can use: where it comes from, on what terms, and where it is on this machine."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .errors import InputError
from .settings import look_up

FOLDERS_VARIABLE, CACHE_VARIABLE = "PANOROAM_MODELS", "PANOROAM_CACHE"
RESEARCH_ONLY = "Adobe Research License: non-commercial research only"
OMNIROAM, WAN = "Yuheng02/OmniRoam", "Wan-AI/Wan2.1-T2V-1.3B"


@dataclass(frozen=True)
class Download:
    repository: str  # on Hugging Face
    file: str
    size: str  # for a list; the hub is asked for the exact one before fetching
    terms: str


MODELS = {
    "preview": Download(OMNIROAM, "Preview/preview.ckpt", "3-6 GB", RESEARCH_ONLY),
    "refine": Download(OMNIROAM, "Refine/refine.ckpt", "3-6 GB", RESEARCH_ONLY),
    "realtime": Download(OMNIROAM, "Self-forcing/self-forcing.pt", "3-6 GB", RESEARCH_ONLY),
    "vae": Download(WAN, "Wan2.1_VAE.pth", "0.5 GB", "Apache-2.0"),
    "text-encoder": Download(WAN, "models_t5_umt5-xxl-enc-bf16.pth", "11 GB", "Apache-2.0"),
    "tokenizer": Download(WAN, "google/umt5-xxl/tokenizer.json", "17 MB", "Apache-2.0"),
}


def cache_folder() -> Path:
    return Path(os.environ.get(CACHE_VARIABLE) or Path.home() / ".cache/panoroam")


def find(name: str) -> Path | None:
    """In the folders of PANOROAM_MODELS, laid out as on the hub, and then in the hub's cache. Never downloads."""
    from huggingface_hub import try_to_load_from_cache

    model: Download = look_up("model", name, MODELS)
    places = [model.file, f"{model.repository}/{model.file}", f"{Path(model.repository).name}/{model.file}"]
    if name != "tokenizer":  # any model's has that file name
        places.append(Path(model.file).name)
    for folder in filter(None, os.environ.get(FOLDERS_VARIABLE, "").split(os.pathsep)):
        for place in places:
            if (path := Path(folder, place).expanduser()).is_file():
                return path
    cached = try_to_load_from_cache(model.repository, model.file)
    return Path(cached) if isinstance(cached, str) else None


def locate(name: str, chosen: str | Path | None = None) -> Path:
    if (path := Path(chosen) if chosen else find(name)) is None:
        cure = f"Run `panoroam models fetch {name}`, or set {FOLDERS_VARIABLE} to the folder that has it"
        raise InputError(MODELS[name].file, f"the {name} model is not on this machine", cure)
    return path


def size_on_hub(name: str) -> int:
    """Bytes."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    with _asking_hub(name) as model:
        return get_hf_file_metadata(hf_hub_url(model.repository, model.file)).size or 0


def fetch(name: str) -> Path:
    """Into the hub's cache. A broken download is never taken for a whole one."""
    from huggingface_hub import hf_hub_download

    with _asking_hub(name) as model:
        return Path(hf_hub_download(model.repository, model.file))


@contextmanager
def _asking_hub(name: str) -> Iterator[Download]:
    model: Download = look_up("model", name, MODELS)
    try:
        yield model
    except Exception as error:  # from the hub's client, its HTTP library or the disk
        reason = str(error).strip().partition("\n")[0]
        cure = f"Try again, or download it from huggingface.co/{model.repository} into a folder of {FOLDERS_VARIABLE}"
        raise InputError(model.file, f"could not be fetched ({reason})", cure) from error
