"""Paths through a surface's free space."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d, minimum_filter1d

from ..base.errors import InputError
from ..base.notes import logger
from ..base.progress import Progress, silent
from ..base.settings import RingSettings
from ..graph.graph import SceneGraph, gap
from ..sphere.directions import direction, latitudes, length, longitudes
from ..surface.surface import ORIGIN, Surface
from .coverage import plan_tour
from .room_to_move import RoomToMove
from .s_curve import extra_views, swing
from .trajectory import MAX_LOOKOUTS, Trajectory

KNOTS = 24
OPEN = 10.0  # metres; one panorama says too little about anything farther to walk towards it
CRAMPED = "The path is only {:.2f} m long, because the depth map puts something very close to the camera."
SPOKES, MARKS = 192, 48  # directions tried, and places along each


def plan_path(
    surface: Surface, graph: SceneGraph, settings: RingSettings, visit: Sequence[str] = (), progress: Progress = silent
) -> Trajectory:
    """A closed, level path from the camera. Where there is too little room for a tour, it is the ring."""
    salient, names, tour = graph.boxes(graph.major), graph.find(visit), None
    if settings.planner == "coverage":
        tour = plan_tour(
            RoomToMove.of(surface, settings.clearance), salient, graph.boxes(names), settings.lookouts, progress
        )
    path = tour
    if path is None or path.length < 2:
        ring = plan_ring(surface, settings, salient if settings.planner == "s_curve" else None)
        path = tour if tour and tour.length > ring.length else ring
    if path.length < 1:
        logger.warning(CRAMPED.format(path.length))
    for name in names:
        if (apart := gap(path.curve(), graph.things[name].boxes).min()) > 2:
            logger.warning(f"The path can come no nearer to {name} than {apart:.1f} m.")
    return path


def plan_ring(surface: Surface, settings: RingSettings, salient: np.ndarray | None = None) -> Trajectory:
    """RoamScene3D's ring (eq. 6), swung round `salient` boxes, joined to the camera, and drawn in where cramped."""
    room, azimuths = RoomToMove.of(surface, settings.clearance), longitudes(SPOKES)
    radii, clear = settings.reach * _free_distance(surface, azimuths), room.allows
    marks = radii[:, None] * np.linspace(0, 1, MARKS + 1)[1:]
    reached = np.logical_and.accumulate(clear(direction(azimuths, 0.0)[:, None] * marks[..., None]), 1)
    radii = _smooth(np.maximum((marks * reached).max(1), 1e-3), SPOKES // KNOTS)

    # Leave and return where the ring is nearest, so that the least of it is lost.
    knots = (radii.argmin() + np.arange(1, KNOTS) * (SPOKES // KNOTS)) % SPOKES
    points = np.vstack([ORIGIN, direction(azimuths[knots], 0.0) * radii[knots, None]])
    lookouts = points[:0]
    if salient is not None and len(salient):
        points[1:] = swing(points[1:], salient)
        lookouts = extra_views(points[1:], salient[: MAX_LOOKOUTS // 2])
    for attempt in range(100):
        if length(np.diff(points, axis=0)).min() < 1e-4:
            break
        ring = Trajectory(points.round(5), closed=True, lookouts=lookouts[clear(lookouts)].round(3))
        curve = ring.curve()
        blocked = curve[~clear(curve)]
        if not len(blocked):
            return ring
        guilty = np.unique(length(blocked[:, None] - points[1:]).argmin(1)) + 1
        points[guilty if attempt < 20 else slice(None)] *= 0.93
    raise InputError("depth", "there is no free space round the camera", "Check the depth map and its units")


def _free_distance(surface: Surface, azimuths: np.ndarray) -> np.ndarray:
    """The paper's D: how far it is to the nearest thing at eye level, in each direction."""
    distance = surface.layers[0].distance
    nearest = distance[np.abs(latitudes(len(distance))) < 0.06].min(0)
    columns, solid = longitudes(len(nearest)), nearest < surface.sky
    if solid.mean() > 0.5:  # then sky at eye level is a window, and no way out
        nearest = np.interp(columns, columns[solid], nearest[solid], period=2 * np.pi)
    nearest = _smooth(np.minimum(nearest, min(OPEN, 2 * np.median(nearest))), len(nearest) // 16)
    return np.interp(azimuths, columns, nearest, period=2 * np.pi)


def _smooth(radii: np.ndarray, window: int) -> np.ndarray:
    """Rounded off from the inside."""
    return gaussian_filter1d(minimum_filter1d(radii, window + 1, mode="wrap"), window / 4, mode="wrap")


def require_passable(surface: Surface, trajectory: Trajectory) -> None:
    """Refuse a user's path that goes through something. It may go behind things, and at any height."""
    curve = trajectory.curve()
    steps = np.diff(curve, axis=0)
    moving = np.flatnonzero(length(steps) > 1e-7)
    crossing = moving[surface.trace(curve[moving], steps[moving])[0] <= 1] if len(moving) else moving
    if len(crossing):
        x, y, z = place = curve[crossing[0]]
        number = length(trajectory.points - place).argmin() + 1
        cause = f"the path goes through a surface at ({x:.2f}, {y:.2f}, {z:.2f}), near point {number}"
        raise InputError(trajectory.source, cause, "Move that point into free space")
    if not surface.free_space.contains(curve).any():
        cure = "Points are [forward, up, right] in metres from the camera, so eye level is 0"
        raise InputError(trajectory.source, "no part of the path is in sight of the panorama's camera", cure)
