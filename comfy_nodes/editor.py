"""The Trajectory Editor node. Its widget is in web/editor."""

from pathlib import Path
from typing import TYPE_CHECKING

import folder_paths
import torch
from comfy_api.latest import io

from ..core.base.errors import InputError
from ..core.base.notes import logger
from . import host
from .sockets import CATEGORY, GraphSocket, SurfaceSocket, TrajectorySocket

if TYPE_CHECKING:
    from ..core.graph.graph import SceneGraph
    from ..core.surface.surface import Surface
    from ..core.trajectory.trajectory import Trajectory

SUBFOLDER = "panoroam-editor"  # of the temp folder
UNDRAWN = '{"points": [[0, 0, 0], [1, 0, 0]]}'  # the path when none is drawn or connected


class TrajectoryEditor(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        drawn = "The text of a path.json. While it is empty, the connected trajectory passes through."
        widget = {"widgetType": "PANOROAM_PATH", "subfolder": SUBFOLDER, "undrawn": UNDRAWN}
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
                io.String.Input("path", default="", socketless=True, tooltip=drawn, extra_dict=widget),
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
        from ..core.jobs.editor_files import write_path, write_scene
        from ..core.trajectory.planner import require_passable
        from ..core.trajectory.trajectory import Trajectory

        walked = Trajectory.from_json(path.strip() or UNDRAWN, "Trajectory Editor")
        if trajectory and not path.strip():
            walked = trajectory
        if surface:
            try:
                require_passable(surface, walked)
            except InputError as error:
                logger.warning(error)  # stopping here would keep from the user the plan that shows the cure
        folder = Path(folder_paths.get_temp_directory(), SUBFOLDER)
        source = surface or (None if panorama is None else host.as_panorama(panorama))
        shown = {
            "editor_scene": [write_scene(folder, source, graph) if source else ""],
            "editor_start": [write_path(folder, trajectory) if trajectory else ""],
        }
        return io.NodeOutput(walked, ui=shown)
