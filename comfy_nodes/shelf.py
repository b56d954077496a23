"""Models that ComfyUI has no loader for. A workflow can name only a folder under models/panoroam, or the default."""

from pathlib import Path
from typing import TYPE_CHECKING

import folder_paths
from comfy_api.latest import io

from ..core.base.errors import InputError
from . import host

if TYPE_CHECKING:
    from ..core.jobs.shelf import Shelf

KIND, DEFAULT, NONE = "panoroam", "default", "none"
folder_paths.add_model_folder_path(KIND, str(Path(folder_paths.models_dir, KIND)))


def _entries(files: bool) -> dict[str, Path]:
    found = (entry for folder in folder_paths.get_folder_paths(KIND) for entry in Path(folder).glob("*"))
    return {entry.name: entry for entry in sorted(found) if entry.is_file() == files}


def model_input(name: str, meaning: str, first: tuple[str, ...] = (DEFAULT,), files: bool = False) -> io.Input:
    default = f" {DEFAULT} is the one of `panoroam models`." * (DEFAULT in first)
    return io.Combo.Input(name, [*first, *_entries(files)], tooltip=f"{meaning}, from models/panoroam.{default}")


def make_shelf(memory: int = host.WORKING_MEMORY, **choices: str) -> "Shelf":
    """With room made on the GPU. The models live only as long as the node runs."""
    from ..core.base import models
    from ..core.jobs.shelf import Shelf

    chosen: dict[str, str | Path] = {}
    for name, choice in choices.items():
        entries = _entries(files=name == "adapter")
        if choice == DEFAULT:  # one that was put there under its own name will do
            repository = models.MODELS[name].repository
            if (choice := Path(repository).name) not in entries and not models.find(name):
                cure = f"Put {models.by_hand(name, f'models/{KIND}')}"
                raise InputError(f"The {name} model", "is not on this machine", cure)
        elif choice != NONE and choice not in entries:
            raise InputError(choice, "is not in models/panoroam", "Choose one from the list")
        if choice in entries:
            chosen[name] = entries[choice]
    return Shelf(host.claim_device(memory), chosen, host.progress_bar())
