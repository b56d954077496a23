"""The node that makes splats from a video."""

from typing import TYPE_CHECKING, Any

from comfy_api.latest import Types, io

from ..core.base.errors import InputError
from ..core.base.settings import LIFT_PRESETS, DepthSettings, FitSettings
from . import host
from .load import as_mask
from .sockets import CATEGORY, DepthSocket, TrajectorySocket, number, overrides, preset_input, preset_override

if TYPE_CHECKING:
    from torch import Tensor

    from ..core.depth.depth import Depth
    from ..core.trajectory.trajectory import Trajectory


class VideoToSplats(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="PanoRoamVideoToSplats",
            display_name="Video to Splats",
            category=CATEGORY,
            description="Finds where each frame of a 360 video was and what it saw, and fits Gaussian splats to that.",
            inputs=[
                io.Video.Input("video", tooltip="A walk, generated or filmed."),
                preset_input("standard fits for longer. paper fits OmniRoam's crops, and is far slower."),
                number(DepthSettings, "camera_height", "Metres above the floor. Without depth, it sets the scale."),
                preset_override(FitSettings, "steps", "Fitting steps; 0 keeps the first splats."),
                preset_override(FitSettings, "max_splats", "The most splats to make."),
                number(
                    FitSettings, "seed", "For the views that are fitted.", control_after_generate=False, advanced=True
                ),
                TrajectorySocket.Input("trajectory", optional=True, tooltip="The path that it roughly follows."),
                DepthSocket.Input("depth", optional=True, tooltip="Of the first frame."),
                io.Splat.Input("scene", optional=True, tooltip="One to grow: only what it lacks is added."),
                io.Mask.Input("mask", optional=True, tooltip="What to ignore in every frame: the carrier, or a logo."),
            ],
            outputs=[
                io.Splat.Output(display_name="splat"),
                TrajectorySocket.Output(display_name="trajectory", tooltip="Where each frame really was."),
                DepthSocket.Output(display_name="depth", tooltip="Of the first frame."),
            ],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(
        cls,
        video: Any,
        preset: str,
        camera_height: float,
        steps: int,
        max_splats: int,
        seed: int,
        trajectory: "Trajectory | None" = None,
        depth: "Depth | None" = None,
        scene: Types.SPLAT | None = None,
        mask: "Tensor | None" = None,
    ) -> io.NodeOutput:
        from ..core.jobs.grow import grow_by_video
        from ..core.jobs.lift import lift_video
        from ..core.jobs.report import Stages
        from ..core.lift.masks import check_mask
        from .video_host import as_file

        changes = overrides(camera_height=camera_height, steps=steps, max_splats=max_splats, seed=seed)
        work = LIFT_PRESETS[preset].changed(**changes), Stages(host.claim_device()), host.progress_bar()
        with host.showing_notes(cls.hidden.unique_id):
            marked = None if mask is None else as_mask(mask.reshape(-1, *mask.shape[-2:]).amax(0), "mask")
            ignored = None if marked is None else check_mask(marked, "mask")
            if scene is None:
                lifted = lift_video(as_file(video), trajectory, depth, *work, ignored)
            elif trajectory is None:
                raise InputError("Video to Splats", "growing a scene needs the video's path", "Connect a trajectory")
            else:
                lifted = grow_by_video(host.from_comfy(scene), as_file(video), trajectory, *work, ignored)
        return io.NodeOutput(host.to_comfy(lifted.splats), lifted.trajectory, lifted.depth)
