"""RoamScene3D's detours round salient objects (eq. 7 to 9), and its extra views near them."""

import numpy as np

from ..sphere.directions import length, unit

UP = np.array([0.0, 1, 0])


def swing(knots: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Move [N, 3] knots sideways, away from the front of their nearest box, so that its flanks show.

    The paper's minus sign moves them towards the front, against its stated aim.
    """
    centres, sizes = _footprints(boxes)
    nearest = length(knots[:, None] - centres).argmin(1)
    centres, sizes = centres[nearest], sizes[nearest]
    apart = (_azimuth(knots) - _azimuth(centres) + np.pi) % (2 * np.pi) - np.pi
    scope, amplitude = np.clip(0.6 * sizes, 0.2, 1.2), np.clip(0.25 * sizes, 0.05, 0.6)
    offsets = amplitude * apart * np.exp(-(apart**2) / (2 * scope**2))
    return knots + offsets[:, None] * unit(np.cross(centres - knots, UP))


def extra_views(knots: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """[2 boxes, 3]: the knot nearest to each box, moved to its left and down, and to its right and up."""
    centres, sizes = _footprints(boxes)
    nearest = knots[length(centres[:, None] - knots).argmin(1)]
    offsets = np.clip(0.25 * sizes, 0.1, 0.5)[:, None] * (unit(np.cross(centres - nearest, UP)) + UP / 2)
    return np.concatenate([nearest - offsets, nearest + offsets])


def _footprints(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Centres at eye level, and diagonals as seen from above."""
    return boxes.mean(1) * (1 - UP), length((boxes[:, 1] - boxes[:, 0]) * (1 - UP))


def _azimuth(points: np.ndarray) -> np.ndarray:
    return np.arctan2(points[:, 2], points[:, 0])
