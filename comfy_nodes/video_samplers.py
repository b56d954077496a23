"""Nodes for OmniRoam's three stages."""

from typing import TYPE_CHECKING, Any, get_args

from comfy_api.latest import io

from ..core.base.notes import logger
from ..core.base.settings import (
    DEFAULT_ROAM_PRESET,
    REALTIME_PRESETS,
    REFINE_PRESETS,
    SAMPLER_PRESETS,
    Preset,
    RealtimeSettings,
    SamplerSettings,
    Stage,
    WalkSettings,
)
from . import host
from .sockets import VIDEO_CATEGORY, SegmentsSocket, number, overrides, preset_override
from .video_inputs import speed_input, walk_inputs, width_input

if TYPE_CHECKING:
    from ..core.jobs.rig import Rig
    from .strip import Cut

LOSSLESS = "A lossless file, for 360 Viewer, Refine Segmenter or Save 360 Video."


def _model_inputs(stage: Stage) -> list[io.Input]:
    sides = ["positive"] if stage == "realtime" else ["positive", "negative"]
    return [
        io.Model.Input("model", tooltip=f"The {stage} model, from Load OmniRoam Model."),
        *(io.Conditioning.Input(side, tooltip="From Wan's text encoder.") for side in sides),
        io.Vae.Input("vae", tooltip="Wan 2.1's."),
    ]


def _seed_and_preset() -> list[io.Input]:
    presets = "standard is the released function, solved faster. draft takes shortcuts. paper is the released sampler."
    return [
        # Fixed, because a seed that changed by itself would throw away the finished segments.
        number(WalkSettings, "seed", "Chooses the noise.", control_after_generate=io.ControlAfterGenerate.fixed),
        io.Combo.Input("preset", list(get_args(Preset)), default=DEFAULT_ROAM_PRESET, tooltip=presets),
    ]


def _sampler_inputs() -> list[io.Input]:
    return [
        preset_override(SamplerSettings, "steps", "Sampling steps."),
        preset_override(SamplerSettings, "guidance", "1 skips the negative prompt, and halves the time."),
        width_input(),
    ]


def _roam(
    rig: "Rig", settings: SamplerSettings | RealtimeSettings, seeds: range, speed: float | None, walk: dict[str, Any]
) -> list[Any]:
    from ..core.jobs.roam import Roam, lead_in, plan_clips
    from .video_host import as_video, starting_point

    start = lead_in(starting_point(walk.get("panorama"), walk.get("video")), rig.model.spec, rig.width)
    clips, _ = plan_clips(walk.get("trajectory") or walk["shape"], rig.model.spec, speed)
    roam = Roam(rig, start, clips, seeds, settings)
    roam.announce()
    return [as_video(take) for take in roam.run()]


class PreviewSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="PanoRoamPreviewSampler",
            display_name="Preview Sampler",
            category=VIDEO_CATEGORY,
            description="Generates a fast 360 walk along a path. A long path becomes a chain of 81-frame clips.",
            inputs=[
                *_model_inputs("preview"),
                *walk_inputs(),
                speed_input(),
                *_seed_and_preset(),
                number(WalkSettings, "seeds", "Make this many videos to choose from, from the seed upwards."),
                *_sampler_inputs(),
            ],
            outputs=[io.Video.Output(display_name="video", tooltip=LOSSLESS, is_output_list=True)],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(
        cls,
        model: Any,
        positive: Any,
        negative: Any,
        vae: Any,
        speed: float,
        seed: int,
        preset: str,
        seeds: int,
        steps: int,
        guidance: float,
        width: int,
        **walk: Any,
    ) -> io.NodeOutput:
        from .video_host import make_rig

        settings = SAMPLER_PRESETS[preset].override(**overrides(steps=steps, guidance=guidance))
        with host.showing_notes(cls.hidden.unique_id):
            rig = make_rig("preview", model, vae, [positive, negative], width or None)
            return io.NodeOutput(_roam(rig, settings, range(seed, seed + seeds), speed or None, walk))


class RealtimePreviewer(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="PanoRoamRealtimePreviewer",
            display_name="Realtime Previewer",
            category=VIDEO_CATEGORY,
            description="A rough look along a straight path, shown as it is made. It has no speed control.",
            inputs=[
                *_model_inputs("realtime"),
                *walk_inputs(),
                *_seed_and_preset(),
                preset_override(RealtimeSettings, "steps", "For each block of frames."),
                width_input(),
            ],
            outputs=[io.Video.Output(display_name="video", tooltip=LOSSLESS)],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(
        cls, model: Any, positive: Any, vae: Any, seed: int, preset: str, steps: int, width: int, **walk: Any
    ) -> io.NodeOutput:
        from .video_host import make_rig

        settings = REALTIME_PRESETS[preset].override(**overrides(steps=steps))
        with host.showing_notes(cls.hidden.unique_id):
            rig = make_rig("realtime", model, vae, [positive], width or None)
            return io.NodeOutput(*_roam(rig, settings, range(seed, seed + 1), None, walk))


class RefineSegmenter(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        redo = "Segments to make with another seed, as 3=17, 5=2. The others are kept. The strip's buttons write it."
        return io.Schema(
            node_id="PanoRoamRefineSegmenter",
            display_name="Refine Segmenter",
            category=VIDEO_CATEGORY,
            description="Cuts a preview into the segments that Refine Sampler turns into 81 frames each.",
            has_intermediate_output=True,
            inputs=[
                io.Model.Input("model", tooltip="The refine model, for the length of its clips."),
                io.Video.Input("video", tooltip="From Preview Sampler or Realtime Previewer, or any 360 video."),
                number(
                    WalkSettings, "segments", "For each clip. 0 takes the speed over the final speed.", default=0, min=0
                ),
                io.String.Input("redo", default="", tooltip=redo),
                number(WalkSettings, "speed", "Of the video. 0 reads it from ours.", default=0, min=0, advanced=True),
                number(WalkSettings, "final_speed", "After refine. 1 is 0.6 m a second.", advanced=True),
                io.Boolean.Input("even", default=True, advanced=True, tooltip="Off, as released, the last can rush."),
            ],
            outputs=[SegmentsSocket.Output(display_name="segments")],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(
        cls, model: Any, video: Any, segments: int, redo: str, speed: float, final_speed: float, even: bool
    ) -> io.NodeOutput:
        from ..core.jobs.refine import Segments
        from ..core.omniroam.refine import parse_seeds
        from .native_model import spec_of
        from .strip import Cut
        from .video_host import as_file

        source, frames = as_file(video), spec_of(model, "refine").frames
        with host.showing_notes(cls.hidden.unique_id):
            choices = final_speed, segments or None, parse_seeds(redo), even
            plan = Segments.plan("video", source.count, speed or source.speed, frames, *choices)
            logger.info(f"{len(plan)} segment(s), which make {len(plan.source_frames())} frames.")
        cut = Cut(source, plan)
        return io.NodeOutput(cut, ui={"panoroam_strip": [cut.strip()]})


class RefineSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="PanoRoamRefineSampler",
            display_name="Refine Sampler",
            category=VIDEO_CATEGORY,
            description="Makes the long, large video. Each segment is kept as it ends, so a stopped run resumes.",
            has_intermediate_output=True,
            inputs=[
                *_model_inputs("refine"),
                SegmentsSocket.Input("segments", tooltip="From Refine Segmenter."),
                *_seed_and_preset(),
                *_sampler_inputs(),
            ],
            outputs=[
                io.Video.Output(display_name="video", tooltip="A lossless file, for 360 Viewer or Save 360 Video.")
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
        segments: "Cut",
        seed: int,
        preset: str,
        steps: int,
        guidance: float,
        width: int,
    ) -> io.NodeOutput:
        from ..core.jobs.refine import refine_video
        from .video_host import as_video, make_rig

        settings = REFINE_PRESETS[preset].override(**overrides(steps=steps, guidance=guidance))
        with host.showing_notes(cls.hidden.unique_id):
            rig = make_rig("refine", model, vae, [positive, negative], width or None)
            frames = host.cancellable(segments.video.frames())
            video = as_video(refine_video(frames, segments.plan, rig, seed, settings, segments.report))
        # Repeated as the node's result, which ComfyUI sends again when the node is cached.
        return io.NodeOutput(video, ui={"panoroam_done": [segments.report([True] * len(segments.plan))]})
