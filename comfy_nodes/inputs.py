"""Nodes that supply a panorama or its depth."""

from typing import Any, get_args

import torch
from comfy_api.latest import io, ui

from ..core.base.errors import InputError
from ..core.base.settings import GROUND, DepthKind, DepthSettings, RoomSettings
from . import host
from .load import source_of
from .shelf import make_shelf, model_input
from .sockets import CATEGORY, DepthSocket, number


def _camera_height() -> io.Input:
    return number(DepthSettings, "camera_height", "Metres above the floor. Sets the scale unless depth is in metres.")


class DemoRoom(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="PanoRoamDemoRoom",
            display_name="Demo Room",
            category=CATEGORY,
            description="Ray-casts a generated room into a panorama with exact depth. Needs no file or model.",
            inputs=[
                number(RoomSettings, "seed", "Chooses the room.", control_after_generate=False),
                number(RoomSettings, "width", "Of the panorama, in pixels.", step=64),
            ],
            outputs=[io.Image.Output(display_name="panorama"), DepthSocket.Output(display_name="depth")],
        )

    @classmethod
    def execute(cls, seed: int, width: int) -> io.NodeOutput:
        from ..core.jobs.demo import room_panorama

        panorama, depth = room_panorama(RoomSettings(seed, width), host.progress_bar())
        return io.NodeOutput(host.as_image(panorama.image), depth)


class LoadDepth(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        files = [GROUND, *host.input_files(".npy", ".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".exr")]
        return io.Schema(
            node_id="PanoRoamLoadDepth",
            display_name="Load Panorama Depth",
            category=CATEGORY,
            description="Reads a .npy or EXR in metres, a 16-bit PNG in millimetres or a grey map at full precision.",
            inputs=[
                io.Combo.Input("file", files, tooltip="In the input folder. `ground` is a flat floor under a dome."),
                _camera_height(),
                io.Combo.Input("kind", list(get_args(DepthKind)), advanced=True, tooltip="What the file holds."),
                io.Image.Input("panorama", optional=True, tooltip="From Load Panorama, to be placed and turned alike."),
            ],
            outputs=[DepthSocket.Output(display_name="depth")],
        )

    @classmethod
    def fingerprint_inputs(cls, file: str = GROUND, **_: Any) -> Any:
        return host.fingerprint(file)

    @classmethod
    def execute(
        cls, file: str, camera_height: float, kind: DepthKind, panorama: torch.Tensor | None = None
    ) -> io.NodeOutput:
        from ..core.depth.files import read_depth

        if panorama is not None and source_of(panorama) is None:
            raise InputError("panorama", "does not say how it was placed", "Connect it straight from Load Panorama")
        settings = DepthSettings(kind, camera_height)
        depth = read_depth(file if file == GROUND else host.input_file(file), settings, source_of(panorama))
        return io.NodeOutput(depth, ui=ui.PreviewText("\n".join(depth.notes)))


class DepthFromImage(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="PanoRoamDepthFromImage",
            display_name="Panorama Depth from Image",
            category=CATEGORY,
            description="Turns the grey map that depth nodes give into metres, from the floor.",
            inputs=[io.Image.Input("image", tooltip="A grey 2:1 map; white or black may be near."), _camera_height()],
            outputs=[DepthSocket.Output(display_name="depth")],
        )

    @classmethod
    def execute(cls, image: torch.Tensor, camera_height: float) -> io.NodeOutput:
        from ..core.depth.files import depth_from_values

        values = host.single_image(image, "depth image")
        depth = depth_from_values(values, DepthSettings("inverse", camera_height), "depth image")
        return io.NodeOutput(depth, ui=ui.PreviewText("\n".join(depth.notes)))


class EstimateDepth(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="PanoRoamEstimateDepth",
            display_name="Estimate Panorama Depth",
            category=CATEGORY,
            description="Runs a depth model on twenty flat views, and joins them into one map in metres.",
            inputs=[
                io.Image.Input("panorama", tooltip="One 2:1 equirectangular picture."),
                model_input("model", "Depth Anything or DPT"),
                _camera_height(),
            ],
            outputs=[DepthSocket.Output(display_name="depth")],
        )

    @classmethod
    def execute(cls, panorama: torch.Tensor, model: str, camera_height: float) -> io.NodeOutput:
        from ..core.depth.estimate import predict_depth

        image, shelf = host.as_panorama(panorama).image, make_shelf(depth=model)
        with host.cancellable_layers():
            depth = predict_depth(image, shelf.depth(), DepthSettings(camera_height=camera_height), shelf.progress)
        return io.NodeOutput(depth, ui=ui.PreviewText("\n".join(depth.notes)))


class DepthFromMoge(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="PanoRoamDepthFromMoge",
            display_name="Panorama Depth from MoGe",
            category=CATEGORY,
            description="Turns the result of MoGe's panorama node into metres, from the floor.",
            inputs=[io.Custom("MOGE_GEOMETRY").Input("moge_geometry", tooltip="Of one panorama."), _camera_height()],
            outputs=[DepthSocket.Output(display_name="depth")],
        )

    @classmethod
    def execute(cls, moge_geometry: dict[str, Any], camera_height: float) -> io.NodeOutput:
        from ..core.depth.relative import from_unscaled
        from ..core.panorama.panorama import require_equirectangular

        distance = moge_geometry["depth"].where(moge_geometry["mask"], 0).nan_to_num(0, 0, 0)
        require_equirectangular("MoGe geometry", *distance.shape[1:])
        depth = from_unscaled(
            host.single_image(distance[..., None], "MoGe geometry")[..., 0].copy(), camera_height, "MoGe"
        )
        return io.NodeOutput(depth, ui=ui.PreviewText("\n".join(depth.notes)))
