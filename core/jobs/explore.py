"""Grow the surface along a path (RoamScene3D III-D): cast, fill, fuse."""

from dataclasses import replace

import numpy as np

from ..base.progress import Progress, track
from ..base.settings import ExploreSettings, look_up
from ..inpaint import classical
from ..inpaint.inpainter import Canvas, Inpainter
from ..sphere.directions import latitudes, length, panorama_rays, unit
from ..sphere.images import dilate
from ..surface.complete import complete_depth
from ..surface.holes import Holes
from ..surface.surface import Surface, View
from ..trajectory.planner import require_passable
from ..trajectory.trajectory import Trajectory

FILLERS: dict[str, Inpainter] = {"classical": classical.fill}
STRAY = 0.5  # metres
GLANCE = 160  # rows of the quick look that decides whether a stop is worth a full one


def explore(surface: Surface, trajectory: Trajectory, settings: ExploreSettings, progress: Progress) -> Surface:
    require_passable(surface, trajectory)
    inpainter = look_up("fill", settings.fill, FILLERS)
    height = min(settings.width // 2, surface.panorama.height)
    places = viewpoints(surface, trajectory, settings.stops, settings.lift)
    for position in track(np.concatenate([places, _strayed(surface, places[: settings.stops])]), "Exploring", progress):
        if position.any() and hole_share(surface, position, min(GLANCE, height)) > settings.min_new:
            surface = _grow(surface, surface.cast(position, panorama_rays(height)), inpainter)
    return surface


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


def _grow(surface: Surface, view: View, inpainter: Inpainter) -> Surface:
    empty = view.distance == 0
    holes = Holes.of(dilate(empty, 1))  # the patch overlaps its surroundings, so that no crack is left
    completed, weights = complete_depth(surface, view, holes)
    completed = replace(completed, image=inpainter(Canvas(completed, holes, weights, surface.planes)))
    return surface.fuse(completed, holes.mask).after_seeing(view)
