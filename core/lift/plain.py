"""Distances for plain regions, where stereo has nothing to match.

An edge moves with the nearer of its two sides. So the points round a plain region lie on it or in front of it, and the
far side of their convex hull is the least that it can be: a wall, two walls and their corner, or the face of a cushion.
"""

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import ConvexHull, KDTree

from ..sphere.directions import panorama_rays
from ..sphere.images import blur, dilate, wrap_pad

FLAT = 1.5  # grey levels a pixel
SMALLEST = 3e-4  # of the picture
RIM = 4  # pixels
POINTS, FEWEST, VOTERS = 1500, 25, 15  # of a rim: the most that are used, the least, and those that mend one of them
STRAYS = 0.02  # of its points may lie beyond a face
GRAZING = 0.2  # of the rim's distance: a face that passes nearer to the camera is a side of the hull


def span_plain(picture: np.ndarray, inverse: np.ndarray, sure: np.ndarray) -> np.ndarray:
    """`inverse` distance [H, W], with each plain region spanned between the `sure` pixels round it."""
    labels, rays, spanned = _regions(picture, sure), panorama_rays(len(picture)), inverse.copy()
    rng, sizes = np.random.default_rng(0), np.bincount(labels.ravel())
    for label in np.flatnonzero(sizes[1:] > SMALLEST * labels.size) + 1:
        near = dilate(labels == label, RIM)
        rim = rng.permutation(np.flatnonzero(near & sure))[:POINTS]
        if len(rim) >= FEWEST and len(faces := _far_faces(rays.reshape(-1, 3)[rim], inverse.take(rim))):
            inside = (labels == label) | (near & ~sure & (labels == 0))
            parts = np.array_split(rays[inside], inside.sum() // 2**14 + 1)
            spanned[inside] = np.concatenate([(part @ faces.T).max(1) for part in parts]).clip(min=0)
    return spanned


def _regions(picture: np.ndarray, sure: np.ndarray) -> np.ndarray:
    """[H, W] labels, joined across the seam; 0 where there is detail."""
    smooth = wrap_pad(blur(picture.astype(np.float32), 1), 1)
    slope = np.hypot(smooth[1:-1, 2:] - smooth[1:-1, :-2], smooth[2:, 1:-1] - smooth[:-2, 1:-1]).max(-1) / 2
    count, labels = cv2.connectedComponents((~dilate(sure | (slope > FLAT), 1)).view(np.uint8), connectivity=4)
    left, right = labels[(labels[:, 0] > 0) & (labels[:, -1] > 0)][:, [0, -1]].T
    return connected_components(coo_array((np.ones(len(left)), (left, right)), (count, count)), False)[1][labels]


def _far_faces(rays: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    """[F, 3]: for each face of the hull, the vector whose product with a ray is the inverse distance to it."""
    inverse = np.median(inverse[KDTree(rays).query(rays, VOTERS)[1]], 1)
    distance = 1 / inverse.clip(min=max(np.median(inverse) / 4, 1e-3))
    points = rays * distance[:, None]
    normals = ConvexHull(np.vstack([points, np.zeros(3)]), qhull_options="QJ").equations[:, :3]
    offsets = np.quantile(points @ normals.T, 1 - STRAYS, 0)
    kept = offsets > GRAZING * np.quantile(distance, 0.1)
    return (normals[kept] / offsets[kept, None]).astype(np.float32)
