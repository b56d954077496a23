"""Walks at constant speed through meshes, splat files and generated rooms (OmniRoam 3.3)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.ndimage import binary_closing, gaussian_filter1d
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from ...core.base.device import choose_device
from ...core.base.errors import InputError
from ...core.base.progress import Progress, silent, track
from ...core.base.settings import WalkDataSettings
from ...core.omniroam.clips import METRES_PER_FRAME
from ...core.rooms.generate import generate_room
from ...core.rooms.mesh import Mesh
from ...core.rooms.world import World
from ...core.sphere.cameras import CubeStitcher
from ...core.sphere.directions import length, panorama_rays
from ...core.splat.ply import read_ply
from ...core.splat.render import Renderer
from ...core.trajectory.grid import CELL, link, route
from ...core.trajectory.trajectory import Trajectory
from .layout import Frame, adding, stamp, write_walk

EYES, BAND, CLEARANCE = 1.4, 0.1, 0.4  # metres: above the floor; either side of that; and from what is in that band
COVERED, SIGHT = 0.5, 0.6  # waypoints are added until this share of the free space is within so many metres of one
SLAB = 0.3  # metres, the thickest floor
WIDEST = 60.0  # metres of floor that are considered, about the middle of the place


@dataclass(frozen=True)
class Place:
    points: np.ndarray  # [N, 3] on its surfaces
    view: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray | None]]  # position -> panorama, and any depth


def free_cells(points: np.ndarray, floor: float | None, subject: str) -> np.ndarray:
    """[N, 3] at eye level: the largest stretch that has floor under it and nothing near in the camera's band."""
    middle = np.median(points, 0)
    points = points[(np.abs(points - middle) < WIDEST / 2).all(1)]
    columns = np.floor((points[:, ::2] - middle[::2] + WIDEST / 2) / CELL).astype(int)
    if floor is None:  # the top of the lowest slab that covers most of the plan
        layers = np.unique(np.column_stack([np.floor(points[:, 1] / CELL).astype(int), columns // 3]), axis=0)[:, 0]
        areas = np.bincount(layers - layers.min())
        wide = layers.min() + np.flatnonzero(areas > 0.6 * areas.max())
        level = wide[wide <= wide[0] + SLAB / CELL][-1]
        floor = float(np.median(points[np.floor(points[:, 1] / CELL) == level, 1]))
    ground = np.zeros((round(WIDEST / CELL) + 1,) * 2, bool)
    ground[tuple(columns[np.abs(points[:, 1] - floor) < 0.15].T)] = True
    places = (np.argwhere(binary_closing(ground, iterations=3)) + 0.5) * CELL + middle[::2] - WIDEST / 2
    obstacles = KDTree(points[np.abs(points[:, 1] - floor - EYES) <= BAND, ::2])
    cells = np.insert(places[np.isinf(obstacles.query(places, distance_upper_bound=CLEARANCE)[0])], 1, floor + EYES, 1)
    labels = (
        connected_components(link(cells, np.ones(len(cells))), directed=False)[1] if len(cells) else np.zeros(1, int)
    )
    if np.bincount(labels).max() * CELL**2 < 1:
        raise InputError(
            subject, "has no room to walk", "It must be upright and in metres; give its floor's y with --floor"
        )
    return cells[labels == np.bincount(labels).argmax()]


def plan_walk(cells: np.ndarray, frames: int, rng: np.random.Generator) -> np.ndarray:
    """[frames, 3]. Each round visits new waypoints, nearest first; rounds are added until the walk is long enough."""
    links, way, here = link(cells, np.ones(len(cells))), list[int](), int(rng.integers(len(cells)))
    while len(way) * CELL < 1.5 * frames * METRES_PER_FRAME + 1:
        waypoints, far = [], np.ones(len(cells), bool)
        while far.mean() > 1 - COVERED:
            waypoints.append(int(rng.choice(np.flatnonzero(far))))
            far &= length(cells - cells[waypoints[-1]]) > SIGHT
        stops = [here]
        while waypoints:
            stops.append(waypoints.pop(int(length(cells[waypoints] - cells[stops[-1]]).argmin())))
        way, here = way + route(links, stops), stops[-1]
    curve = Trajectory(gaussian_filter1d(cells[way], 2, axis=0, mode="nearest"), timing="frames")
    return curve.sample(max(frames, round(curve.length / METRES_PER_FRAME) + 1), steady=True)[:frames]


def _of_triangles(world: World, height: int, depth: bool) -> Place:
    import trimesh

    mesh = trimesh.Trimesh(**trimesh.triangles.to_kwargs(world.triangles), process=False)
    points = trimesh.sample.sample_surface(mesh, int(min(1000 * mesh.area, 5e6)), seed=0)[0]
    rays = panorama_rays(height)
    return Place(points, lambda at: (world.picture(at, height).image, world.distance(at, rays) if depth else None))


def _open(source: Path | int, height: int, depth: bool, device: str) -> Place:
    if isinstance(source, int):
        return _of_triangles(generate_room(source), height, depth)
    if source.suffix.lower() == ".ply" and source.is_file():
        with source.open("rb") as file:
            splats = b"f_dc_0" in file.read(4096)
        if splats and depth:
            raise InputError(source, "splats give no depth", "Leave out --depth")
        if splats:
            scene, stitcher = read_ply(source), CubeStitcher(height)
            renderer = Renderer(scene, choose_device(device))
            return Place(scene.means[scene.opacities > 0.5].numpy(), lambda at: (renderer.panorama(at, stitcher), None))
    return _of_triangles(Mesh(source), height, depth)


def walks(
    sources: Sequence[str | Path] | None = None,
    *,
    out: str | Path,
    test: bool = False,
    depth: bool = False,
    floor: float | None = None,
    device: str = "auto",
    progress: Progress = silent,
    **options: Any,
) -> list[Path]:
    """Add walks to the data set `out`, and return their folders. Those that it has are kept, so a run resumes."""
    settings, root, made = WalkDataSettings().override(**options), Path(out), []
    places: dict[str, Path | int] = {Path(source).stem: Path(source) for source in sources or ()}
    if len(places) < len(sources or ()):
        raise InputError("sources", "two have the same name", "Rename one")
    places |= {f"room{number}": number for number in range(settings.first_room, settings.first_room + settings.rooms)}
    if not places:
        raise InputError("sources", "there are none", "Give meshes or splat files, or --rooms N")
    for name, source in places.items():
        place = cells = None
        origin = stamp(source) if isinstance(source, Path) else source
        for seed in range(settings.seed, settings.seed + settings.walks):
            made.append(folder := root / f"{name}_walk{seed}")
            with adding(folder, "test" if test else "train", origin, settings.frames, settings.width, depth, floor):
                if folder.exists():
                    continue
                place = place or _open(source, settings.width // 2, depth, device)
                cells = free_cells(place.points, floor, name) if cells is None else cells
                positions = plan_walk(cells, settings.frames, np.random.default_rng([seed, *name.encode()]))
                write_walk(folder, _frames(place, track(positions, folder.name, progress)))
    return made


def _frames(place: Place, positions: Iterator[np.ndarray]) -> Iterator[Frame]:
    return ((position, *place.view(position)) for position in positions)
