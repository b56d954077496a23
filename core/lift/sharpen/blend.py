"""Mixing the source into a frame: at the frame's own size, and then at full size."""

import math
from typing import TYPE_CHECKING

import cv2
import numpy as np

from ...base.jit import prange, threaded_kernel
from ...sphere.images import blur, wrap_pad
from .align import grey
from .rows import stretch_row

if TYPE_CHECKING:
    from .trust import Agreement

SHADING = 2.0  # pixels; broader differences from the source are the frame's own light, and stay
CODING = 2.0  # levels of those that are put down to video coding, and undone
SHARED = 20.0  # levels squared of noise at which the source's brightness counts as much as the frame's
DETAIL = 45.0  # and at which half of its finer detail is taken


def belief(noise: np.ndarray, half: float) -> np.ndarray:
    """Wiener's weight. Even on the right surface, some of the source's pattern is aliasing, or a little astray."""
    return half / (half + noise)


def mend(
    frame: np.ndarray, plain: np.ndarray, soft: np.ndarray, trust: np.ndarray, gain: np.ndarray, match: "Agreement"
) -> np.ndarray:
    """The frame with the source's fine pattern in place of its own, so that no edge is there twice.

    `plain` is the frame in the source's colours, and `soft` the source as the frame would show it.
    """
    lost = cv2.subtract(soft, plain, dtype=cv2.CV_32F)
    broad = blur(lost, SHADING)
    lost -= broad
    # Video keeps brightness better than colour, so where there is doubt the frame's brightness counts for more.
    lost += broad.clip(-CODING, CODING) - cv2.merge([grey(lost) * (1 - belief(match.noise, SHARED))] * 3)
    lost *= cv2.merge([trust * part for part in gain])
    # Coding also tints whole plain walls, which `plain` has taken for drift.
    lost += np.float32(match.found) * cv2.subtract(plain, frame, dtype=cv2.CV_32F).clip(-CODING, CODING)
    return cv2.add(frame, lost, dtype=cv2.CV_8U)


def enlarge(image: np.ndarray, height: int) -> np.ndarray:
    """Bicubically, and across the seam."""
    large = cv2.resize(image, (2 * height, height), interpolation=cv2.INTER_CUBIC)
    # A strip round the seam is done again. Its width must be a whole number of pixels at both sizes.
    unit = len(image) // math.gcd(len(image), height)
    reach = unit * math.ceil(4 / unit)
    seam, strip = reach * height // len(image), np.hstack([image[:, -reach:], image[:, :reach]])
    strip, half = cv2.resize(strip, (2 * seam, height), interpolation=cv2.INTER_CUBIC), seam // 2
    large[:, -half:], large[:, :half] = strip[:, seam - half : seam], strip[:, seam : seam + half]
    return large


def add_detail(picture: np.ndarray, sharp: np.ndarray, soft: np.ndarray, trust: np.ndarray, gain: np.ndarray) -> None:
    """picture += trust * gain * (sharp - soft), in place. All are bytes of one size but `trust`, which is smaller."""
    flat = (part.reshape(len(part), -1) for part in (picture, sharp, soft))
    _add(*flat, wrap_pad(trust, 1), np.tile(gain.astype(np.float32), picture.shape[1]))


@threaded_kernel
def _add(picture: np.ndarray, sharp: np.ndarray, soft: np.ndarray, trust: np.ndarray, gains: np.ndarray) -> None:
    for v in prange(len(picture)):
        weights, spread = np.empty(len(gains) // 3, np.float32), np.empty(len(gains), np.float32)
        stretch_row(trust, np.int64(v), weights)
        for u in range(len(weights)):
            spread[3 * u] = spread[3 * u + 1] = spread[3 * u + 2] = weights[u]
        row, fine, coarse = picture[v], sharp[v], soft[v]
        for n in range(len(gains)):
            value = row[n] + spread[n] * gains[n] * (np.float32(fine[n]) - np.float32(coarse[n])) + np.float32(0.5)
            row[n] = np.int32(min(max(value, np.float32(0)), np.float32(255)))
