"""Nodes for the stages between a panorama and its splats."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, get_args

import torch
from comfy_api.latest import io

from ..core.base.errors import InputError
from ..core.base.notes import logger
from ..core.base.settings import (
    PRESETS,
    ExploreSettings,
    FitSettings,
    GraphSettings,
    PaintSettings,
    RingSettings,
    Shape,
    VideoSettings,
)
from . import host
from .load import as_mask, panorama_of, require_placed
from .shelf import DEFAULT, NONE, make_shelf, model_input
from .sockets import (
    CATEGORY,
    DepthSocket,
    GraphSocket,
    SurfaceSocket,
    TrajectorySocket,
    number,
    overrides,
    preset_input,
    preset_override,
)

if TYPE_CHECKING:
    from ..core.depth.depth import Depth
    from ..core.graph.graph import SceneGraph
    from ..core.surface.surface import Surface
    from ..core.trajectory.trajectory import Trajectory

PAINTING_MEMORY = 6 * 2**30


class BuildSurface(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="PanoRoamBuildSurface",
            display_name="Build Surface",
            category=CATEGORY,
            description="Makes a mesh of a panorama, cut at depth edges, with the sky on a far shell.",
            inputs=[
                io.Image.Input("panorama", tooltip="One 2:1 equirectangular picture."),
                DepthSocket.Input("depth", tooltip="Of any 2:1 size."),
                io.Mask.Input("flatten", optional=True, tooltip="Mirrors and windows to put on their walls."),
                io.Mask.Input("invented", optional=True, tooltip="What no camera saw, if other nodes came between."),
            ],
            outputs=[SurfaceSocket.Output(display_name="surface")],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(cls, panorama: torch.Tensor, depth: "Depth", **masks: torch.Tensor | None) -> io.NodeOutput:
        from ..core.panorama.panorama import require_equirectangular
        from ..core.surface.surface import Surface

        require_placed(depth, panorama)
        marked: dict[str, Any] = {}
        with host.showing_notes(cls.hidden.unique_id):
            for name, field in ("flatten", "flat"), ("invented", "missing"):
                if (mask := as_mask(masks.get(name), name)) is not None:
                    require_equirectangular(name, *mask.shape)
                    marked[field] = mask
            return io.NodeOutput(Surface.build(replace(panorama_of(panorama), **marked), depth, host.progress_bar()))


class PlanPath(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        def clearance() -> io.Input:
            return number(RingSettings, "clearance", "Metres to keep from every surface.")

        ring, s_curve = (
            [number(RingSettings, "reach", "The share of the free distance."), clearance()] for _ in range(2)
        )
        coverage = [
            number(RingSettings, "lookouts", "Places from which most that is hidden shows."),
            clearance(),
            io.String.Input("visit", default="", tooltip="Objects of the scene graph to go to, with commas between."),
        ]
        shape = [
            io.Combo.Input("shape", list(get_args(Shape)), tooltip="Level, and starting at the camera."),
            number(VideoSettings, "length", "Metres."),
        ]
        example = '{"version": 1, "closed": false, "points": [[0, 0, 0], [0.5, 0, 0]]}'
        tooltip = "The text of a path.json. Points are [forward, up, right] in metres from the camera."
        own = [io.String.Input("json", multiline=True, dynamic_prompts=False, default=example, tooltip=tooltip)]
        kinds = {"ring": ring, "shape": shape, "points": own, "coverage": coverage, "s_curve": s_curve}
        modes = [io.DynamicCombo.Option(*kind) for kind in kinds.items()]
        return io.Schema(
            node_id="PanoRoamPlanPath",
            display_name="Plan Path",
            category=CATEGORY,
            description="A ring, a tour of what is hidden (coverage), the paper's S-curve, a shape or your own points.",
            inputs=[
                io.DynamicCombo.Input("mode", modes, tooltip="Where the path comes from."),
                SurfaceSocket.Input("surface", optional=True, tooltip="Needed to plan."),
                GraphSocket.Input("graph", optional=True, tooltip="Without it, objects are found from the geometry."),
            ],
            outputs=[TrajectorySocket.Output(display_name="trajectory")],
        )

    @classmethod
    def execute(
        cls, mode: dict[str, Any], surface: "Surface | None" = None, graph: "SceneGraph | None" = None
    ) -> io.NodeOutput:
        from ..core.graph.solids import Solids
        from ..core.trajectory.planner import plan_path
        from ..core.trajectory.shapes import shape
        from ..core.trajectory.trajectory import Trajectory

        if mode["mode"] == "shape":
            return io.NodeOutput(shape(mode["shape"], mode["length"]))
        if mode["mode"] == "points":
            return io.NodeOutput(Trajectory.from_json(mode["json"], "Plan Path"))
        if surface is None:
            raise InputError("Plan Path", "planning needs a surface", "Connect Build Surface")
        settings = RingSettings(planner=mode["mode"]).override(
            **{n: mode.get(n) for n in ("reach", "clearance", "lookouts")}
        )
        visit = [name.strip() for name in mode.get("visit", "").split(",") if name.strip()]
        graph = graph or Solids.of(surface).objects().topped_up(GraphSettings.salient)
        return io.NodeOutput(plan_path(surface, graph, settings, visit, host.progress_bar()))


class MotionInpaint(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        def painting() -> list[io.Input]:
            return [
                model_input("depth_model", "Gives depth to what is painted", (NONE, DEFAULT)),
                io.String.Input("prompt", default="", tooltip="For where the scene graph names nothing."),
                number(PaintSettings, "steps", "Of the inpainting model."),
                number(PaintSettings, "guidance", "Towards the prompt."),
                number(PaintSettings, "seed", "Chooses the noise.", control_after_generate=False),
            ]

        motion = [
            model_input("inpainter", "A diffusers pipeline"),
            model_input("adapter", "A motion adapter", (NONE,), True),
        ]
        side = io.Int.Input("size", default=512, min=64, max=2048, step=64, tooltip="Of the pictures that it paints.")
        fills = {"classical": [], "motion": [*motion, *painting()], "model": [side, *painting()]}
        choice = "classical needs no model. motion is RoamScene3D's inpainter. model uses the three sockets."
        return io.Schema(
            node_id="PanoRoamMotionInpaint",
            display_name="Motion Inpaint",
            category=CATEGORY,
            description="Walks the path and fills, in colour and depth, whatever the panorama did not show.",
            inputs=[
                SurfaceSocket.Input("surface", tooltip="From Build Surface, or from another Motion Inpaint."),
                TrajectorySocket.Input("trajectory", tooltip="Where visitors will walk."),
                io.DynamicCombo.Input(
                    "fill", [io.DynamicCombo.Option(*item) for item in fills.items()], tooltip=choice
                ),
                preset_input(),
                preset_override(ExploreSettings, "stops", "Places on the path at which holes are filled."),
                GraphSocket.Input("graph", optional=True, tooltip="Prompts each hole with the nearest object."),
                io.Model.Input("model", optional=True, tooltip="Any inpainting model, for the fill `model`."),
                io.Clip.Input("clip", optional=True, tooltip="Its text encoder."),
                io.Vae.Input("vae", optional=True, tooltip="Its VAE."),
            ],
            outputs=[SurfaceSocket.Output(display_name="surface")],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(
        cls,
        surface: "Surface",
        trajectory: "Trajectory",
        fill: dict[str, Any],
        preset: str,
        stops: int,
        graph: "SceneGraph | None" = None,
        **sockets: Any,
    ) -> io.NodeOutput:
        from ..core.graph.graph import SceneGraph
        from ..core.inpaint.faces import FaceFill, vertical_extent
        from ..core.jobs.explore import explore
        from .painting import HostPainter

        settings = PRESETS[preset].explore.override(**overrides(stops=stops))
        if fill["fill"] == "classical":
            with host.showing_notes(cls.hidden.unique_id):
                if sockets.get("model") is not None:
                    logger.warning("The connected model is not used: set fill to `model`.")
                return io.NodeOutput(_reported(explore(surface, trajectory, settings, host.progress_bar())))
        paint = PRESETS[preset].paint.override(steps=fill["steps"], guidance=fill["guidance"], seed=fill["seed"])
        own = {name: fill[name] for name in ("inpainter", "adapter") if name in fill}
        shelf = make_shelf(PAINTING_MEMORY if own else host.WORKING_MEMORY, depth=fill["depth_model"], **own)
        if not own and any(sockets.get(name) is None for name in ("model", "clip", "vae")):
            raise InputError("Motion Inpaint", "the fill `model` lacks an input", "Connect model, clip and vae")
        with host.showing_notes(cls.hidden.unique_id), host.cancellable_layers():
            painter = (
                shelf.painter(paint, host.check_cancelled)
                if own
                else HostPainter(**sockets, settings=paint, size=fill["size"])
            )
            inpainter = FaceFill(
                painter, graph or SceneGraph(), fill["prompt"], vertical_extent(surface), paint.min_share
            )
            depth_model = None if fill["depth_model"] == NONE else shelf.depth()
            return io.NodeOutput(
                _reported(explore(surface, trajectory, settings, shelf.progress, inpainter, depth_model))
            )


def _reported(surface: "Surface") -> "Surface":
    from ..core.jobs.region import describe_region, sound_region

    logger.info(describe_region(sound_region(surface)))
    return surface


class FitSplats(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="PanoRoamFitSplats",
            display_name="Fit Splats",
            category=CATEGORY,
            description="Fits Gaussian splats to the panorama, and to the surface as seen from along the path.",
            inputs=[
                SurfaceSocket.Input("surface", tooltip="From Motion Inpaint."),
                TrajectorySocket.Input("trajectory", tooltip="The path that was explored."),
                preset_input(),
                preset_override(FitSettings, "steps", "Fitting steps; 0 keeps the first splats."),
                preset_override(FitSettings, "max_splats", "The most splats to make."),
                number(
                    FitSettings, "seed", "For the views that are fitted.", control_after_generate=False, advanced=True
                ),
                io.UpscaleModel.Input("upscale_model", optional=True, tooltip="Sharpens the panorama and the fills."),
            ],
            outputs=[io.Splat.Output(display_name="splat")],
        )

    @classmethod
    def execute(
        cls,
        surface: "Surface",
        trajectory: "Trajectory",
        preset: str,
        steps: int,
        max_splats: int,
        seed: int,
        upscale_model: Any = None,
    ) -> io.NodeOutput:
        from ..core.jobs.detail import enlarged, with_detail
        from ..core.jobs.fitting import fit_surface
        from .painting import as_upscaler

        if upscale_model is not None:
            upscaler, progress = as_upscaler(upscale_model), host.progress_bar()
            surface = with_detail(surface, enlarged(surface.original, upscaler, progress), upscaler, progress)
        settings = PRESETS[preset].fit.override(**overrides(steps=steps, max_splats=max_splats), seed=seed)
        splats = fit_surface(surface, trajectory, settings, host.claim_device(), host.progress_bar())
        return io.NodeOutput(host.to_comfy(splats))
