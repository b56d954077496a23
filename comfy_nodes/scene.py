"""Nodes for the stages between a panorama and its splats."""

from typing import TYPE_CHECKING, Any, get_args

import torch
from comfy_api.latest import io

from ..core.base.errors import InputError
from ..core.base.settings import PRESETS, ExploreSettings, Fill, FitSettings, RingSettings, Shape, VideoSettings
from . import host
from .sockets import (
    CATEGORY,
    DepthSocket,
    SurfaceSocket,
    TrajectorySocket,
    number,
    overrides,
    preset_input,
    preset_override,
)

if TYPE_CHECKING:
    from ..core.depth.depth import Depth
    from ..core.surface.surface import Surface
    from ..core.trajectory.trajectory import Trajectory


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
            ],
            outputs=[SurfaceSocket.Output(display_name="surface")],
        )

    @classmethod
    def execute(cls, panorama: torch.Tensor, depth: "Depth") -> io.NodeOutput:
        from ..core.surface.surface import Surface

        return io.NodeOutput(Surface.build(host.as_panorama(panorama), depth, host.progress_bar()))


class PlanPath(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        ring = [
            number(RingSettings, "reach", "The share of the free distance to walk."),
            number(RingSettings, "clearance", "Metres to keep from every surface."),
        ]
        shape = [
            io.Combo.Input("shape", list(get_args(Shape)), tooltip="Level, and starting at the camera."),
            number(VideoSettings, "length", "Metres."),
        ]
        example = '{"version": 1, "closed": false, "points": [[0, 0, 0], [0.5, 0, 0]]}'
        tooltip = "The text of a path.json. Points are [forward, up, right] in metres from the camera."
        own = [io.String.Input("json", multiline=True, dynamic_prompts=False, default=example, tooltip=tooltip)]
        modes = [io.DynamicCombo.Option(*mode) for mode in (("ring", ring), ("shape", shape), ("points", own))]
        return io.Schema(
            node_id="PanoRoamPlanPath",
            display_name="Plan Path",
            category=CATEGORY,
            description="A closed ring through the free space, a named shape, or your own points.",
            inputs=[
                io.DynamicCombo.Input("mode", modes, tooltip="Where the path comes from."),
                SurfaceSocket.Input("surface", optional=True, tooltip="Needed for the ring."),
            ],
            outputs=[TrajectorySocket.Output(display_name="trajectory")],
        )

    @classmethod
    def execute(cls, mode: dict[str, Any], surface: "Surface | None" = None) -> io.NodeOutput:
        from ..core.trajectory.planner import plan_ring
        from ..core.trajectory.shapes import shape
        from ..core.trajectory.trajectory import Trajectory

        if mode["mode"] == "shape":
            return io.NodeOutput(shape(mode["shape"], mode["length"]))
        if mode["mode"] == "points":
            return io.NodeOutput(Trajectory.from_json(mode["json"], "Plan Path"))
        if surface is None:
            raise InputError("Plan Path", "a ring needs a surface", "Connect Build Surface")
        return io.NodeOutput(plan_ring(surface, RingSettings(mode["reach"], mode["clearance"])))


class MotionInpaint(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        fills = [io.DynamicCombo.Option(name, []) for name in get_args(Fill)]
        return io.Schema(
            node_id="PanoRoamMotionInpaint",
            display_name="Motion Inpaint",
            category=CATEGORY,
            description="Walks the path and fills, in colour and depth, whatever the panorama did not show.",
            inputs=[
                SurfaceSocket.Input("surface", tooltip="From Build Surface, or from another Motion Inpaint."),
                TrajectorySocket.Input("trajectory", tooltip="Where visitors will walk."),
                io.DynamicCombo.Input("fill", fills, tooltip="classical continues the background, with no model."),
                preset_input(),
                preset_override(ExploreSettings, "stops", "Places on the path at which holes are filled."),
            ],
            outputs=[SurfaceSocket.Output(display_name="surface")],
        )

    @classmethod
    def execute(
        cls, surface: "Surface", trajectory: "Trajectory", fill: dict[str, Any], preset: str, stops: int
    ) -> io.NodeOutput:
        from ..core.jobs.explore import explore

        settings = PRESETS[preset].explore.override(fill=fill["fill"], **overrides(stops=stops))
        return io.NodeOutput(explore(surface, trajectory, settings, host.progress_bar()))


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
            ],
            outputs=[io.Splat.Output(display_name="splat")],
        )

    @classmethod
    def execute(
        cls, surface: "Surface", trajectory: "Trajectory", preset: str, steps: int, max_splats: int, seed: int
    ) -> io.NodeOutput:
        from ..core.jobs.fitting import fit_surface

        settings = PRESETS[preset].fit.override(**overrides(steps=steps, max_splats=max_splats), seed=seed)
        splats = fit_surface(surface, trajectory, settings, host.claim_device(), host.progress_bar())
        return io.NodeOutput(host.to_comfy(splats))
