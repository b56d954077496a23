"""Which way is up, from a picture's upright edges."""

import math

import cv2
import numpy as np

from ..sphere.cameras import CUBE, Camera
from ..sphere.directions import even_directions, length, unit
from ..sphere.images import Sampler, resize

WORK = 640  # rows; larger pictures are reduced to this
SPREAD = 1.25  # tangent of half the field of view in which edges are looked for
SHORTEST = math.radians(4)  # of edges
LONG, FEWEST = math.radians(12), 4  # a still picture needs so many upright edges of this length
LEAN = math.radians(35)  # the most that is looked for; by 45 degrees, a room's level edges would do as well
REACHES = np.radians(np.geomspace(10, 1.5, 12))  # how far from upright an edge may be, as the vertical settles
PLUMB_SHARE = 0.08  # of the edges' length; by chance, 0.03 is upright


def find_up(image: np.ndarray, guess: np.ndarray) -> np.ndarray | None:
    """In the picture's own directions, within LEAN of `guess`; None if too few edges are upright."""
    edges, ups = _edges_round(image), even_directions(8000)
    ups = ups[ups @ guess > math.cos(LEAN)]
    up = plumb(edges, ups[(taper(ups @ unit(edges).T, math.radians(3)) @ length(edges)).argmax()])
    long = unit(edges[length(edges) > LONG])  # among so many tries, short ones such as branches line up by chance
    return up if up is not None and np.count_nonzero(taper(long @ up, REACHES[-1])) >= FEWEST else None


def _edges_round(image: np.ndarray) -> np.ndarray:
    height = min(len(image), WORK)
    sampler = Sampler(resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), height))
    cameras = [Camera(np.zeros(3), axes, round(2 * SPREAD * height / math.pi), SPREAD) for axes in CUBE[:4]]
    return find_edges(np.stack([sampler(camera.rays()) for camera in cameras]), cameras[0].focal)


def find_edges(views: np.ndarray, focal: float) -> np.ndarray:
    """In [4, S, S] grey bytes of CUBE's sides: [N, 3] normals of straight edges' great circles, as long as they are."""
    detector, edges = cv2.createLineSegmentDetector(), [np.zeros((0, 3))]
    for view, axes in zip(views, CUBE[:4], strict=True):
        if (ends := detector.detect(view)[0]) is not None:
            rays = unit(np.insert(ends.reshape(-1, 2, 2) - (len(view) - 1) / 2, 2, focal, 2) @ axes)
            edges.append(np.cross(rays[:, 0], rays[:, 1]))
    found = np.concatenate(edges)
    return found[length(found) > SHORTEST]


def plumb(edges: np.ndarray, guess: np.ndarray) -> np.ndarray | None:
    """Where the upright ones among [N, 3] edges meet, if there are enough. Unlike floors, they do not slope."""
    up, normals, sizes = guess, unit(edges), length(edges)
    for reach in REACHES:
        weights = taper(normals @ up, reach)
        weighted = edges * weights[:, None]
        spread = weighted.T @ weighted
        # The guess keeps a small say, which decides when all the edges are on one bearing.
        up = unit(np.linalg.eigh(spread - 0.01 * spread.trace() * np.outer(guess, guess))[1][:, 0])
    if sizes[weights > 0].sum() <= PLUMB_SHARE * sizes.sum():
        return None
    return up * np.sign(up @ guess)


def taper(errors: np.ndarray, reach: float) -> np.ndarray:
    """The root of Tukey's weight."""
    return (1 - (errors / reach) ** 2).clip(min=0)
