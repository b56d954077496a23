"""Nodes that prepare what OmniRoam's samplers take."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import folder_paths
import torch
from comfy import model_management
from comfy_api.latest import io

from ..core.base.errors import InputError
from ..core.base.settings import DEFAULT_SPEED, NEGATIVE_PROMPT, REALTIME_PROMPT, Shape, WalkSettings
from . import host
from .sockets import VIDEO_CATEGORY, TrajectorySocket, number

if TYPE_CHECKING:
    from ..core.trajectory.trajectory import Trajectory


def walk_inputs() -> list[io.Input]:
    return [
        io.Image.Input("panorama", optional=True, tooltip="One 2:1 picture to start from."),
        io.Video.Input("video", optional=True, tooltip="A 360 video to continue, in place of the panorama."),
        TrajectorySocket.Input("trajectory", optional=True, tooltip="A path in metres, in place of the shape."),
        io.Combo.Input("shape", list(get_args(Shape)), tooltip="The path, if no trajectory is connected."),
    ]


def speed_input() -> io.Input:
    tooltip = f"1 is 1.6 m a clip. 0 takes {DEFAULT_SPEED:g} for a shape, and the fewest clips for a trajectory."
    return number(WalkSettings, "speed", tooltip, default=0, min=0, step=0.1)


def width_input() -> io.Input:
    tooltip = "In pixels. 0 takes the width that the model was trained at."
    return number(WalkSettings, "width", tooltip, default=0, min=0, step=32, advanced=True)


class LoadOmniRoam(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        files = folder_paths.get_filename_list("diffusion_models")
        return io.Schema(
            node_id="PanoRoamLoadOmniRoam",
            display_name="Load OmniRoam Model",
            category=VIDEO_CATEGORY,
            description="Loads a preview, refine or realtime model. The released ones are for non-commercial research.",
            inputs=[io.Combo.Input("checkpoint", files, tooltip="From models/diffusion_models.")],
            outputs=[io.Model.Output(display_name="model")],
        )

    @classmethod
    def execute(cls, checkpoint: str) -> io.NodeOutput:
        from .native_model import load

        return io.NodeOutput(load(folder_paths.get_full_path_or_raise("diffusion_models", checkpoint)))


class EncodePrompts(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        files = folder_paths.get_filename_list("text_encoders")
        trained = f"OmniRoam leaves it empty for preview and refine, and has '{REALTIME_PROMPT}' for realtime."
        return io.Schema(
            node_id="PanoRoamEncodePrompts",
            display_name="Wan Prompts (Cached)",
            category=VIDEO_CATEGORY,
            description="Encodes prompts once and keeps them, so later runs need not load the text encoder.",
            inputs=[
                io.Combo.Input("text_encoder", files, tooltip="umT5-XXL, from models/text_encoders."),
                io.String.Input("prompt", multiline=True, default="", tooltip=trained),
                io.String.Input(
                    "negative", multiline=True, default=NEGATIVE_PROMPT, advanced=True, tooltip="Wan's own."
                ),
            ],
            outputs=[io.Conditioning.Output(display_name="positive"), io.Conditioning.Output(display_name="negative")],
        )

    @classmethod
    def execute(cls, text_encoder: str, prompt: str, negative: str) -> io.NodeOutput:
        from comfy.sd import CLIPType, load_clip

        from ..core.omniroam.text import embed

        encoder = folder_paths.get_full_path_or_raise("text_encoders", text_encoder)

        def encode(prompts: list[str]) -> list[torch.Tensor]:
            clip = load_clip([encoder], clip_type=CLIPType.WAN)  # ComfyUI frees it when this function drops it
            return [clip.encode_from_tokens(clip.tokenize(words)) for words in prompts]

        cache = Path(folder_paths.get_user_directory(), "panoroam", "prompts")
        contexts = embed([prompt, negative], cache, Path(encoder), encode)
        return io.NodeOutput(*([[context, {}]] for context in contexts))


class WalkConditioning(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="PanoRoamWalkConditioning",
            display_name="OmniRoam Conditioning",
            category=VIDEO_CATEGORY,
            description="Lets the stock KSampler make a preview clip. The paper has euler, simple, 50 steps, cfg 5.",
            inputs=[
                io.Model.Input("model", tooltip="The preview model, for its sizes."),
                io.Conditioning.Input("positive", tooltip="From Wan's text encoder."),
                io.Conditioning.Input("negative", tooltip="From Wan's text encoder."),
                io.Vae.Input("vae", tooltip="Wan 2.1's."),
                *walk_inputs(),
                speed_input(),
                width_input(),
            ],
            outputs=[
                io.Conditioning.Output(display_name="positive"),
                io.Conditioning.Output(display_name="negative"),
                io.Latent.Output(display_name="latent"),
            ],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(
        cls,
        model: Any,
        positive: Any,
        negative: Any,
        vae: Any,
        shape: str,
        speed: float,
        width: int,
        panorama: torch.Tensor | None = None,
        video: Any = None,
        trajectory: "Trajectory | None" = None,
    ) -> io.NodeOutput:
        from node_helpers import conditioning_set_values

        from ..core.jobs.rig import choose_width
        from ..core.jobs.roam import encode_lead_in, lead_in, plan_clips
        from ..core.omniroam.cost import codec_memory
        from ..core.omniroam.model import width_advice
        from .native_model import WALK, spec_of
        from .video_host import as_codec, starting_point

        spec = spec_of(model, "preview")
        with host.showing_notes(cls.hidden.unique_id):
            clips, _ = plan_clips(trajectory or shape, spec, speed or None)
        if len(clips) > 1:
            raise InputError("trajectory", f"needs {len(clips)} clips", "Shorten it, or use Preview Sampler")
        width, codec = choose_width(spec, width or None), as_codec(vae, model.load_device)
        codec.tick = host.check_cancelled
        model_management.free_memory(codec_memory(codec, width), codec.device)
        with width_advice("preview"):
            source = encode_lead_in(lead_in(starting_point(panorama, video), spec, width), codec, spec)
        walk = {WALK: (source, clips[0].conditions())}
        conditioned = (conditioning_set_values(side, walk) for side in (positive, negative))
        return io.NodeOutput(*conditioned, {"samples": torch.zeros(source.shape)})
