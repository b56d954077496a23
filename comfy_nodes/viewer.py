"""The 360 Viewer node. Its widget is in web/viewer."""

from fractions import Fraction
from typing import Any

import torch
from comfy_api.latest import InputImpl, Types, io

from ..core.base.settings import ROAM_FPS, VideoSettings
from . import host
from .sockets import CATEGORY, number

WIDEST = 8192


class PanoramaViewer(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        kinds: list[Any] = [io.Image, io.Video]
        limit = "A wider picture is shown at this width, and a video at no more than 4096."
        return io.Schema(
            node_id="PanoRoamViewer",
            display_name="360 Viewer",
            category=CATEGORY,
            description="Looks around in a panorama or a 360 video, or in two side by side. It saves nothing.",
            search_aliases=["preview panorama", "preview 360 video", "compare", "equirectangular"],
            is_output_node=True,
            inputs=[
                io.MultiType.Input("a", kinds, tooltip="A 2:1 picture or video. A batch of pictures plays as a video."),
                io.MultiType.Input("b", kinds, optional=True, tooltip="Another, shown beside it and turning with it."),
                number(VideoSettings, "width", limit, default=WIDEST, step=64, advanced=True),
            ],
        )

    @classmethod
    def execute(cls, a: Any, width: int, b: Any = None) -> io.NodeOutput:
        panes = [_pane(shown, name, width) for name, shown in (("a", a), ("b", b)) if shown is not None]
        return io.NodeOutput(ui={"panoroam_views": [{"panes": panes}]})  # ComfyUI joins these lists, one for each seed


def _pane(shown: Any, name: str, width: int) -> dict[str, Any]:
    """Write a copy that a browser can show into the temp folder, and describe it."""
    from ..core.video.proxy import write_playable, write_still
    from .video_host import as_file

    if torch.is_tensor(shown) and len(shown) == 1:
        panorama = host.as_panorama(shown, f"360 Viewer's {name}")
        write_still(panorama, file := host.temporary_file(".jpg"), width)
        return {"file": file.name, "height": panorama.height}
    if torch.is_tensor(shown):
        shown = InputImpl.VideoFromComponents(Types.VideoComponents(images=shown, frame_rate=Fraction(ROAM_FPS)))
    video = as_file(shown)
    write_playable(video, file := host.temporary_file(".mp4"), width, host.progress_bar())
    return {"file": file.name, "height": video.height, "frames": video.count, "fps": float(video.fps)}
