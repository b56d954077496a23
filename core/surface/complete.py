"""Depth for holes: each bordering surface offers to continue, and the likeliest offer is taken.

The foreground needs no separate test: carried past its own outline, it would stand where the source saw through.
"""

from dataclasses import replace

import numpy as np

from ..base.jit import inline, prange, threaded_kernel
from ..sphere.directions import dot, length, panorama_rays, unit
from .holes import DIRECTIONS, Holes
from .layer import NO_PLANE
from .surface import Surface, View

PROBE = 6  # pixels that a surface must be able to go on for to count as background
STRETCH = 4.0  # a plane is followed to this multiple, or fraction, of the distance at which it was last seen
CHUNK = 2**15


def complete_depth(surface: Surface, view: View, holes: Holes) -> tuple[View, np.ndarray]:
    """The view with distance and plane in its holes, and [N, DIRECTIONS] weights of the donors behind each choice."""
    distance, plane = view.distance.copy(), view.plane.copy()
    weights = np.empty(holes.steps.shape, np.float32)
    rays = panorama_rays(len(distance)).reshape(-1, 3)
    for start in range(0, len(holes.pixels), CHUNK):
        part = slice(start, start + CHUNK)
        pixels, donors, steps = holes.pixels[part], holes.donors[part], holes.steps[part]
        ray, reach, labels = rays[pixels][:, None], view.distance.take(donors), view.plane.take(donors)
        donor_ray, normal = rays.take(donors, 0), surface.planes.normals[labels]
        points = view.position + donor_ray * reach[..., None]
        probe_ray = unit(donor_ray + (ray - donor_ray) * (PROBE / steps)[..., None])
        offers, probes = (_continue(view.position, r, points, normal, reach) for r in (ray, probe_ray))
        valid = (
            np.isfinite(steps) & (offers > reach / STRETCH) & (offers < np.minimum(reach * STRETCH, 1.1 * surface.sky))
        )
        # A shapeless donor that would hang just behind the object in front is part of that object.
        gates, offered = surface.shadows.gates(view.position, ray[:, 0]), view.position + ray * offers[..., None]
        halfway = np.where(gates.behind < surface.sky, (gates.entry + gates.behind) / 2, 0)
        valid &= (labels != NO_PLANE) | (length(offered) > halfway[:, None])
        valid[valid] = surface.planes.may_reach(labels[valid], offered[valid])
        valid[valid] = ~surface.free_space.contains(view.position + (probe_ray * probes[..., None])[valid], views=1)
        valid[valid] = ~surface.free_space.contains(offered[valid])
        # With no good offer, the farthest neighbour's distance is the least harmful guess.
        stuck = np.flatnonzero(~valid.any(1))
        farthest = stuck, np.where(np.isfinite(steps[stuck]), reach[stuck], 0).argmax(1)
        offers[farthest], valid[farthest], labels[farthest] = reach[farthest], np.isfinite(steps[farthest]), NO_PLANE
        pierced = (labels == gates.pierced[:, None]) & (labels != NO_PLANE)
        chosen = _vote(offers, valid * (1 + 20 * pierced) / steps, labels, points, normal, weights[part])
        inverse = (weights[part] / np.where(weights[part] > 0, offers, 1)).sum(1)
        distance.flat[pixels] = np.divide(1, inverse, out=np.zeros_like(inverse), where=inverse > 0)
        plane.flat[pixels] = labels[np.arange(len(pixels)), chosen]
    # Where a patch overlaps something that is known, it stays behind it.
    distance = np.where(
        holes.mask & (distance > 0.95 * view.distance), np.maximum(distance, 1.004 * view.distance), distance
    )
    return replace(view, distance=distance, plane=plane), weights


def _continue(
    position: np.ndarray, rays: np.ndarray, points: np.ndarray, normals: np.ndarray, reach: np.ndarray
) -> np.ndarray:
    """Where rays meet each point's plane or, if it has none, the sphere through it about the source camera."""
    slope = dot(normals, rays)
    to_plane = dot(normals, points - position) / np.where(slope == 0, 1, slope)
    along = rays @ position
    square = along**2 + dot(points, points) - position @ position
    # That sphere says nothing of a point which is nearer to the source than this view is.
    to_sphere = np.where(square > along**2, np.sqrt(np.abs(square)) - along, reach)
    return np.where(slope == 0, to_sphere, to_plane)


@inline
def _agree(offers: np.ndarray, labels: np.ndarray, j: int, k: int) -> bool:
    if labels[j] != NO_PLANE and labels[k] != NO_PLANE:
        return bool(labels[j] == labels[k] or abs(offers[j] - offers[k]) < 0.01 * offers[k])
    return bool(abs(offers[j] - offers[k]) < (0.25 if labels[k] == NO_PLANE else 0.03) * offers[k])


@inline
def _faces(points: np.ndarray, normals: np.ndarray, j: int, k: int) -> bool:
    """Whether donor j lies in front of donor k's plane."""
    x, y, z = points[j, 0] - points[k, 0], points[j, 1] - points[k, 1], points[j, 2] - points[k, 2]
    return bool(x * normals[k, 0] + y * normals[k, 1] + z * normals[k, 2] > 0.01)


@threaded_kernel
def _vote(
    offers: np.ndarray, votes: np.ndarray, labels: np.ndarray, points: np.ndarray, normals: np.ndarray, out: np.ndarray
) -> np.ndarray:
    """Choose a donor for each pixel, and write the weights of all that agree with it to `out`."""
    chosen = np.zeros(len(offers), np.int64)
    for n in prange(len(offers)):
        offer, label, best, most = offers[n], labels[n], 0, 0.0
        for k in range(DIRECTIONS):
            if votes[n, k] > 0:
                support = 0.0
                for j in range(DIRECTIONS):
                    support += votes[n, j] * _agree(offer, label, j, k)
                support *= 1.0 if label[k] == NO_PLANE else 2.0
                if support > most:
                    best, most = k, support
        # Planes that face each other make an inside corner, and the one that the ray meets first hides the other.
        first = best
        for k in range(DIRECTIONS):
            rival = votes[n, k] > 0 and label[k] != label[first] and offer[k] < offer[best]
            if rival and _faces(points[n], normals[n], first, k) and _faces(points[n], normals[n], k, first):
                best = k
        total = 1e-20
        for j in range(DIRECTIONS):
            out[n, j] = votes[n, j] * _agree(offer, label, j, best)
            total += out[n, j]
        for j in range(DIRECTIONS):
            out[n, j] /= total
        chosen[n] = best
    return chosen
