"""The Trajectory Editor node. Its widget is in web/editor."""

from typing import TYPE_CHECKING

import torch
from comfy_api.latest import io

from .sockets import CATEGORY, GraphSocket, SurfaceSocket, TrajectorySocket

if TYPE_CHECKING:
    from ..core.graph.graph import SceneGraph
    from ..core.surface.surface import Surface
    from ..core.trajectory.trajectory import Trajectory


class TrajectoryEditor(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        drawn = "The text of a path.json. While it is empty, the connected trajectory passes through."
        return io.Schema(
            node_id="PanoRoamTrajectoryEditor",
            display_name="Trajectory Editor",
            category=CATEGORY,
            description="Draw or edit the walk on a floor plan and on the panorama, and see where it hits something.",
            search_aliases=["camera path", "path editor", "floor plan", "waypoints"],
            is_output_node=True,  # so that it can be run alone, before anything slow
            inputs=[
                TrajectorySocket.Input("trajectory", optional=True, tooltip="The path to start from, as Plan Path's."),
                SurfaceSocket.Input("surface", optional=True, tooltip="Gives the floor plan, collisions and the view."),
                GraphSocket.Input("graph", optional=True, tooltip="Names the objects on the plan."),
                io.Image.Input("panorama", optional=True, tooltip="Shown over a plain grid, if there is no surface."),
                io.String.Input(
                    "path", default="", socketless=True, tooltip=drawn, extra_dict={"widgetType": "PANOROAM_PATH"}
                ),
            ],
            outputs=[TrajectorySocket.Output(display_name="trajectory", tooltip="The path as it is drawn.")],
        )

    @classmethod
    def execute(
        cls,
        path: str,
        trajectory: "Trajectory | None" = None,
        surface: "Surface | None" = None,
        graph: "SceneGraph | None" = None,
        panorama: torch.Tensor | None = None,
    ) -> io.NodeOutput:
        from ..core.trajectory.trajectory import Trajectory

        return io.NodeOutput(Trajectory.from_json(path, "Trajectory Editor") if path.strip() else trajectory)
