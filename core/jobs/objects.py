"""From a surface to a scene graph with boxes."""

from dataclasses import replace

from ..base.notes import logger
from ..base.settings import GraphSettings
from ..graph.describe import describe
from ..graph.describers import ServerDescriber
from ..graph.graph import SceneGraph
from ..graph.locate import locate, segment
from ..graph.solids import Solids
from ..surface.surface import Surface
from .shelf import Shelf


def graph_models(settings: GraphSettings, given: SceneGraph | None) -> list[str]:
    """Those that `build_graph` will ask for."""
    if settings.objects == "geometry" or (given and given.located):
        return []
    if settings.objects == "server" and given is None:
        ServerDescriber.from_environment()
    return ["vlm"] * (settings.objects == "local" and given is None) + ["segmenter", "labeller"]


def build_graph(
    surface: Surface, settings: GraphSettings, given: SceneGraph | None, prompt: str, shelf: Shelf
) -> SceneGraph:
    """A given graph with any box is taken as it is. One with none is located first."""
    if given and given.located:
        return given if set(given.major) & set(given.located) else given.topped_up(settings.salient)
    solids, image, graph = Solids.of(surface), surface.panorama.image, given or SceneGraph()
    if settings.objects != "geometry":
        if given is None:
            graph = describe(image, shelf.describer(settings.objects == "server"), settings.salient, prompt)
            shelf.clear()
        if graph.things:
            graph = locate(
                graph, image, solids, segment(image, solids, shelf.segmenter(), shelf.progress), shelf.labeller()
            )
            shelf.clear()
    if not graph.located:
        if settings.objects != "geometry":
            logger.warning("The models located no object, so objects are taken from the geometry, without names.")
        elif given:
            logger.warning("The graph has no boxes, so objects come from the geometry. `--objects local` locates it.")
        graph = replace(graph, things=graph.things | solids.objects().things)
    return graph.topped_up(settings.salient)
