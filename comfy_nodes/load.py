"""The node that reads a panorama's file, and what travels with its IMAGE."""

from typing import TYPE_CHECKING, Any, get_args

import torch
from comfy_api.latest import io

from ..core.base.errors import InputError
from ..core.base.notes import logger
from ..core.base.settings import Levelling, PictureSettings, Projection, VideoSettings
from . import host
from .sockets import CATEGORY, number

if TYPE_CHECKING:
    import numpy as np

    from ..core.depth.depth import Depth
    from ..core.panorama.load import Source
    from ..core.panorama.panorama import Panorama

SUFFIXES = ".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".hdr", ".exr", ".avif", ".bmp", ".insp"


def with_source(source: "Source") -> torch.Tensor:
    """An IMAGE that knows how it was made. Stock nodes make new tensors, so that never outlives a change."""
    image: Any = host.as_image(source.panorama.image)
    image.panoroam_source = source
    return image


def source_of(image: torch.Tensor | None) -> "Source | None":
    return getattr(image, "panoroam_source", None)


def panorama_of(image: torch.Tensor) -> "Panorama":
    """With a note if it seems to be something else."""
    from ..core.panorama.recognise import doubt

    if source := source_of(image):
        return source.panorama
    if cause := doubt((panorama := host.as_panorama(image)).image):
        logger.warning(f"The panorama {cause}. Read its file with Load Panorama, which converts it or says what to do.")
    return panorama


def require_placed(depth: "Depth", panorama: torch.Tensor) -> None:
    source = source_of(panorama)
    if source and depth.unplaced and (source.placement.moves or source.removed is not None):
        cure = "Connect Load Panorama to the `panorama` input of Load Panorama Depth"
        raise InputError("depth", "lies as in its file, but the panorama was turned, placed or painted over", cure)


def as_mask(mask: torch.Tensor | None, subject: str) -> "np.ndarray | None":
    """None if it is empty, as Load Image's is for a picture without alpha."""
    if mask is None:
        return None
    if not (marked := mask > 0.5).any():
        if subject != "invented":
            logger.warning(f"`{subject}` marks nothing. For white on black, use the red of Load Image (as Mask).")
        return None
    return host.single_image(marked.reshape(-1, *mask.shape[-2:], 1), subject)[..., 0] > 0


class LoadPanorama(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        files, widest = host.input_files(*SUFFIXES), VideoSettings.limits("width")[1]
        level = "By the file's GPano tags, by its upright edges too, or not at all."
        return io.Schema(
            node_id="PanoRoamLoadPanorama",
            display_name="Load Panorama",
            category=CATEGORY,
            description="Reads a 360 photo, a cropped sweep or an HDRI with its tags, as a whole and level panorama.",
            inputs=[
                io.Combo.Input("file", files, upload=io.UploadType.image, tooltip="In the input folder."),
                number(PictureSettings, "heading", "Degrees right of the picture's centre to face.", step=1),
                number(PictureSettings, "tripod", "Degrees round the picture's lowest point to paint over.", step=1),
                io.Combo.Input("level", list(get_args(Levelling)), tooltip=level),
                number(PictureSettings, "exposure", "Stops, for an .hdr or .exr.", step=0.1, advanced=True),
                io.Combo.Input(
                    "projection", list(get_args(Projection)), advanced=True, tooltip="If `auto` judges it wrongly."
                ),
                number(
                    VideoSettings, "width", "A wider one is reduced to this.", default=widest, step=64, advanced=True
                ),
                io.Mask.Input(
                    "remove", optional=True, tooltip="People or things to paint out, over the file as it is."
                ),
            ],
            outputs=[
                io.Image.Output(display_name="panorama"),
                io.Mask.Output(display_name="invented", tooltip="What was filled in."),
            ],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def fingerprint_inputs(cls, file: str = "", **_: Any) -> Any:
        return host.fingerprint(file)

    @classmethod
    def execute(cls, file: str, width: int, remove: torch.Tensor | None = None, **settings: Any) -> io.NodeOutput:
        from ..core.panorama.load import load_panorama

        with host.showing_notes(cls.hidden.unique_id):
            path, mask = host.input_file(file), as_mask(remove, "remove")
            source = load_panorama(path, PictureSettings(**settings), mask, widest=width)
        image, missing = with_source(source), source.panorama.missing
        invented = torch.zeros(image.shape[:3]) if missing is None else torch.from_numpy(missing)[None].float()
        return io.NodeOutput(image, invented)
