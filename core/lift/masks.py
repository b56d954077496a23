"""A region that is left out of every frame of a video: whoever carries the camera, or a logo."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from ..base.errors import InputError
from ..depth.depth import FARTHEST, Depth, invert
from ..sphere.directions import dot, latitudes, panorama_rays
from ..sphere.images import blur, dilate, resize
from .witness import local_planes

MOST = 0.75  # of the sphere
MARGIN = 1 / 120  # of the height: a codec and a soft outline smear a thing past its mask
PLANE_ROWS = 64


def check_mask(mask: np.ndarray, subject: str | Path) -> np.ndarray:
    """[H, W] of any shape: it is stretched over the frame, whose own pixels need not be square."""
    cure = "Paint white what is to be ignored, on black"
    if not mask.any():
        raise InputError(subject, "marks nothing", cure)
    if (share := np.average(mask.mean(1), weights=np.cos(latitudes(len(mask))))) > MOST:
        raise InputError(subject, f"hides {share:.0%} of the video", cure)
    return mask


def fitted(mask: np.ndarray, height: int) -> np.ndarray:
    """[height, 2 height]: every pixel that it touches."""
    return cv2.resize(mask.astype(np.float32), (2 * height, height), interpolation=cv2.INTER_AREA) > 0


def with_margin(mask: np.ndarray, height: int) -> np.ndarray:
    return dilate(fitted(mask, height), max(round(MARGIN * height), 2))


def blanked(picture: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """Filled smoothly from round the mask, so that nothing of what was there, nor any edge, is left to match."""
    if mask is None:
        return picture
    channels = (1,) * (picture.ndim - 2)
    rim = (dilate(mask, 2) & ~mask).reshape(mask.shape + channels).astype(np.float32)
    return np.where(mask.reshape(rim.shape), _spread(picture * rim, rim).astype(picture.dtype), picture)


def continued(depth: Depth, mask: np.ndarray) -> Depth:
    """With the planes round the mask carried on under it: a depth map may show the carrier too."""
    inverse = invert(depth.distance)
    rows, hidden = min(PLANE_ROWS, len(inverse)), with_margin(mask, len(inverse))
    planes = blanked(local_planes(resize(inverse, rows)), dilate(fitted(hidden, rows), 1))
    guess = dot(resize(planes, len(inverse)), panorama_rays(len(inverse))).clip(max=inverse[~hidden].max())
    return replace(depth, distance=np.where(hidden, invert(guess * (guess > 1 / FARTHEST)), depth.distance))


def _spread(sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted means, each over as wide a region as it takes to gather some weight."""
    if len(sums) < 4:
        return np.broadcast_to(sums.sum((0, 1)) / weights.sum().clip(min=1e-9), sums.shape)
    half = len(sums) // 2
    sums_, weights_ = (
        blur(resize(part, half), 0.7).reshape(half, 2 * half, *part.shape[2:]) for part in (sums, weights)
    )
    trust = (4 * weights_).clip(max=1)
    near = sums_ * (trust / weights_.clip(min=1e-9))
    return resize(near + _spread(near, trust) * (1 - trust), len(sums))
