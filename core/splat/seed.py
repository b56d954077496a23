"""First splats: one flat Gaussian for each cell of the surface, lying in it."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from ..base.jit import prange, threaded_kernel
from ..base.settings import FitSettings
from ..sphere.directions import dot, length, unit
from ..surface.layer import Layer, corner_distances, corner_rays
from ..surface.surface import Surface
from .cells import Cells, single_pixels
from .splats import Splats

# Tolerances to choose from, finest first; see `Cells.cut`.
TOLERANCES = 2e-4 * 2.0 ** np.arange(0, 28, 0.5)
INVENTED = 4.0  # times the tolerance for a patch, whose detail is only a guess
OPACITY = 0.95
TIGHTEN = 0.28  # pixels taken off the standard deviation of each splat


def seed_splats(surface: Surface, settings: FitSettings, budget: int) -> Splats:
    splats = seed_layers(surface.layers[:1], surface.layers[1:], settings, budget)
    assert splats.invented is not None
    return replace(splats, invented=splats.invented | torch.from_numpy(surface.unseen(splats.means.numpy())))


def seed_layers(seen: Sequence[Layer], invented: Sequence[Layer], settings: FitSettings, budget: int) -> Splats:
    """As many splats as the detail asks for, up to `budget`. Some layer must have a pixel."""
    layers = [(layer, guess) for group, guess in ((seen, False), (invented, True)) for layer in group]
    areas = [int(np.count_nonzero(layer.distance)) for layer, _ in layers]
    single, parts = not settings.merge and sum(areas) <= budget, list[Splats]()
    # One at a time, to bound memory. Patches go first, and leave two thirds to what was seen.
    for index in reversed(np.flatnonzero(areas)):
        (layer, guess), left = layers[index], budget - sum(map(len, parts))
        share = budget // 3 / sum(areas[len(seen) :]) if guess and seen else left / sum(areas[: index + 1])
        coarsening = INVENTED if guess else 1.0
        cells = single_pixels(layer) if single else _finest(Cells(layer), int(share * areas[index]), coarsening)
        parts.insert(0, _discs(layer, cells, guess))
    return Splats.join(parts)


def _finest(cells: Cells, budget: int, coarsening: float) -> np.ndarray:
    """The finest cut within the budget, by bisection; or the coarsest there is."""
    finest = cells.cut(coarsening * TOLERANCES[0])
    if len(finest) <= budget:
        return finest
    index = bisect_left(TOLERANCES[:-1], True, key=lambda tolerance: len(cells.cut(coarsening * tolerance)) <= budget)
    return cells.cut(coarsening * TOLERANCES[index])


def backdrop(surface: Surface) -> Splats:
    return _discs(surface.backdrop, single_pixels(surface.backdrop), True, tighten=0.0)


@threaded_kernel
def _measure(
    cells: np.ndarray, image: np.ndarray, corners: np.ndarray, rays: np.ndarray, quads: np.ndarray, colours: np.ndarray
) -> None:
    """Each cell's four corners, and its mean colour."""
    for n in prange(len(cells)):
        top, bottom, left, right = cells[n, 0], cells[n, 1], cells[n, 2], cells[n, 3]
        count, nearest, farthest = 0, np.inf, 0.0
        for v in range(top, bottom):
            for u in range(left, right):
                if corners[v, u, 0] > 0:
                    count += 1
                    nearest, farthest = min(nearest, corners[v, u, 0]), max(farthest, corners[v, u, 0])
                    for channel in range(3):
                        colours[n, channel] += image[v, u, channel]
        # Only a tight budget leaves a cell across a depth edge or a patch's rim. It then faces the camera.
        broken = count < (bottom - top) * (right - left) or farthest > 1.5 * nearest
        for k in range(4):
            low, far_side = k >= 2, k in (1, 2)
            reach = corners[bottom - 1 if low else top, right - 1 if far_side else left, k]
            for axis in range(3):
                ray = rays[bottom if low else top, right if far_side else left, axis]
                quads[n, k, axis] = ray * (farthest if broken else reach)
        for channel in range(3):
            colours[n, channel] /= 255 * count


def _discs(layer: Layer, cells: np.ndarray, invented: bool, tighten: float = TIGHTEN) -> Splats:
    quads, colours = np.empty((len(cells), 4, 3), np.float32), np.zeros((len(cells), 3), np.float32)
    _measure(cells, layer.image, corner_distances(layer.distance), corner_rays(len(layer.image)), quads, colours)
    # Neighbours must overlap enough to be opaque. Viewers widen small splats themselves, so those can be tighter.
    high, wide = (np.float32(0.78) - np.float32(tighten) / (cells[:, k + 1] - cells[:, k]) for k in (0, 2))
    diagonal, other = (quads[:, 2] - quads[:, 0]) / 2, (quads[:, 1] - quads[:, 3]) / 2
    a, b = (diagonal + other) * wide[:, None], (diagonal - other) * high[:, None]
    # The principal axes of the ellipse that has a and b as conjugate radii.
    turn = np.arctan2(2 * dot(a, b), dot(a, a) - dot(b, b))[:, None] / 2
    major, minor = a * np.cos(turn) + b * np.sin(turn), b * np.cos(turn) - a * np.sin(turn)
    first, third = unit(major), unit(np.cross(major, minor))
    quats = Rotation.from_matrix(np.stack([first, np.cross(third, first), third], -1)).as_quat()[:, [3, 0, 1, 2]]
    scales = np.stack([length(major), length(minor), 0.1 * length(minor)], 1).clip(min=1e-6)
    fields = quads.mean(1) + layer.origin, scales, quats, np.full(len(cells), OPACITY), colours
    splats = Splats(*(torch.from_numpy(field.astype(np.float32)) for field in fields))
    return replace(splats, invented=torch.full((len(cells),), invented))
