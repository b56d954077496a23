"""The scene as a mesh: the source panorama, and the patches that have been fused into it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..base.notes import logger
from ..base.progress import Progress, silent
from ..base.settings import DETAIL_WIDTH, SURFACE_WIDTH
from ..depth.depth import FARTHEST, Depth, invert
from ..depth.edges import without_fringes
from ..depth.prepare import prepare
from ..panorama.panorama import Panorama, sphere_share
from ..sphere.directions import panorama_rays, to_pixels
from ..sphere.images import dilate
from .backdrop import paint_backdrop
from .free_space import FreeSpace
from .layer import NO_PLANE, Layer, quads
from .planes import Planes, find_planes
from .raycast import Raycaster, triangulate
from .shadows import Shadows

ORIGIN = np.zeros(3, np.float32)
NEAREST_SKY = 200.0  # metres


@dataclass(frozen=True)
class View:
    """What a bundle of rays from one position meets. Where they meet nothing, all but `plane` is zero."""

    position: np.ndarray  # [3]
    image: np.ndarray  # [H, W, 3] bytes
    distance: np.ndarray  # [H, W] metres
    plane: np.ndarray  # [H, W] index into `Surface.planes`, or NO_PLANE
    seen: np.ndarray  # [H, W] whether it is in the source panorama, as opposed to a patch


class _Mesh:
    """Consecutive layers in one acceleration structure."""

    def __init__(self, quads: np.ndarray, layer: np.ndarray, plane: np.ndarray) -> None:
        self.quads, self.layer, self.plane = quads, layer, plane

    @cached_property
    def caster(self) -> Raycaster:
        return Raycaster(triangulate(self.quads))

    def __add__(self, other: "_Mesh") -> "_Mesh":
        pairs = (self.quads, other.quads), (self.layer, other.layer), (self.plane, other.plane)
        return _Mesh(*map(np.concatenate, pairs))


@dataclass(frozen=True)
class Surface:
    panorama: Panorama  # the source; the first layer's picture has its fringes removed
    original: Panorama  # the same, at up to twice the size
    layers: tuple[Layer, ...]
    planes: Planes
    free_space: FreeSpace
    shadows: Shadows
    sky: float  # radius of the shell, metres
    backdrop: Layer
    fringe: int  # pixels beside a depth edge that mix both sides
    _meshes: tuple[_Mesh, ...]
    missing: np.ndarray | None = None  # the source's

    @classmethod
    def build(cls, panorama: Panorama, depth: Depth, progress: Progress = silent) -> "Surface":
        progress("Meshing", 0, 2)
        original, panorama = panorama.at_most(DETAIL_WIDTH), panorama.at_most(SURFACE_WIDTH)
        distance = prepare(depth, panorama)
        progress("Meshing", 1, 2)
        solid = distance > 0
        sky = float(np.clip(10 * distance.max(), NEAREST_SKY, 2 * FARTHEST))
        distance = np.where(solid, distance, np.float32(sky))
        corners, plane = quads(distance), np.full(distance.shape, NO_PLANE, np.int8)
        planes, plane[solid] = find_planes(corners[solid.ravel()], panorama.image[solid], depth.predicted)
        fringe = 1
        if depth.predicted:
            distance = np.where(solid, planes.flatten(distance, plane), distance)
            corners, fringe = quads(distance), max(panorama.height // 340, 2)
        layer = Layer(ORIGIN, without_fringes(panorama.image, invert(distance), fringe), distance, plane)
        mesh = _Mesh(corners, np.zeros(len(corners), np.int16), plane.ravel())
        shell = paint_backdrop(layer.image, distance, ~dilate(solid, 1))
        grid = shell.shape[:2]
        backdrop = Layer(ORIGIN, shell, np.full(grid, 1.1 * sky, np.float32), np.full(grid, NO_PLANE, np.int8))
        space = FreeSpace(((ORIGIN, distance),))
        progress("Meshing", 2, 2)
        shadows, missing = Shadows(layer, planes, sky), panorama.missing
        if missing is not None:
            logger.warning(f"{sphere_share(missing):.1%} of the panorama was filled in, and is marked as invented.")
        return cls(panorama, original, (layer,), planes, space, shadows, sky, backdrop, fringe, (mesh,), missing)

    def unseen(self, points: np.ndarray) -> np.ndarray:
        """Whether each of [N, 3] points lies in a part of the source that was filled in."""
        if self.missing is None:
            return np.zeros(len(points), bool)
        columns, rows = np.rint(to_pixels(points, len(self.missing))).astype(np.intp).T
        return self.missing[rows.clip(0, len(self.missing) - 1), columns % self.missing.shape[1]]

    def trace(self, origins: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For [N, 3] rays: distance (infinite for a miss), layer (-1) and plane of the first hit."""
        distance = np.full(len(rays), np.inf, np.float32)
        layer, plane = np.full(len(rays), -1, np.int16), np.full(len(rays), NO_PLANE, np.int8)
        for mesh in self._meshes:
            hits = mesh.caster(origins, rays)
            # Patches overlap what they continue; there the older layer wins.
            nearer = np.flatnonzero(hits.distance < 0.99 * distance)
            quad = hits.triangle[nearer] // 2
            distance[nearer], layer[nearer], plane[nearer] = hits.distance[nearer], mesh.layer[quad], mesh.plane[quad]
        return distance, layer, plane

    def cast(self, position: np.ndarray, rays: np.ndarray) -> View:
        """`rays` is [H, W, 3], of unit length."""
        position = position.astype(np.float32)
        distance, layer, plane = (grid.reshape(rays.shape[:2]) for grid in self.trace(position, rays.reshape(-1, 3)))
        leaked, outside = self.shadows.leaks(position, rays, distance, layer == 0)
        layer[leaked] = -1
        distance[layer < 0], plane[layer < 0] = 0, NO_PLANE
        distance[outside] = self.sky
        points = position + rays * distance[..., None]
        image = self.layers[0].sampler(points)  # most rays end there; the rest are overwritten
        others = np.flatnonzero(layer)
        owners = layer.take(others)
        for index in np.unique(owners):
            hit, patch = others[owners == index], self.layers[index]
            image.reshape(-1, 3)[hit] = patch.sampler(points.reshape(-1, 3)[hit] - patch.origin) if index > 0 else 0
        image[outside] = self.backdrop.sampler(points[outside])
        return View(position, image, distance, plane, layer == 0)

    def fuse(self, view: View, new: np.ndarray) -> "Surface":
        """Add the `new` pixels of a panoramic view, less those that an earlier view saw through."""
        points = view.position + panorama_rays(len(new))[new] * view.distance[new][:, None]
        kept = new.copy()
        kept[new] = ~self.free_space.contains(points) & (view.distance[new] > 0)
        if not kept.any():
            return self
        layer = Layer(view.position, view.image, view.distance * kept, view.plane)
        meshes = [
            *self._meshes,
            _Mesh(layer.quads(), np.full(kept.sum(), len(self.layers), np.int16), view.plane[kept]),
        ]
        # Merging like sizes keeps both the rebuilding and the number of structures logarithmic.
        while len(meshes) > 2 and len(meshes[-2].quads) < 8 * len(meshes[-1].quads):
            meshes[-2:] = [meshes[-2] + meshes[-1]]
        return replace(self, layers=(*self.layers, layer), _meshes=tuple(meshes))

    def after_seeing(self, view: View) -> "Surface":
        """The same mesh, with the space that a panoramic view saw through closed to later patches."""
        return replace(self, free_space=self.free_space.including(view.position, view.distance))
