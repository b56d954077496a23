"""One clean distance map, at the panorama's size."""

import cv2
import numpy as np

from ..panorama.panorama import Panorama, resize_mask
from ..sphere.images import dilate, resize
from .depth import Depth, downward, invert
from .edges import beside_cut, ramps, snap
from .level import level
from .span import span


def prepare(depth: Depth, panorama: Panorama) -> np.ndarray:
    """[H, 2H] metres, 0 for sky, with sharp edges."""
    height, inverse = panorama.height, _mend_ground(invert(depth.distance))
    if panorama.flat is not None:
        inverse = span(inverse, resize_mask(panorama.flat, len(inverse)), depth.predicted)
    if not depth.predicted:
        return invert(resize_sharp(inverse, height))
    inverse = level(resize(inverse, min(len(inverse), height)))
    unsure = resize(dilate(ramps(inverse), 1).astype(np.float32), height) > 0.25
    return invert(snap(resize(inverse, height), unsure, panorama.image))


def resize_sharp(inverse: np.ndarray, height: int) -> np.ndarray:
    """Smooth within a surface, never across a cut."""
    if inverse.shape == (height, 2 * height):
        return inverse
    nearest = cv2.resize(inverse, (2 * height, height), interpolation=cv2.INTER_NEAREST_EXACT)
    mixed = resize(beside_cut(inverse).astype(np.float32), height) > 0
    return np.where(mixed, nearest, resize(inverse, height))


def _mend_ground(inverse: np.ndarray) -> np.ndarray:
    """A gap that lies wholly well below the horizon is a scanner's blind spot, not sky: level ground spans it."""
    drop, gaps = downward(len(inverse)), inverse == 0
    low = drop[:, 0] > 0.4
    if not gaps[low].any():
        return inverse
    labels = cv2.connectedComponents(gaps.view(np.uint8))[1]
    blind = gaps & ~np.isin(labels, np.unique(labels[~low]))
    per_drop = inverse[low] / drop[low]
    mended = inverse.copy()
    mended[low] = drop[low] * snap(per_drop, blind[low], np.zeros((*per_drop.shape, 3), np.uint8))
    return mended
