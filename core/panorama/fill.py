"""Colour for the parts of a panorama that its file lacks, before there is any depth: a blend, and borrowed grain."""

from collections.abc import Callable, Iterator
from functools import partial

import cv2
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from ..sphere.directions import direction, latitudes, longitudes
from ..sphere.images import Sampler, blur, dilate, resize
from .placement import facing

WORK, COARSE = 1024, 64  # rows at which the fill is made, at most; and at which the blend is solved
REGIONS, SAMPLES = 16, 600  # the largest holes get grain; the points of each on which a copy is judged
STRONGEST = 4.0  # times the usual grain round a hole; what stands out more is an object
GROUND = -0.5  # a hole that is wholly lower than this sine lies on the ground
Move = Callable[[np.ndarray], np.ndarray]


def fill(image: np.ndarray, holes: np.ndarray) -> np.ndarray:
    """Bytes, changed only in the holes. Some pixel must be known."""
    height = min(len(image), WORK)
    small, gaps = resize(image, height).astype(np.float32), resize(holes * np.uint8(255), height) > 0
    smooth = _blend(small * ~gaps[..., None], (~gaps).astype(np.float32))
    grey = cv2.cvtColor(smooth, cv2.COLOR_RGB2GRAY)
    grain = grey - resize(blur(resize(grey, height // 4), max(height / 512, 1)), height)
    sampler = Sampler(np.dstack([grain, np.float32(gaps)]))
    for region in regions(gaps, REGIONS):
        rays, rim = rays_of(region), dilate(region, height // 128 + 2) & ~gaps
        most = STRONGEST * np.median(np.abs(grain[rim])) if rim.any() else 0
        if most and (move := _best_move(sampler, rays, rays_of(rim), most)):
            smooth[region] += sampler(move(rays))[:, :1].clip(-most, most)
    return np.where(holes[..., None], resize(np.rint(smooth).clip(0, 255).astype(np.uint8), len(image)), image)


def regions(mask: np.ndarray, most: int) -> Iterator[np.ndarray]:
    """Its largest connected parts."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    for label in 1 + np.argsort(-stats[1:, cv2.CC_STAT_AREA])[:most]:
        yield labels == label


def rays_of(mask: np.ndarray) -> np.ndarray:
    rows, columns = np.nonzero(mask)
    return direction(longitudes(mask.shape[1])[columns], latitudes(len(mask))[rows])


def _blend(sums: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """From colours times their weight. Each size takes from the next smaller what it lacks itself."""
    if len(sums) <= COARSE:
        return _membrane(sums, weight)
    half = max(len(sums) // 2, COARSE)
    sums_below, weight_below = resize(sums, half), resize(weight, half)
    trust = np.minimum(2 * weight_below, 1)
    below = _blend(sums_below * (trust / weight_below.clip(min=1e-6))[..., None], trust)
    blended = resize(below, len(sums))
    for sigma in 2, 1:  # or the coarser pixels would show as steps
        blended = blur(sums + (1 - weight)[..., None] * blended, sigma)
    return sums + (1 - weight)[..., None] * blended


def _membrane(sums: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Laplace's equation on the sphere, so that a filled pole is of one colour and the seam does not show."""
    height, width = weight.shape
    cosine, between = np.cos(latitudes(height)), np.cos(latitudes(height)[1:] + np.pi / height / 2)
    east = sparse.eye(width, k=1) + sparse.eye(width, k=1 - width)
    links = sparse.kron(sparse.diags(1 / cosine), east) + sparse.kron(sparse.diags(between, 1), sparse.eye(width))
    links = sparse.csr_array(links + links.T)
    mean = sparse.diags((1 - weight.ravel()) / links.sum(1)) @ links
    return spsolve((sparse.eye(height * width) - mean).tocsc(), sums.reshape(-1, 3)).reshape(sums.shape).astype("f")


def _best_move(sampler: Sampler, rays: np.ndarray, rim: np.ndarray, most: float) -> Move | None:
    """To where the grain is most like that round the hole: along the ground, or round the horizon."""
    moves: list[Move] = [partial(np.dot, b=facing(heading)) for heading in np.geomspace([3, -3], [120, -120], 24).flat]
    if rays[:, 1].max() < GROUND:
        ways = direction(longitudes(16), 0.0)
        moves = [partial(_slid, shift=far * way) for far in np.geomspace(0.1, 3, 12) for way in ways]
    rays, rim = (part[:: len(part) // SAMPLES + 1] for part in (rays, rim))
    own, best, least = sampler(rim)[:, 0].clip(-most, most), None, np.inf
    for move in moves:
        inside, round_it = np.split(sampler(move(np.concatenate([rays, rim]))), [len(rays)])
        cost, objects = np.abs(round_it[:, 0] - own).mean() / most, (np.abs(inside[:, 0]) > most).mean()
        cost += 5 * objects + 3 * inside[:, 1].mean() + abs(inside[:, 0].std() - own.std()) / most
        if inside[:, 1].mean() < 0.1 and objects < 0.15 and cost < least:
            best, least = move, cost
    return best


def _slid(rays: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """`shift` is in camera heights."""
    return rays - rays[:, 1:2] * shift
