"""Join neighbouring splats in pairs, starting where it shows least."""

import numpy as np
import torch
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from ..base.jit import inline, kernel, prange, threaded_kernel
from ..base.progress import Progress
from ..splat.splats import Splats, rotation_columns

NEIGHBOURS = 8
SHARE = 0.4  # of the splats that offer to merge in one round; the others wait for cheaper partners to form
# What else a merge costs, as squared steps in colour: for each unit of thickness that it adds, squared, over the
# width of the pair; for the gap that it closes; and in any case, so that plain walls do not become a few huge splats.
THICKENING, GAP, ALWAYS = 0.05, 0.002, 2e-5
# Splats that tile a surface are about twice as wide as their tiles' own spread, and their union must be too.
MAX_SPREAD = 4.0
# Columns of the working table. A covariance is xx, yy, zz, xy, xz, yz; all from COLOUR on are averaged.
MEAN, COVARIANCE, OPACITY, WEIGHT, COLOUR = 0, 3, 9, 10, 11
_ROWS, _COLUMNS = (0, 1, 2, 0, 0, 1), (0, 1, 2, 1, 2, 2)


def merge(splats: Splats, weights: np.ndarray, budget: int, progress: Progress) -> Splats:
    """`weights` is [N]: how much of the picture each splat makes."""
    table = _table(splats, weights)
    while len(table) > budget:
        progress("Merging", len(splats) - len(table), len(splats) - budget)
        means = table[:, :3].astype(np.float64)
        tree = KDTree(means, balanced_tree=False, compact_nodes=False)
        near = tree.query(means, min(NEIGHBOURS + 1, len(table)), workers=torch.get_num_threads())[1]
        costs, partners = np.empty(len(table), np.float32), np.empty(len(table), np.int64)
        _choose(table, near, costs, partners)
        offers, kept = np.argsort(costs)[: max(int(SHARE * len(table)), 1)], np.ones(len(table), bool)
        _join_pairs(table, offers, partners, len(table) - budget, kept)
        table = table[kept]
    progress("Merging", len(splats) - budget, len(splats) - budget)
    return _splats(table, splats)


def _table(splats: Splats, weights: np.ndarray) -> np.ndarray:
    axes = rotation_columns(*splats.quats.T) * splats.scales.clamp(min=1e-7).T[:, None]  # [3 axes, 3, N]
    covariance = torch.stack([(axes[:, i] * axes[:, j]).sum(0) for i, j in zip(_ROWS, _COLUMNS, strict=True)], 1)
    invented = torch.zeros(len(splats)) if splats.invented is None else splats.invented.float()
    scalars = torch.stack([splats.opacities.clamp(min=1e-4), torch.from_numpy(weights).float().clamp(min=1e-12)], 1)
    harmonics = [] if splats.harmonics is None else [splats.harmonics.flatten(1)]
    return torch.cat([splats.means, covariance, scalars, splats.colours, invented[:, None], *harmonics], 1).numpy()


def _splats(table: np.ndarray, like: Splats) -> Splats:
    variances, axes = np.linalg.eigh(table[:, COVARIANCE + np.array([[0, 3, 4], [3, 1, 5], [4, 5, 2]])])
    axes[..., 2] = np.cross(axes[..., 0], axes[..., 1])
    quats = torch.from_numpy(Rotation.from_matrix(axes).as_quat()[:, [3, 0, 1, 2]]).float()
    scales = torch.from_numpy(np.maximum(variances, 1e-7 * variances[:, 2:])).sqrt()
    rows = torch.from_numpy(table)
    invented = None if like.invented is None else rows[:, COLOUR + 3] > 0.5
    harmonics = None if like.harmonics is None else rows[:, COLOUR + 4 :].reshape(len(rows), -1, 3)
    return Splats(rows[:, :3], scales, quats, rows[:, OPACITY], rows[:, COLOUR : COLOUR + 3], harmonics, invented)


Covariance = tuple[float, float, float, float, float, float]


@inline
def _covariance(a: np.ndarray, b: np.ndarray, share: float, spread: float) -> Covariance:
    """Of rows `a` and `b` together, where `b` has `share` of the mass; a `spread` of 1 matches their moments."""
    x, y, z, own = b[0] - a[0], b[1] - a[1], b[2] - a[2], 1.0 - share
    t = spread * own * share
    return (
        own * a[3] + share * b[3] + t * x * x,
        own * a[4] + share * b[4] + t * y * y,
        own * a[5] + share * b[5] + t * z * z,
        own * a[6] + share * b[6] + t * x * y,
        own * a[7] + share * b[7] + t * x * z,
        own * a[8] + share * b[8] + t * y * z,
    )


@inline
def _size(covariance: Covariance) -> tuple[float, float]:
    """The square of the area, and that of the thickness: for a flat splat, (s1 s2)^2 and s3^2."""
    xx, yy, zz, xy, xz, yz = covariance
    area = max(xx * yy + xx * zz + yy * zz - xy * xy - xz * xz - yz * yz, 1e-7 * (xx + yy + zz) ** 2)
    volume = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    return area, max(volume, 0.0) / area


@kernel
def _cost(a: np.ndarray, b: np.ndarray) -> float:
    (area_a, thick_a), (area_b, thick_b) = _size(_covariance(a, a, 0.0, 0.0)), _size(_covariance(b, b, 0.0, 0.0))
    mass_a, mass_b = a[OPACITY] * area_a**0.5, b[OPACITY] * area_b**0.5
    share = mass_b / (mass_a + mass_b)
    area, thick = _size(_covariance(a, b, share, 1.0))
    thickening = max(thick - (1 - share) * thick_a - share * thick_b, 0.0) / area**0.5
    gap = max(area / ((1 - share) * area_a + share * area_b) - 1, 0.0)
    step = 0.0
    for channel in range(COLOUR, COLOUR + 3):
        step += (a[channel] - b[channel]) ** 2 / 3
    total = a[WEIGHT] + b[WEIGHT]
    return float(a[WEIGHT] / total * b[WEIGHT] * step + total * (THICKENING * thickening + GAP * gap**2 + ALWAYS))


@threaded_kernel
def _choose(table: np.ndarray, near: np.ndarray, costs: np.ndarray, partners: np.ndarray) -> None:
    for index in prange(len(table)):
        n = np.int64(index)
        partners[n] = -1
        for other in near[n]:
            if other != n:
                cost = _cost(table[n], table[other])
                if partners[n] < 0 or cost < costs[n]:
                    costs[n], partners[n] = cost, other


@kernel
def _join(a: np.ndarray, b: np.ndarray) -> None:
    """Into `a`, stopping as much light as both did."""
    mass_a = a[OPACITY] * _size(_covariance(a, a, 0.0, 0.0))[0] ** 0.5
    mass = mass_a + b[OPACITY] * _size(_covariance(b, b, 0.0, 0.0))[0] ** 0.5
    share, opaque = 1 - mass_a / mass, 1 - (1 - a[OPACITY]) * (1 - b[OPACITY])
    # The squared area is linear in the spread.
    least, matched = _size(_covariance(a, b, share, 0.0))[0], _size(_covariance(a, b, share, 1.0))[0]
    spread = min(max(((mass / opaque) ** 2 - least) / max(matched - least, 1e-6 * least), 1.0), MAX_SPREAD)
    covariance, seen = _covariance(a, b, share, spread), b[WEIGHT] / (a[WEIGHT] + b[WEIGHT])
    for k in range(3):
        a[MEAN + k] += share * (b[MEAN + k] - a[MEAN + k])
    for k in range(6):
        a[COVARIANCE + k] = covariance[k]
    for k in range(COLOUR, len(a)):
        a[k] += seen * (b[k] - a[k])
    a[OPACITY] = min(mass / _size(covariance)[0] ** 0.5, opaque)
    a[WEIGHT] += b[WEIGHT]


@kernel
def _join_pairs(table: np.ndarray, offers: np.ndarray, partners: np.ndarray, most: int, kept: np.ndarray) -> None:
    taken = np.zeros(len(table), np.bool_)
    for n in offers:
        other = partners[n]
        if most and not taken[n] and not taken[other]:
            _join(table[n], table[other])
            taken[n] = taken[other] = True
            kept[other] = False
            most -= 1
