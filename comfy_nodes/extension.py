"""The list of nodes that ComfyUI asks for."""

from comfy_api.latest import ComfyExtension, io

from .editor import TrajectoryEditor
from .export import SplatExport
from .graph import SceneGraphNode
from .inputs import DemoRoom, DepthFromImage, DepthFromMoge, EstimateDepth, LoadDepth
from .lift import VideoToSplats
from .load import LoadPanorama
from .outputs import RenderVideo, SaveVideo
from .panorama import DecodePanorama, PlacePhoto, WrapModel
from .scene import BuildSurface, FitSplats, MotionInpaint, PlanPath
from .sharpen import SharpenVideo
from .video_inputs import EncodePrompts, LoadOmniRoam, WalkConditioning
from .video_samplers import PreviewSampler, RealtimePreviewer, RefineSampler, RefineSegmenter
from .viewer import PanoramaViewer


class PanoRoam(ComfyExtension):
    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        inputs = [
            DemoRoom,
            LoadPanorama,
            WrapModel,
            PlacePhoto,
            DecodePanorama,
            LoadDepth,
            DepthFromImage,
            DepthFromMoge,
            EstimateDepth,
        ]
        scene = [
            BuildSurface,
            SceneGraphNode,
            PlanPath,
            MotionInpaint,
            FitSplats,
            VideoToSplats,
            RenderVideo,
            SplatExport,
        ]
        video = [PreviewSampler, RealtimePreviewer, RefineSegmenter, RefineSampler, SharpenVideo, SaveVideo]
        return [
            *inputs,
            *scene,
            TrajectoryEditor,
            PanoramaViewer,
            LoadOmniRoam,
            EncodePrompts,
            WalkConditioning,
            *video,
        ]
