"""Between ComfyUI and `core`: types, progress, the device and the folders."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

import folder_paths
import torch
from comfy import model_management
from comfy.utils import ProgressBar
from comfy_api.latest import Types
from server import PromptServer

from ..core.base.errors import InputError, require_finite
from ..core.base.notes import hearing_notes
from ..core.base.progress import Item, Progress
from ..core.splat.splats import Splats
from .names import inside

if TYPE_CHECKING:
    import numpy as np

    from ..core.panorama.panorama import Panorama

WORKING_MEMORY = 3 * 2**30  # bytes of GPU memory that ComfyUI is asked to clear before splat work


def check_cancelled(*progress: object) -> None:
    model_management.throw_exception_if_processing_interrupted()


def cancellable(items: Iterable[Item]) -> Iterator[Item]:
    """For a pass over frames that has no bar of its own."""
    for item in items:
        check_cancelled()
        yield item


def cancellable_layers() -> AbstractContextManager[object]:
    """While it is open, Cancel is heard between the layers of any network: a library's model reports no progress."""
    return torch.nn.modules.module.register_module_forward_pre_hook(check_cancelled)


def progress_bar(bar: ProgressBar | None = None) -> Progress:
    bar = bar or ProgressBar(1)

    def progress(stage: str, done: int, total: int) -> None:
        check_cancelled()  # the bar itself looks only when it redraws
        bar.update_absolute(done, max(total, 1))

    return progress


def showing_notes(node_id: str) -> AbstractContextManager[None]:
    """Write notes and time estimates on the node as they come."""
    lines: list[str] = []

    def show(level: int, line: str) -> None:
        lines.append(line)
        PromptServer.instance.send_progress_text("\n".join(lines), node_id)

    return hearing_notes(show)


def claim_device(memory: int = WORKING_MEMORY) -> torch.device:
    """ComfyUI's GPU, with room made on it; on any other device the CPU's compositor is the quick one."""
    device = model_management.get_torch_device()
    if device.type != "cuda":
        return torch.device("cpu")
    model_management.free_memory(memory, device)
    return device


def single_image(images: torch.Tensor, subject: str) -> "np.ndarray":
    """An IMAGE batch of one to [H, W, 3] in 0..1."""
    if len(images) != 1:
        raise InputError(subject, f"is a batch of {len(images)} images", "Pick one with the Image From Batch node")
    return images[0, ..., :3].expand(-1, -1, 3).float().cpu().numpy()


def as_image(pixels: "np.ndarray") -> torch.Tensor:
    return torch.from_numpy(pixels)[None] / 255


def as_panorama(images: torch.Tensor, subject: str = "panorama") -> "Panorama":
    from ..core.panorama.panorama import Panorama, to_bytes

    require_finite(images, f"The model that made {subject!r}")  # or it would be black
    return Panorama.from_pixels(to_bytes(single_image(images, subject)), subject)


def to_comfy(splats: Splats) -> Types.SPLAT:
    means, scales, quats, opacities, sh = (field[None].contiguous() for field in splats.to_file_frame())
    splat = Types.SPLAT(means, scales, quats, opacities[..., None], sh)
    splat.panoroam_invented = splats.invented  # stock nodes make new objects, so this never outlives a change
    return splat


def from_comfy(splat: Types.SPLAT) -> Splats:
    if len(splat.positions) != 1:
        raise InputError("splat", f"is a batch of {len(splat.positions)} scenes", "Pass them one at a time")
    count = None if splat.counts is None else int(splat.counts[0])
    fields = splat.positions, splat.scales, splat.rotations, splat.opacities[..., 0], splat.sh
    splats = Splats.from_file_frame(*(field[0, :count].float().cpu() for field in fields))
    return replace(splats, invented=getattr(splat, "panoroam_invented", None))


def input_files(*suffixes: str) -> list[str]:
    names, _ = folder_paths.recursive_search(folder_paths.get_input_directory())
    return sorted(Path(name).as_posix() for name in names if name.lower().endswith(suffixes))


def input_file(name: str) -> Path:
    """A workflow is untrusted, so the name may not lead out of the input folder."""
    folder, cure = folder_paths.get_input_directory(), "Put the file there, and choose it from the list"
    path = Path(folder, inside(name, "input", cure))
    if not folder_paths.is_within_directory(folder, str(path)):  # through a link
        raise InputError(name, "is outside ComfyUI's input folder", cure)
    return path


def fingerprint(name: str) -> tuple[int, int] | None:
    """Changes when the named input file does, so that ComfyUI runs the node again."""
    try:
        status = input_file(name).stat()
    except (InputError, OSError):
        return None
    return status.st_mtime_ns, status.st_size


def temporary_file(suffix: str) -> Path:
    """A free name in the folder that ComfyUI empties when it starts."""
    return Path(folder_paths.get_temp_directory(), f"panoroam_{uuid4().hex}{suffix}")


def output_file(prefix: str, suffix: str) -> tuple[Path, str]:
    """The next free numbered name under the output folder, and its subfolder."""
    # Tidied too: with a slash at its end, ComfyUI would count from 1 every time, over the earlier files.
    prefix = inside(prefix or "panoroam", "output", "Give a prefix such as panoroam/scene", f"_{suffix}")
    folder, name, counter, subfolder, _ = folder_paths.get_save_image_path(prefix, folder_paths.get_output_directory())
    return Path(folder, f"{name}_{counter:05}_{suffix}"), subfolder
