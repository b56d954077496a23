"""Nodes that save videos."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from comfy_api.latest import InputImpl, Types, io, ui

from ..core.base.files import atomic
from ..core.base.notes import logger
from ..core.base.progress import track
from ..core.base.settings import VideoSettings
from ..core.base.shots import Codec, DepthPass, ShotSettings, View
from . import host
from .sockets import CATEGORY, VIDEO_CATEGORY, GraphSocket, TrajectorySocket, number, prefix_input

if TYPE_CHECKING:
    from ..core.graph.graph import SceneGraph
    from ..core.trajectory.trajectory import Trajectory


def player(file: Path, subfolder: str) -> ui.PreviewVideo:
    return ui.PreviewVideo([ui.SavedResult(file.name, subfolder, io.FolderType.output)])


def _shot_inputs() -> list[io.Input]:
    """Optional, and after all others, so that saved workflows keep their values."""

    def choice(name: str, kind: Any, tooltip: str, advanced: bool = True) -> io.Input:
        options, default = list(get_args(kind)), getattr(ShotSettings, name)
        return io.Combo.Input(name, options=options, default=default, tooltip=tooltip, optional=True, advanced=advanced)

    def text(name: str, default: str, tooltip: str) -> io.Input:
        return io.String.Input(name, default=default, tooltip=tooltip, optional=True, advanced=True)

    extra: dict[str, Any] = {"optional": True, "advanced": True}
    return [
        choice("view", View, "stereo is 360 with the left eye on top. flat also saves its camera as glTF.", False),
        number(ShotSettings, "fov", "Flat: degrees from left to right.", step=1, **extra),
        text("aspect", ShotSettings.aspect, "Flat: the frame's shape, such as 16:9, 9:16 or 2.39."),
        text("look_at", "", "Flat: an object of the graph, or X,Y,Z in metres. Empty looks ahead along the path."),
        number(ShotSettings, "eye_distance", "Stereo: metres between the eyes.", step=0.001, **extra),
        choice("codec", Codec, "auto is H.264 up to 4K, and H.265 above, which not every browser can preview."),
        io.Boolean.Input("png", default=False, tooltip="Also keep each frame, in a folder beside the video.", **extra),
        choice("depth_pass", DepthPass, "Depth frames beside the video: exr in metres, or 16-bit png in millimetres."),
        GraphSocket.Input("graph", optional=True, tooltip="Where look_at finds an object by its name."),
    ]


class RenderVideo(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="PanoRoamRenderVideo",
            display_name="Render 360 Video",
            category=CATEGORY,
            description="Saves a walk through splats as an MP4: flat, or with 360 tags, which Save Video would drop.",
            search_aliases=["stereo", "flat shot", "depth pass"],
            is_output_node=True,
            inputs=[
                io.Splat.Input("splat", tooltip="One scene."),
                TrajectorySocket.Input("trajectory", tooltip="The walk."),
                number(VideoSettings, "width", "In pixels.", step=4),
                number(VideoSettings, "frames", "A path timed by frames brings its own number."),
                number(VideoSettings, "fps", "Frames a second."),
                prefix_input("panoroam/walk"),
                io.Boolean.Input("tint_invented", default=False, optional=True, tooltip="Magenta where it is a guess."),
                *_shot_inputs(),
            ],
            outputs=[io.Video.Output(display_name="video")],
            hidden=[io.Hidden.unique_id],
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
        look_at: str = "",
        graph: "SceneGraph | None" = None,
        **shot: Any,
    ) -> io.NodeOutput:
        from ..core.jobs.render import film, find_target

        file, subfolder = host.output_file(filename_prefix, ".mp4")
        video, settings = VideoSettings(width, trajectory.frames or frames, fps), ShotSettings(**shot)
        target = find_target(look_at, graph) if settings.view == "flat" and look_at.strip() else None
        splats = host.from_comfy(splat).tinted("splat") if tint_invented else host.from_comfy(splat)
        with host.showing_notes(cls.hidden.unique_id):
            film(splats, trajectory, file, video, settings, host.claim_device(), host.progress_bar(), target)
        return io.NodeOutput(InputImpl.VideoFromFile(str(file)), ui=player(file, subfolder))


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
        return io.NodeOutput(ui=player(file, subfolder))
