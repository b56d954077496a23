"""From a prompt or a flat photo to a panorama."""

from pathlib import Path
from typing import Any

from ..base.device import choose_device
from ..base.errors import InputError
from ..base.files import atomic, require_suffix, reserved
from ..base.progress import Progress, silent
from ..panorama.files import SUFFIXES, read_colours, write_panorama
from ..panorama.panorama import Panorama
from ..panorama.photo import Photo
from .detail import enlarged
from .scene_options import SceneOptions
from .shelf import Shelf


def read_photo(asked: SceneOptions) -> Photo | None:
    """Also checks that there is something to generate from."""
    asked.pano_settings()
    if asked.photo is not None:
        return Photo(read_colours(Path(asked.photo), "a photo"), asked.photo_settings())
    if not (asked.prompt or "").strip():
        raise InputError("input", "there is nothing to start from", "Give a panorama, --prompt or --photo")
    if asked.fov is not None or asked.pitch is not None:
        raise InputError("fov and pitch", "these describe a photo", "Add --photo, or leave them out")
    return None


def generator_models(asked: SceneOptions) -> list[str]:
    return ["generator"] if asked.generator else ["generator", "lora"]


def generate(asked: SceneOptions, photo: Photo | None, upscale: bool, shelf: Shelf) -> Panorama:
    generator, prompt = shelf.generator(asked.pano_settings()), asked.prompt or ""
    panorama = Panorama(generator.from_photo(photo, prompt) if photo else generator.from_text(prompt))
    del generator
    shelf.clear()
    if upscale:
        panorama = enlarged(panorama, shelf.upscaler(), shelf.progress)
    return photo.extended(panorama.image) if photo else panorama


def pano(
    *,
    out: str | Path,
    width: int | None = None,
    steps: int | None = None,
    force: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> Path:
    """Generate a panorama from `prompt`, or round `photo`, into the file `out`."""
    asked, out = SceneOptions(pano_width=width, pano_steps=steps, **options), Path(out)
    require_suffix(out, *SUFFIXES)
    with reserved(out, force=force):
        photo, upscale = read_photo(asked), asked.settings().upscale
        shelf = Shelf(choose_device(asked.device), asked.models(), progress)
        shelf.check(*generator_models(asked), *["upscaler"] * upscale)
        panorama = generate(asked, photo, upscale, shelf)
        with atomic(out) as (draft,):
            write_panorama(panorama.image, draft, invented=panorama.missing)
    return out
