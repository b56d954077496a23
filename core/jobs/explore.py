"""Grow the surface along a path (RoamScene3D III-D): cast, fill, fuse."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..base.progress import Progress, track
from ..base.settings import ExploreSettings, SceneSettings
from ..depth.model import DepthModel
from ..graph.graph import SceneGraph
from ..inpaint import classical
from ..inpaint.faces import FaceFill, vertical_extent
from ..inpaint.inpainter import Canvas, Inpainter
from ..inpaint.relief import with_relief
from ..sphere.directions import latitudes, length, panorama_rays, unit
from ..sphere.images import dilate
from ..surface.complete import complete_depth
from ..surface.holes import Holes
from ..surface.surface import Surface, View
from ..trajectory.planner import require_passable
from ..trajectory.trajectory import Trajectory
from .shelf import NONE, Shelf

STRAY = 0.5  # metres
GLANCE = 160  # rows of the quick look that decides whether a stop is worth a full one


def explore(
    surface: Surface,
    trajectory: Trajectory,
    settings: ExploreSettings,
    progress: Progress,
    inpainter: Inpainter = classical.fill,
    depth_model: DepthModel | None = None,
) -> Surface:
    require_passable(surface, trajectory)
    places = places_to_explore(surface, trajectory, settings)
    return fill_from(surface, places, settings, progress, partial(patch, inpainter=inpainter, depth_model=depth_model))


def places_to_explore(surface: Surface, trajectory: Trajectory, settings: ExploreSettings) -> np.ndarray:
    """The planner's lookouts come first, since they see each hole most nearly whole."""
    stops = viewpoints(surface, trajectory, settings.stops, settings.lift)
    lookouts = trajectory.lookouts[surface.free_space.contains(trajectory.lookouts, views=1)]
    return np.concatenate([lookouts, stops, _strayed(surface, stops[: settings.stops])])


def fill_from(
    surface: Surface,
    places: np.ndarray,
    settings: ExploreSettings,
    progress: Progress,
    fill: Callable[[Surface, View], Surface] | None = None,
) -> Surface:
    """Call `fill`, or else `patch`, for each of the places that still sees holes."""
    height = min(settings.width // 2, surface.panorama.height)
    for position in track(places, "Exploring", progress):
        if position.any() and hole_share(surface, position, min(GLANCE, height)) > settings.min_new:
            surface = (fill or patch)(surface, surface.cast(position, panorama_rays(height)))
    return surface


def explore_with_models(
    surface: Surface, trajectory: Trajectory, settings: SceneSettings, graph: SceneGraph, prompt: str, shelf: Shelf
) -> Surface:
    """With the shelf's inpainter and depth model."""
    latest = ["Exploring", 0, 1]

    def progress(*state: Any) -> None:
        latest[:] = state
        shelf.progress(*state)

    painter = shelf.painter(settings.paint, lambda *_: progress(*latest))  # one bar, and a chance to cancel each step
    fill = FaceFill(painter, graph, prompt, vertical_extent(surface), settings.paint.min_share)
    return explore(
        surface,
        trajectory,
        settings.explore,
        progress,
        fill,
        None if shelf.chosen.get("depth") == NONE else shelf.depth(),
    )


def viewpoints(surface: Surface, trajectory: Trajectory, stops: int, lift: float) -> np.ndarray:
    """[3 stops, 3]: each stop, then a place below and one above it, as far as there is room."""
    level = trajectory.sample(stops)
    level = level[np.argsort(-length(level), kind="stable")]  # far stops first: they see each hole whole
    moved = []
    for way in np.array([[0, -1, 0], [0, 1, 0]]):
        room = surface.trace(level, np.tile(way, (stops, 1)))[0]
        moved.append(level + way * np.minimum(lift, room / 2)[:, None])
    return np.concatenate([level, *moved])


def _strayed(surface: Surface, stops: np.ndarray) -> np.ndarray:
    """Places farther out than the stops, where there is room: visitors do not keep to the path."""
    places, space = stops + unit(stops) * STRAY, surface.free_space
    return places[space.contains(places, views=1) & (space.clearance(places, STRAY / 2) >= STRAY / 2)]


def hole_share(surface: Surface, position: np.ndarray, height: int) -> float:
    """The share of the sphere in which nothing is seen from `position`."""
    missed = surface.cast(position, panorama_rays(height)).distance == 0
    return float(np.average(missed.mean(1), weights=np.cos(latitudes(height))))


def patch(
    surface: Surface, view: View, inpainter: Inpainter = classical.fill, depth_model: DepthModel | None = None
) -> Surface:
    empty = view.distance == 0
    holes = Holes.of(dilate(empty, 1))  # the patch overlaps its surroundings, so that no crack is left
    completed, weights = complete_depth(surface, view, holes)
    completed = replace(completed, image=inpainter(Canvas(completed, holes, weights, surface.planes)))
    if depth_model:
        completed = with_relief(surface, completed, holes.mask, depth_model)
    return surface.fuse(completed, holes.mask).after_seeing(view)
