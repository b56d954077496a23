"""Nodes that let the stock loaders and samplers make a panorama with no seam."""

from typing import TYPE_CHECKING, Any

import torch
from comfy import patcher_extension
from comfy_api.latest import io

from ..core.base.errors import InputError
from ..core.base.settings import PanoSettings, PhotoSettings
from ..core.panorama.seam import extend, fold, margin_for
from . import host
from .load import with_source
from .sockets import CATEGORY, PhotoSocket, number

if TYPE_CHECKING:
    from ..core.panorama.photo import Photo

PICTURES = "c_concat", "ref_latents", "denoise_mask"  # conditions that lie over the latent


def _wrapped(run: Any, x: torch.Tensor, t: torch.Tensor, *positional: Any, **named: Any) -> torch.Tensor:
    """Around `apply_model`, whose next arguments are c_concat, c_crossattn and control."""
    if len(positional) > 2 and positional[2] is not None:
        raise InputError("Wrap Panorama Model", "a ControlNet does not wrap", "Use one or the other")
    margin = margin_for(x.shape[-1], 8 if x.shape[-1] >= 128 else 2)

    def widened(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(widened, value))
        return extend(value, margin) if torch.is_tensor(value) and value.shape[-2:] == x.shape[-2:] else value

    named = {name: widened(value) if name in PICTURES else value for name, value in named.items()}
    return fold(run(extend(x, margin), t, *map(widened, positional[:1]), *positional[1:], **named), margin)


class WrapModel(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="PanoRoamWrapModel",
            display_name="Wrap Panorama Model",
            category=CATEGORY,
            description="Makes the left and right edges meet while any sampler runs. Decode with Decode Panorama.",
            inputs=[io.Model.Input("model", tooltip="An image model, after its panorama LoRA.")],
            outputs=[io.Model.Output(display_name="model")],
        )

    @classmethod
    def execute(cls, model: Any) -> io.NodeOutput:
        wrapping, kind = model.clone(), patcher_extension.WrappersMP.APPLY_MODEL
        wrapping.remove_wrappers_with_key(kind, "panoroam")
        wrapping.add_wrapper_with_key(kind, "panoroam", _wrapped)
        return io.NodeOutput(wrapping)


class PlacePhoto(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="PanoRoamPlacePhoto",
            display_name="Place Photo",
            category=CATEGORY,
            description="Puts a flat photo straight ahead on a green panorama, for a model to paint round it.",
            inputs=[
                io.Image.Input("image", tooltip="One flat picture."),
                number(PhotoSettings, "fov", "Its field of view, in degrees from left to right.", step=1),
                number(PhotoSettings, "pitch", "Degrees that it looks up.", step=1, advanced=True),
                number(PanoSettings, "width", "Of the panorama.", step=64),
            ],
            outputs=[
                io.Image.Output(display_name="canvas"),
                io.Mask.Output(display_name="mask", tooltip="What is to be painted."),
                PhotoSocket.Output(display_name="photo", tooltip="For Decode Panorama."),
            ],
        )

    @classmethod
    def execute(cls, image: torch.Tensor, fov: float, pitch: float, width: int) -> io.NodeOutput:
        from ..core.panorama.panorama import to_bytes
        from ..core.panorama.photo import Photo

        photo = Photo(to_bytes(host.single_image(image, "photo")), PhotoSettings(fov, pitch))
        canvas, known = photo.placed(width // 2)
        return io.NodeOutput(host.as_image(canvas), torch.from_numpy(~known)[None].float(), photo)


class DecodePanorama(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="PanoRoamDecodePanorama",
            display_name="Decode Panorama",
            category=CATEGORY,
            description="VAE Decode across the seam. It can upscale, and put a photo's own pixels back.",
            inputs=[
                io.Latent.Input("samples", tooltip="Of one 2:1 picture."),
                io.Vae.Input("vae", tooltip="The model's."),
                PhotoSocket.Input("photo", optional=True, tooltip="From Place Photo."),
                io.UpscaleModel.Input("upscale_model", optional=True, tooltip="Doubles the size, across the seam."),
            ],
            outputs=[io.Image.Output(display_name="panorama")],
        )

    @classmethod
    def execute(
        cls, samples: dict[str, Any], vae: Any, photo: "Photo | None" = None, upscale_model: Any = None
    ) -> io.NodeOutput:
        from nodes import VAEDecode

        from ..core.inpaint.upscale import upscale
        from ..core.panorama.load import Source
        from ..core.panorama.placement import Placement
        from .painting import as_upscaler

        latents = samples["samples"]
        columns, margin = latents.shape[-1], margin_for(latents.shape[-1], 2)
        (wide,) = VAEDecode().decode(vae, {"samples": extend(latents, margin)})
        folded = fold(wide.movedim(2, -1), wide.shape[2] * margin // (columns + margin)).movedim(-1, 2)
        image = host.as_panorama(folded, "samples").image
        if upscale_model is not None:
            image = upscale(image, as_upscaler(upscale_model), progress=host.progress_bar())
        if photo is None:
            return io.NodeOutput(host.as_image(image))
        return io.NodeOutput(with_source(Source(photo.extended(image), Placement(image.shape[:2]))))
