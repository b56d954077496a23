"""Depth for holes: each bordering surface offers to continue, and the likeliest offer is taken.

The foreground needs no separate test: carried past its own outline, it would stand where the source saw through.
"""

from dataclasses import replace

import numpy as np

from ..base.jit import inline, prange, threaded_kernel
from ..depth.depth import invert
from ..sphere.directions import dot, length, panorama_rays, unit
from .holes import DIRECTIONS, Holes
from .layer import NO_PLANE
from .planes import REVEAL
from .surface import Surface, View

PROBE = 6  # pixels that a surface must be able to go on for to count as background
STRETCH = 4.0  # a plane is followed to this multiple, or fraction, of the distance at which it was last seen
CHUNK = 2**15


def complete_depth(surface: Surface, view: View, holes: Holes) -> tuple[View, np.ndarray]:
    """The view with distance and plane in its holes, and [N, DIRECTIONS] weights of the donors behind each choice."""
    distance, plane = view.distance.copy(), view.plane.copy()
    weights = np.empty(holes.steps.shape, np.float32)
    for start in range(0, len(holes.pixels), CHUNK):
        part = slice(start, start + CHUNK)
        pixels = holes.pixels[part]
        choice = _choose(surface, view, pixels, holes.donors[part], holes.steps[part])
        distance.flat[pixels], plane.flat[pixels], weights[part] = choice
    # Where a patch overlaps something that is known, it stays behind it.
    overlap = holes.mask & (distance > 0.95 * view.distance)
    distance[overlap] = np.maximum(distance, 1.004 * view.distance)[overlap]
    return replace(view, distance=distance, plane=plane), weights


def _choose(
    surface: Surface, view: View, pixels: np.ndarray, donors: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Distance, plane and donors' weights for [N] hole pixels. The arrays in between are [N, DIRECTIONS]."""
    position, space, all_rays = view.position, surface.free_space, panorama_rays(len(view.distance)).reshape(-1, 3)
    rays, donor_rays = all_rays[pixels], all_rays.take(donors, 0)
    reach, labels = view.distance.take(donors), view.plane.take(donors)
    points, normals = position + donor_rays * reach[..., None], surface.planes.normals[labels]
    probe_rays = unit(donor_rays + (rays[:, None] - donor_rays) * (PROBE / steps)[..., None])
    offers, probes = (_continue(position, r, points, normals, reach) for r in (rays[:, None], probe_rays))
    offered, gates = position + rays[:, None] * offers[..., None], surface.shadows.gates(position, rays)

    # Nothing lies beyond the floor or an outer wall, except through an opening that some view saw through.
    backstop, backstop_plane = surface.planes.backstop(position, rays)
    at_opening = (view.distance.take(pixels) > 0.8 * surface.sky) | (
        (gates.behind >= surface.sky)
        & (length(position + rays * backstop.clip(max=surface.sky)[:, None]) < gates.entry + REVEAL)
    )
    closed = (backstop < surface.sky) & ~at_opening
    closed[closed] = ~space.contains(position + rays[closed] * backstop[closed, None])
    limit = 1.1 * np.where(closed, backstop, surface.sky)
    valid = np.isfinite(steps) & (offers > reach / STRETCH) & (offers < np.minimum(reach * STRETCH, limit[:, None]))
    # A shapeless donor that would hang just behind the object in front is part of that object.
    halfway = (gates.entry + np.minimum(gates.behind, length(position + rays * limit[:, None]))) / 2
    valid &= (
        (labels != NO_PLANE) | (length(offered) > halfway[:, None]) | ((gates.behind >= surface.sky) & ~closed)[:, None]
    )
    valid[valid] = surface.planes.may_reach(labels[valid], offered[valid])
    valid[valid] = ~space.contains(position + (probe_rays * probes[..., None])[valid], views=1)
    valid[valid] = ~space.contains(offered[valid])

    # With no good offer, the backstop serves or, failing that, the farthest neighbour's distance.
    stuck = ~valid.any(1)
    lost = np.flatnonzero(stuck & ~closed)
    farthest = lost, np.where(np.isfinite(steps[lost]), reach[lost], 0).argmax(1)
    offers[farthest], valid[farthest], labels[farthest] = reach[farthest], np.isfinite(steps[farthest]), NO_PLANE
    stopped = stuck & closed
    valid[stopped] = (labels == backstop_plane[:, None])[stopped]

    pierced, weights = (labels == gates.pierced[:, None]) & (labels != NO_PLANE), np.empty_like(steps)
    chosen = _vote(offers, valid * (1 + 20 * pierced) / steps, labels, points, normals, weights)
    distance = invert((weights * invert(offers)).sum(1))
    plane = labels[np.arange(len(pixels)), chosen]
    return np.where(stopped, backstop, distance), np.where(stopped, backstop_plane, plane), weights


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
