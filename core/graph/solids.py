"""Boxes round what the source panorama shows."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from ..sphere.directions import panorama_rays
from ..surface.surface import Surface
from .graph import SceneGraph, Thing

HEIGHT = 256  # rows of the maps that masks are made on
NEARBY = 15.0  # metres; nothing farther is an object to walk round
PROUD = 0.06  # metres in front of a floor or wall, beyond which a point is part of an object
SMALLEST, LARGEST, MOST = 0.3, 6.0, 24  # an object's diagonal in metres, and how many are kept


@dataclass(frozen=True)
class Solids:
    points: np.ndarray  # [H, 2H, 3]
    solid: np.ndarray  # [H, 2H] near, and not sky
    structure: np.ndarray  # [H, 2H] on a floor, ceiling or wall

    @classmethod
    def of(cls, surface: Surface) -> "Solids":
        distance = cv2.resize(surface.layers[0].distance, (2 * HEIGHT, HEIGHT), interpolation=cv2.INTER_NEAREST_EXACT)
        points, planes = panorama_rays(HEIGHT) * distance[..., None], surface.planes
        off = np.abs(points @ planes.normals[planes.bounding].T - planes.offsets[planes.bounding])
        return cls(points, distance < min(NEARBY, surface.sky), off.min(2, initial=np.inf) < PROUD)

    def box(self, mask: np.ndarray) -> np.ndarray | None:
        """Round the main body of a mask [H, 2H]. Its rim spills onto the background, which would stretch the box."""
        mask = mask & self.solid
        if (standing := mask & ~self.structure).sum() > mask.sum() / 2:
            rim = mask & ~cv2.erode(mask.view(np.uint8), np.ones((5, 5), np.uint8)).view(bool)
            mask = standing | (mask & ~rim)
        if not mask.any():
            return None
        labels = clusters(self.points[mask], 0.08)
        sizes = np.bincount(labels)
        return _box(self.points[mask][sizes[labels] > 0.2 * sizes.max()])

    def objects(self) -> SceneGraph:
        """Whatever stands clear of the floor and the walls, largest first."""
        points = self.points[self.solid & ~self.structure]
        labels = clusters(points, 0.05)
        boxes = [_box(points[labels == label]) for label in np.flatnonzero(np.bincount(labels) >= 30)]
        sized = [box for box in boxes if SMALLEST < np.linalg.norm(box[1] - box[0]) < LARGEST]
        sized.sort(key=lambda box: -np.prod(box[1] - box[0]))
        return SceneGraph({f"object {n}": Thing(boxes=box[None]) for n, box in enumerate(sized[:MOST], 1)})


def clusters(points: np.ndarray, cell: float) -> np.ndarray:
    """A label for each of [N, 3] points, shared by those that a chain of neighbouring cells joins."""
    cells, owner = np.unique(np.floor(points / cell).astype(np.int32), axis=0, return_inverse=True)
    pairs = KDTree(cells).query_pairs(2.01, output_type="ndarray")
    links = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (len(cells), len(cells)))
    return connected_components(links, directed=False)[1][owner.ravel()]


def _box(points: np.ndarray) -> np.ndarray:
    return np.stack([points.min(0), points.max(0)]).astype(float).round(3)
