"""Nodes that save videos."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from comfy_api.latest import InputImpl, Types, io, ui

from ..core.base.files import atomic
from ..core.base.notes import logger
from ..core.base.progress import track
from ..core.base.settings import VideoSettings
from . import host
from .sockets import CATEGORY, VIDEO_CATEGORY, TrajectorySocket, number, prefix_input

if TYPE_CHECKING:
    from ..core.trajectory.trajectory import Trajectory


def _player(file: Path, subfolder: str) -> ui.PreviewVideo:
    return ui.PreviewVideo([ui.SavedResult(file.name, subfolder, io.FolderType.output)])


class RenderVideo(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="PanoRoamRenderVideo",
            display_name="Render 360 Video",
            category=CATEGORY,
            description="Saves a walk through splats as an MP4 with 360 tags, which Save Video would drop.",
            is_output_node=True,
            inputs=[
                io.Splat.Input("splat", tooltip="One scene."),
                TrajectorySocket.Input("trajectory", tooltip="The walk."),
                number(VideoSettings, "width", "In pixels.", step=4),
                number(VideoSettings, "frames", "A path timed by frames brings its own number."),
                number(VideoSettings, "fps", "Frames a second."),
                prefix_input("panoroam/walk"),
                io.Boolean.Input("tint_invented", default=False, optional=True, tooltip="Magenta where it is a guess."),
            ],
            outputs=[io.Video.Output(display_name="video")],
        )

    @classmethod
    def execute(
        cls,
        splat: Types.SPLAT,
        trajectory: "Trajectory",
        width: int,
        frames: int,
        fps: int,
        filename_prefix: str,
        tint_invented: bool = False,
    ) -> io.NodeOutput:
        from ..core.jobs.render import render_walk

        file, subfolder = host.output_file(filename_prefix, ".mp4")
        with atomic(file) as (draft,):
            settings = VideoSettings(width, trajectory.frames or frames, fps)
            splats = host.from_comfy(splat).tinted("splat") if tint_invented else host.from_comfy(splat)
            render_walk(splats, trajectory, draft, settings, host.claim_device(), host.progress_bar())
        return io.NodeOutput(InputImpl.VideoFromFile(str(file)), ui=_player(file, subfolder))


class SaveVideo(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="PanoRoamSaveVideo",
            display_name="Save 360 Video",
            category=VIDEO_CATEGORY,
            description="Saves a 2:1 video as a silent MP4 with 360 tags, which Save Video would drop.",
            is_output_node=True,
            inputs=[io.Video.Input("video", tooltip="Of any length."), prefix_input("panoroam/video")],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(cls, video: Any, filename_prefix: str) -> io.NodeOutput:
        from ..core.metrics.video import Seam, describe_seam
        from ..core.video.files import write_video
        from .video_host import as_file

        (file, subfolder), seam = host.output_file(filename_prefix, ".mp4"), Seam()
        source = as_file(video)
        frames = zip(track(source.times, "Saving", host.progress_bar()), source.frames(), strict=False)
        with atomic(file) as (draft,):
            write_video(seam.watch(frame for _, frame in frames), draft, source.fps, source.speed)
        with host.showing_notes(cls.hidden.unique_id):
            logger.info(describe_seam(seam.summary()))
        return io.NodeOutput(ui=_player(file, subfolder))
