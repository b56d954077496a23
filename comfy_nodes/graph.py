"""The Scene Graph node."""

from typing import TYPE_CHECKING, Any

import numpy as np
from comfy_api.latest import io, ui

from ..core.base.notes import logger
from ..core.base.settings import GraphSettings
from . import host
from .shelf import make_shelf, model_input
from .sockets import CATEGORY, GraphSocket, SurfaceSocket, number

if TYPE_CHECKING:
    from ..core.surface.surface import Surface

VLM_MEMORY = 10 * 2**30


class SceneGraphNode(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        def locators() -> list[io.Input]:
            return [model_input("segmenter", "Segment Anything"), model_input("labeller", "An open_clip model")]

        sources = {
            "geometry": [],
            "local": [model_input("vlm", "A vision-language model"), *locators()],
            "server": locators(),
        }
        choice = "geometry needs no model, and finds no names. server is the one in ComfyUI's PANOROAM_VLM_URL."
        edited = "A graph to use in place of the model's. Its objects that have no box are located."
        return io.Schema(
            node_id="PanoRoamSceneGraph",
            display_name="Scene Graph",
            category=CATEGORY,
            description="Finds the objects that steer the path and that prompt the fill, and shows them.",
            has_intermediate_output=True,
            inputs=[
                SurfaceSocket.Input("surface", tooltip="From Build Surface."),
                io.DynamicCombo.Input(
                    "objects", [io.DynamicCombo.Option(*item) for item in sources.items()], tooltip=choice
                ),
                number(GraphSettings, "salient", "How many objects steer the camera.", advanced=True),
                io.String.Input(
                    "json", multiline=True, dynamic_prompts=False, default="", advanced=True, tooltip=edited
                ),
            ],
            outputs=[
                GraphSocket.Output(display_name="graph"),
                io.Image.Output(display_name="labelled"),
                io.String.Output(display_name="json", tooltip="To edit, or to save for the command."),
            ],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(cls, surface: "Surface", objects: dict[str, Any], salient: int, json: str) -> io.NodeOutput:
        from ..core.graph.graph import SceneGraph
        from ..core.graph.picture import labelled
        from ..core.jobs.objects import build_graph, graph_models

        settings = GraphSettings(objects["objects"], salient)
        given = SceneGraph.from_json(json, "Scene Graph") if json.strip() else None
        needed = graph_models(settings, given)
        memory = VLM_MEMORY if "vlm" in needed else host.WORKING_MEMORY * bool(needed)
        shelf = make_shelf(memory, **{name: objects[name] for name in needed})
        with host.showing_notes(cls.hidden.unique_id), host.cancellable_layers():
            shelf.check(*needed)
            graph = build_graph(surface, settings, given, "", shelf)
            logger.info("\n".join(graph.describe(name) + " (salient)" * (name in graph.major) for name in graph.things))
        picture = host.as_image(np.array(labelled(surface.panorama.image, graph)))
        return io.NodeOutput(graph, picture, graph.to_json(), ui=ui.PreviewImage(picture, cls=cls))
