"""Make overlapping views agree on depth (RoamScene3D, eq. 2), by a direct solve.

View k says that inverse distance is exp(bias_k(u, v)) ((1 - shift_k) value + shift_k) cos, where the smooth bias holds
its scale too. Given those, the best distance in a direction is the views' weighted mean. So the sphere's field drops
out of the problem, and a few hundred unknowns are left for Gauss-Newton.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import sparse
from scipy.linalg import block_diag, solve

from ..sphere.cameras import Camera, sample_view
from ..sphere.directions import even_directions, panorama_rays, to_pixels

GRID = 5  # knots of the bias along each side of a view
SAMPLES = 8000  # directions
NOISE = 0.04  # of a log distance; beyond it, errors count linearly
WARP, WARP_REACH, ROUGHNESS = 0.05, 0.9, 0.01  # the bias's prior: size, reach in half views, and each knot's own part
FAR = 0.02  # of the typical inverse distance; added before taking logarithms, so that sky weighs little
ANCHOR = 10.0  # weight of a known distance, against 1 for the middle of a view
ROUNDS = 12


@dataclass(frozen=True)
class Prediction:
    camera: Camera
    values: np.ndarray  # [S, S] inverse depth along the axis, with a mean of 1
    shifted: bool  # whether its zero is unknown

    def facing(self, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of [N, 3] rays: those in view, their places [M, 2] in -1..1, and how far to trust the view."""
        index, places = self.camera.find(rays)
        trust = np.minimum(4 * (1 - np.abs(places)), 1)
        return index, places, trust[:, 0] * trust[:, 1]


def fuse(views: list[Prediction], height: int, known: np.ndarray | None = None) -> np.ndarray:
    """[H, 2H] inverse distance; 0 where no view looks. It is in the unit of `known`, a map with 0 where unknown."""
    unit, maps = 1.0 if known is None else float(np.median(known[known > 0])), []
    ramp = _hats(np.linspace(-1, 1, views[0].camera.size))
    cosines = views[0].camera.rays() @ views[0].camera.axes[2]
    for view, (shift, *bias) in zip(views, _solve(views, None if known is None else known / unit), strict=True):
        gain = unit * np.exp(ramp @ np.reshape(bias, (GRID, GRID)) @ ramp.T) * cosines
        maps.append(gain * ((1 - shift) * view.values + shift))
    return blend(maps, views, height).clip(min=0)


def blend(maps: list[np.ndarray], views: list[Prediction], height: int) -> np.ndarray:
    """One panorama from a map [S, S] or [S, S, C] for each view."""
    rays, channels = panorama_rays(height).reshape(-1, 3), maps[0].shape[2:]
    total, weight = np.zeros((*channels, len(rays)), np.float32), np.full(len(rays), 1e-9, np.float32)
    for found, view in zip(maps, views, strict=True):
        index, places, trust = view.facing(rays)
        total[..., index] += trust * sample_view(found.astype(np.float32), places).T
        weight[index] += trust
    return (total / weight).T.reshape(height, 2 * height, *channels)


def _hats(places: np.ndarray) -> np.ndarray:
    """[M, GRID] weights of the knots, for linear interpolation."""
    return (1 - np.abs((places[:, None] + 1) / 2 * (GRID - 1) - np.arange(GRID))).clip(min=0)


def _prior() -> np.ndarray:
    """The inverse covariance of a view's shift and bias. The constant part of the bias, the scale, is all but free."""
    knots = np.stack(np.meshgrid(*[np.linspace(-1, 1, GRID)] * 2), -1).reshape(-1, 2)
    nearness = np.exp(-np.square(knots[:, None] - knots).sum(-1) / (2 * WARP_REACH**2))
    covariance = 25 + WARP**2 * nearness + ROUGHNESS**2 * np.eye(len(knots))
    return block_diag(1.0, np.linalg.inv(covariance))


def _solve(views: list[Prediction], known: np.ndarray | None) -> np.ndarray:
    """[K, 1 + GRID^2]: each view's shift and bias."""
    rays, rows, knots = even_directions(SAMPLES), [], []
    for number, view in enumerate(views):
        index, places, trust = view.facing(rays)
        cosines = rays[index] @ view.camera.axes[2]
        edges = cv2.morphologyEx(view.values, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8))
        calm = 1 / (1 + (sample_view(edges, places) / 0.1) ** 2)  # views blur an edge each in its own way
        rows.append((index, np.full(len(index), number), sample_view(view.values, places), cosines, trust * calm))
        hats = (_hats(places[:, 1])[:, :, None] * _hats(places[:, 0])[:, None]).reshape(len(index), -1)
        knots.append(sparse.csr_array(np.pad(hats, ((0, 0), (1, 0)))))
    ray, owner, values, cosines, trust = map(np.concatenate, zip(*rows, strict=True))
    size, each = len(views) * (1 + GRID**2), np.arange(len(ray))
    to_bias, prior = sparse.block_diag(knots, "csr"), block_diag(*[_prior()] * len(views))
    to_shift = sparse.csr_array((np.ones(len(ray)), (each, owner * (1 + GRID**2))), (len(ray), size))
    by_ray = sparse.csr_array((np.ones(len(ray)), (ray, each)), (SAMPLES, len(ray)))
    anchors = np.zeros(SAMPLES)
    if known is not None:
        columns, lines = np.rint(to_pixels(rays, len(known))).astype(int).T
        anchors = known[lines.clip(0, len(known) - 1), columns % known.shape[1]]
    anchoring = ANCHOR * (anchors > 0)

    table = np.zeros((len(views), 1 + GRID**2))
    shifted = np.array([view.shifted for view in views])
    table[:, 0] = 0.3 * shifted
    unknowns, weights = table.ravel(), trust
    for _ in range(ROUNDS):
        shift, gain = to_shift @ unknowns, np.exp(to_bias @ unknowns) * cosines
        said = np.log((gain * ((1 - shift) * values + shift)).clip(min=0) + FAR)
        total = by_ray @ weights + anchoring + 1e-9
        field = ((by_ray @ (weights * said) + anchoring * np.log(anchors + FAR)) / total)[ray]
        errors = said - field
        # Slopes are taken at the field and not at the view's own value, or flattening every view would pay.
        slopes = to_bias + sparse.diags_array(shifted[owner] * gain * (1 - values) * np.exp(-field)) @ to_shift
        weighted = sparse.diags_array(weights / NOISE**2) @ slopes
        shared = by_ray @ weighted
        normal = (slopes.T @ weighted - shared.T @ sparse.diags_array(NOISE**2 / total) @ shared).toarray()
        step = solve(normal + prior, -(weighted.T @ errors + prior @ unknowns), assume_a="sym")
        unknowns += step / max(np.abs(step).max(), 1)
        weights = trust * (1 - FAR * np.exp(-field)) ** 2 / np.maximum(np.abs(errors) / NOISE, 1)  # smooth L1
        table[:, 0] = table[:, 0].clip(-1, 0.99)
    return table
