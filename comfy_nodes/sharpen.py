"""The node that gives a video its panorama's detail."""

from typing import TYPE_CHECKING, Any

import torch
from comfy_api.latest import InputImpl, io

from ..core.base.settings import VideoSettings
from . import host
from .load import panorama_of, require_placed
from .outputs import player
from .sockets import VIDEO_CATEGORY, DepthSocket, TrajectorySocket, number, prefix_input

if TYPE_CHECKING:
    from ..core.depth.depth import Depth
    from ..core.trajectory.trajectory import Trajectory


class SharpenVideo(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="PanoRoamSharpenVideo",
            display_name="Sharpen 360 Video",
            category=VIDEO_CATEGORY,
            description="Enlarges a walk with detail from the panorama it starts from, and saves it with 360 tags.",
            search_aliases=["upscale 360 video", "source projection"],
            is_output_node=True,
            inputs=[
                io.Video.Input("video", tooltip="A walk from the panorama, of any length."),
                io.Image.Input("panorama", tooltip="At its full size."),
                DepthSocket.Input("depth", tooltip="The panorama's, of any 2:1 size."),
                TrajectorySocket.Input("trajectory", tooltip="Where each frame is; best from Video to Splats."),
                number(VideoSettings, "width", "In pixels. 0 takes the panorama's.", default=0, min=0, step=4),
                prefix_input("panoroam/sharp"),
            ],
            outputs=[io.Video.Output(display_name="video")],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(
        cls,
        video: Any,
        panorama: torch.Tensor,
        depth: "Depth",
        trajectory: "Trajectory",
        width: int,
        filename_prefix: str,
    ) -> io.NodeOutput:
        from ..core.jobs.sharpen import sharpen_video
        from .video_host import as_file

        require_placed(depth, panorama)
        file, subfolder = host.output_file(filename_prefix, ".mp4")
        with host.showing_notes(cls.hidden.unique_id):
            source = panorama_of(panorama)
            sharpen_video(as_file(video), source, depth, trajectory, file, width or None, host.progress_bar())
        return io.NodeOutput(InputImpl.VideoFromFile(str(file)), ui=player(file, subfolder))
