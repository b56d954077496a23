"""The list of nodes that ComfyUI asks for."""

from comfy_api.latest import ComfyExtension, io

from .inputs import DemoRoom, DepthFromImage, LoadDepth
from .outputs import RenderVideo, SaveVideo, SplatExport
from .scene import BuildSurface, FitSplats, MotionInpaint, PlanPath
from .video_inputs import EncodePrompts, LoadOmniRoam, WalkConditioning
from .video_samplers import PreviewSampler, RealtimePreviewer, RefineSampler, RefineSegmenter


class PanoRoam(ComfyExtension):
    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        inputs = [DemoRoom, LoadDepth, DepthFromImage]
        scene = [BuildSurface, PlanPath, MotionInpaint, FitSplats, RenderVideo, SplatExport]
        video = [PreviewSampler, RealtimePreviewer, RefineSegmenter, RefineSampler, SaveVideo]
        return [*inputs, *scene, LoadOmniRoam, EncodePrompts, WalkConditioning, *video]
