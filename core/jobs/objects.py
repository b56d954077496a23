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


def _unplaced(graph: SceneGraph) -> list[str]:
    return [name for name in graph.things if name not in graph.located]


def graph_models(settings: GraphSettings, given: SceneGraph | None) -> list[str]:
    """Those that `build_graph` will ask for."""
    if settings.objects == "geometry" or (given and not _unplaced(given)):
        return []
    if settings.objects == "server" and given is None:
        ServerDescriber.from_environment()
    return ["vlm"] * (settings.objects == "local" and given is None) + ["segmenter", "labeller"]


def build_graph(
    surface: Surface, settings: GraphSettings, given: SceneGraph | None, prompt: str, shelf: Shelf
) -> SceneGraph:
    """A given graph keeps its boxes and its choice of salient things. Its things that have no box are located."""
    solids, image, graph = Solids.of(surface), surface.panorama.image, given or SceneGraph()
    if settings.objects != "geometry":
        if given is None:
            graph = describe(image, shelf.describer(settings.objects == "server"), settings.salient, prompt)
            shelf.clear()
        if _unplaced(graph):
            masks = segment(image, solids, shelf.segmenter(), shelf.progress)
            graph = locate(graph, image, solids, masks, shelf.labeller())
            shelf.clear()
    if lost := [name for name in graph.major if name not in graph.located]:
        advice = "; `--objects local` looks for them" if settings.objects == "geometry" else ""
        logger.warning(f"These salient objects have no box, so they steer nothing{advice}: {', '.join(lost)}.")
    if not graph.located:
        if settings.objects != "geometry" or given:
            logger.warning("No object was located, so objects are taken from the geometry, without names.")
        graph = replace(graph, things=graph.things | solids.objects().things)
    return graph if given and set(given.major) & set(graph.located) else graph.topped_up(settings.salient)
