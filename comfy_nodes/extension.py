"""The list of nodes that ComfyUI asks for."""

from comfy_api.latest import ComfyExtension, io

from .inputs import DemoRoom, DepthFromImage, LoadDepth
from .outputs import RenderVideo, SplatExport
from .scene import BuildSurface, FitSplats, MotionInpaint, PlanPath


class PanoRoam(ComfyExtension):
    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        inputs = [DemoRoom, LoadDepth, DepthFromImage]
        return [*inputs, BuildSurface, PlanPath, MotionInpaint, FitSplats, RenderVideo, SplatExport]
