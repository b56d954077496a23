"""Depth across a mirror, a window or something that was removed: the planes round it go on."""

import numpy as np

from ..panorama.fill import rays_of, regions
from ..sphere.images import dilate
from .depth import downward

REGIONS, SAMPLES, TRIALS, PLANES = 64, 1500, 400, 6
SUPPORT, BEHIND = 0.08, 0.06  # of the rim: the least that lies on a plane, and the most that lies behind it


def span(inverse: np.ndarray, holes: np.ndarray, soft: bool) -> np.ndarray:
    """Of [H, 2H] inverse distance. In a `soft` map, what is in a hole has bled a little way out of it."""
    holes = dilate(holes, len(holes) // 128 + 1 if soft else 1)
    spanned, drop = inverse.copy(), np.broadcast_to(downward(len(inverse)), inverse.shape)
    low = ~holes & (drop > 0.3) & (inverse > 0)
    floor = np.percentile(inverse[low] / drop[low], 5) if low.any() else 0
    for region in regions(holes, REGIONS):
        if (rim := dilate(region, len(holes) // 128 + 2) & ~holes).any():
            planes = _planes(rays_of(rim), inverse[rim], 0.04 if soft else 0.01)
            walls = (rays_of(region) @ planes.T).max(1).clip(0, 4 * inverse[rim].max())
            spanned[region] = np.maximum(walls, floor * drop[region])  # nothing lies under the floor
    return spanned


def _planes(rays: np.ndarray, inverse: np.ndarray, slack: float) -> np.ndarray:
    """[P, 3] whose products with a ray are inverse distances: those that close off the rim, or else its commonest."""
    rng = np.random.default_rng(0)
    chosen = rng.permutation(len(rays))[:SAMPLES]
    rays, inverse = rays[chosen].astype(float), inverse[chosen]
    free, margin = np.ones(len(rays), bool), slack * inverse + 1e-4
    found, closing = list[np.ndarray](), list[np.ndarray]()
    while len(found) < PLANES and free.mean() > SUPPORT:
        triples = rng.choice(np.flatnonzero(free), (TRIALS, 3))
        trials = np.einsum("nij,nj->ni", np.linalg.pinv(rays[triples]), inverse[triples])
        nearer = (trials @ rays.T).clip(min=0) - inverse
        on = (np.abs(nearer) < margin) & free
        best = on[(on.sum(1) - (nearer > 2 * margin).sum(1)).argmax()]
        solid = best & (inverse > 0)
        found.append(plane := np.linalg.lstsq(rays[solid], inverse[solid], rcond=None)[0])
        if best.mean() > SUPPORT and (rays @ plane - inverse > 2 * margin).mean() < BEHIND:
            closing.append(plane)
        free &= ~best
    return np.array(closing or found[:1])
