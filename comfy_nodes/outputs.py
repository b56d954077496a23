"""Nodes that save splats and videos."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from comfy_api.latest import InputImpl, Types, io, ui

from ..core.base.files import atomic
from ..core.base.notes import logger
from ..core.base.progress import track
from ..core.base.settings import VideoSettings
from . import host
from .sockets import CATEGORY, VIDEO_CATEGORY, TrajectorySocket, number

if TYPE_CHECKING:
    from ..core.trajectory.trajectory import Trajectory


def _prefix(default: str) -> io.Input:
    return io.String.Input("filename_prefix", default=default, tooltip="Under the output folder; a number is added.")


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
                _prefix("panoroam/walk"),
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
            inputs=[io.Video.Input("video", tooltip="Of any length."), _prefix("panoroam/video")],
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


class SplatExport(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="PanoRoamSplatExport",
            display_name="Splat Export",
            category=CATEGORY,
            description="Saves splats as a standard .ply. Connect both outputs to Preview Splat to stand in the scene.",
            is_output_node=True,
            inputs=[io.Splat.Input("splat", tooltip="One scene."), _prefix("panoroam/scene")],
            outputs=[
                io.File3DSplatAny.Output(display_name="model_3d"),
                io.Load3DCamera.Output(
                    display_name="camera_info", tooltip="Where the panorama was taken, looking ahead."
                ),
            ],
        )

    @classmethod
    def execute(cls, splat: Types.SPLAT, filename_prefix: str) -> io.NodeOutput:
        from ..core.jobs.export import save_splats

        file, subfolder = host.output_file(filename_prefix, ".ply")
        save_splats(host.from_comfy(splat), file)
        # The viewer is y up, looks down -z and orbits its target; a near target keeps it inside the room.
        position, target = {"x": 0, "y": 0, "z": 0}, {"x": 0, "y": -0.1, "z": -0.5}
        camera = {"position": position, "target": target, "zoom": 1, "fov": 75, "cameraType": "perspective"}
        saved = ui.SavedResult(file.name, subfolder, io.FolderType.output)
        return io.NodeOutput(Types.File3D(str(file), "ply"), camera, ui={"3d": [saved]})
