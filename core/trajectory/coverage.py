"""A tour of the places from which most of the hidden surface shows."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from ..base.progress import Progress
from ..graph.graph import gap
from ..sphere.directions import dot, even_directions, length, panorama_rays, unit
from ..surface.surface import ORIGIN, Surface
from .grid import CELL, link, route
from .room_to_move import RoomToMove
from .trajectory import MAX_LOOKOUTS, Trajectory

ROAM = 5.0  # metres, the farthest that the camera goes
MARGIN = 0.04  # metres of clearance to spare, which smoothing the path may use
CANDIDATES, TARGETS = 160, 1200  # places that are weighed; guesses at hidden surface, of objects and again of the rest
BACKGROUND_SHARE = 0.3
ONE_CLIP = 12.7  # metres
SEEN_AGAIN = 0.1  # what a target is still worth once it has been seen


@dataclass(frozen=True)
class Floor:
    """The cells at eye level that can be reached from the camera, which is the first."""

    cells: np.ndarray  # [N, 3]
    walkable: np.ndarray  # [N] with nothing standing under them
    links: csr_array

    @classmethod
    def of(cls, room: RoomToMove) -> "Floor":
        steps = np.arange(-ROAM, ROAM + CELL / 2, CELL)
        cells = np.stack(np.broadcast_arrays(steps[:, None], 0.0, steps), -1).reshape(-1, 3).round(3)
        cells = cells[(length(cells) > 0) & (length(cells) <= ROAM)]
        # No more margin than the camera itself has, or a low ceiling would leave no cell at all.
        margin = min(MARGIN, 0.99 * float(room.surface.free_space.clearance(ORIGIN, np.inf)) - room.clearance)
        spare = room.allows(cells, margin)
        cells = np.vstack([ORIGIN, cells[spare]])
        distance = room.surface.layers[0].distance[::4, ::4]
        points = panorama_rays(len(room.surface.layers[0].distance))[::4, ::4] * distance[..., None]
        low = points[(points[..., 1] < 0) & (points[..., 1] > room.eye_levels()[0] - 0.75)]  # from knee height up
        walkable = np.isinf(KDTree(low[:, ::2]).query(cells[:, ::2], distance_upper_bound=0.15)[0])
        links = link(cells, np.where(walkable, 1, 4))
        reached = np.flatnonzero(np.isfinite(dijkstra(links, directed=False, indices=0)))
        return cls(cells[reached], walkable[reached], links[reached][:, reached])

    def tour(self, through: np.ndarray) -> np.ndarray:
        """Cells from the camera round those numbered, in order of bearing, and up to the camera again."""
        bearings = np.arctan2(self.cells[through, 2], self.cells[through, 0])
        ordered = through[np.argsort(bearings, kind="stable")]
        return self.cells[route(self.links, [0, *np.roll(ordered, -length(self.cells[ordered]).argmin()), 0])]


def plan_tour(
    room: RoomToMove, salient: np.ndarray, visits: np.ndarray, count: int, progress: Progress
) -> Trajectory | None:
    """`count` lookouts and one for each box to visit, with a level, closed path; None if there is no room.

    The path goes to each visit, and towards the other lookouts as far as lets OmniRoam walk it in one clip.
    """
    progress("Planning", 0, 4)
    floor, rng = Floor.of(room), np.random.default_rng(0)
    usable = np.flatnonzero(floor.walkable if floor.walkable.sum() > count else np.ones(len(floor.cells)))
    spread = usable[_spread_out(floor.cells[usable], CANDIDATES)]
    levels = room.eye_levels()
    places, cell = (
        (floor.cells[spread] + np.outer(levels, (0, 1, 0))[:, None]).reshape(-1, 3),
        np.tile(spread, len(levels)),
    )
    keep = room.allows(places) & (cell > 0)
    places, cell = places[keep], cell[keep]
    if len(places) < 2:
        return None
    progress("Planning", 1, 4)
    points, normals, worth = _hidden(room.surface, np.concatenate([salient, visits]), rng)
    progress("Planning", 2, 4)
    sight = _sight(room.surface, places, points, normals)
    # Where nothing more shows, the farthest place from those chosen wins.
    chosen, lonely = list[int](), length(places)
    for box in [*visits, *[None] * count]:
        gain = sight @ worth + 1e-4 * lonely
        if box is not None:
            apart = gap(places, box[None])[:, 0]
            gain = np.where(apart < apart.min() + 0.5, gain, -1)
        chosen.append(int(gain.argmax()))
        worth = worth * np.where(sight[chosen[-1]], SEEN_AGAIN, 1)
        lonely = np.minimum(lonely, length(places - places[chosen[-1]]))
    lookouts, nearest = places[list(dict.fromkeys(chosen))].round(3), KDTree(floor.cells[1:])
    path = None
    for share in np.linspace(1, 0.2, 17):
        progress("Planning", 3, 4)
        aims = floor.cells[cell[chosen]] * np.where(np.arange(len(chosen)) < len(visits), 1, share)[:, None]
        path = _smooth_path(floor.tour(np.unique(nearest.query(aims)[1] + 1)), lookouts[:MAX_LOOKOUTS], room) or path
        if path and path.length <= ONE_CLIP:
            break
    progress("Planning", 4, 4)
    return path


def _spread_out(points: np.ndarray, count: int) -> list[int]:
    """Each the farthest from those before it, so that corners are among them."""
    chosen, apart = [], length(points)
    for _ in range(min(count, len(points))):
        chosen.append(int(apart.argmax()))
        apart = np.minimum(apart, length(points - points[chosen[-1]]))
    return chosen


def _hidden(surface: Surface, boxes: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Guesses at unseen surface: points, normals, and shares of the whole worth.

    An object's lies in the unseen part of its box, and faces away from the camera. The rest is the floor and the walls,
    where something stands in front of them.
    """
    rays = even_directions(20 * TARGETS)
    reach, plane = surface.planes.backstop(ORIGIN, rays)
    covered = np.flatnonzero((surface.trace(ORIGIN, rays)[0] < 0.9 * reach) & (reach < 2 * ROAM))
    covered = rng.permutation(covered)[:TARGETS]
    normals = surface.planes.normals[plane[covered]]
    areas = reach[covered] ** 2 / np.abs(dot(normals, rays[covered])).clip(min=0.2)
    parts = [(rays[covered] * reach[covered, None], normals, BACKGROUND_SHARE * areas / max(areas.sum(), 1e-9))]
    sides = boxes[:, 1] - boxes[:, 0] + 0.05
    shares = dot(sides, np.roll(sides, 1, 1)) / dot(sides, np.roll(sides, 1, 1)).sum()
    for (low, high), share in zip(boxes, shares, strict=True):
        points = rng.uniform(low - 0.03, high + 0.03, (20 * TARGETS // len(boxes), 3))
        points = points[surface.trace(ORIGIN, points)[0] < 1][: max(TARGETS // len(boxes), 8)]
        away = unit(rng.normal(size=points.shape))
        away *= np.sign(dot(away, points))[:, None]
        parts.append((points, away, np.full(len(points), (1 - BACKGROUND_SHARE) * share / max(len(points), 1))))
    points, normals, worth = map(np.concatenate, zip(*parts, strict=True))
    return points, normals, worth


def _sight(surface: Surface, places: np.ndarray, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """[places, points]: whether the point faces the place, with nothing known in between."""
    rays = points - places[:, None]
    sight = dot(unit(rays), normals) < -0.1
    origins = np.broadcast_to(places[:, None], rays.shape)[sight]
    sight[sight] = surface.trace(origins, rays[sight])[0] > 0.98
    return sight


def _smooth_path(cells: np.ndarray, lookouts: np.ndarray, room: RoomToMove) -> Trajectory | None:
    """Rounded off as far as there is room: a knot that comes too near to something slides back towards its cell."""
    smooth, share = gaussian_filter1d(cells, 2.5, axis=0, mode="wrap"), np.ones(len(cells))
    share[0] = 0
    for _ in range(12):
        eased = np.minimum(share, gaussian_filter1d(share, 1.5, mode="wrap"))
        knots = (cells + eased[:, None] * (smooth - cells)).round(4)
        knots = knots[length(knots - np.roll(knots, 1, 0)) > 1e-3]
        if len(knots) < 3 or knots[0].any():
            return None
        path = Trajectory(knots, closed=True, lookouts=lookouts)
        curve = path.curve()
        blocked = curve[~room.allows(curve, -0.05 * room.clearance)]
        if not len(blocked):
            return path
        share[KDTree(blocked).query(cells)[0] < 3 * CELL] *= 0.5
    return None
