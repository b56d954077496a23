"""Measures of whole videos, taken a frame at a time from [H, W, 3] bytes."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

Figure = float | str  # a value, or the reason that there is none
ENDS = 5  # OmniRoam's P: the frames at each end of a loop
WINDOWS = 25, 55, 75, 615, 635  # the last frames of its PSNR windows, which are six frames long
ALIKE = 1e-6  # a cosine distance that is only rounding
FROZEN = "the video is frozen"


@dataclass
class Seam:
    """The mean step in colour across +-180 degrees, and between the other neighbouring columns."""

    across: float = 0.0
    elsewhere: float = 0.0
    frames: int = 0

    def watch(self, frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        for frame in frames:
            self.across += _mean_step(frame[:, :1], frame[:, -1:])
            self.elsewhere += _mean_step(frame[:, 1:], frame[:, :-1])
            self.frames += 1
            yield frame

    def summary(self) -> dict[str, float | None]:
        """Steps are in 8-bit levels. A ratio near 1 means that the seam is a column like any other."""
        ratio = round(self.across / self.elsewhere, 2) if self.elsewhere else None
        across, elsewhere = (round(total / self.frames, 2) for total in (self.across, self.elsewhere))
        return {"across": across, "elsewhere": elsewhere, "ratio": ratio}


def describe_seam(seam: dict[str, float | None]) -> str:
    return f"The step across the seam is {seam['across']} levels, against {seam['elsewhere']} between other columns."


def _mean_step(left: np.ndarray, right: np.ndarray) -> float:
    return cv2.norm(left, right, cv2.NORM_L1) / left.size


def psnr(frames: Iterable[np.ndarray], truth: Iterable[np.ndarray]) -> float:
    """Decibels, from the mean squared error of all frames; infinite if they are equal."""
    errors = [cv2.norm(a, b, cv2.NORM_L2SQR) / a.size for a, b in zip(frames, truth, strict=True)]
    return 10 * math.log10(255**2 / np.mean(errors)) if any(errors) else math.inf


def mean_psnr(decibels: np.ndarray) -> Figure:
    """Of single pictures, as both papers' tables have it."""
    return float(decibels.mean()) if np.isfinite(decibels).all() else "infinite, since a picture equals the truth"


def window_psnr(decibels: np.ndarray) -> dict[str, Figure]:
    """For those windows that the video reaches. Frames count from 0, and a window has both its ends."""
    return {f"psnr_{last}": mean_psnr(decibels[last - 5 : last + 1]) for last in WINDOWS if last < len(decibels)}


def loop_consistency(embeddings: np.ndarray) -> Figure:
    """OmniRoam's equations 8 to 10, from each frame's embedding [N, D]."""
    if len(embeddings) <= 2 * ENDS:
        return f"it takes more than {2 * ENDS} frames"
    units = embeddings / np.linalg.norm(embeddings.astype(float), axis=1, keepdims=True)
    cosines = units[:ENDS] @ units.T
    closure, between = cosines[:, -ENDS:].mean(), cosines[:, ENDS:-ENDS].mean()
    if 1 - closure < ALIKE:
        return FROZEN if 1 - between < ALIKE else "infinite, since the video starts and ends on one still picture"
    return float((1 - between) / (1 - closure))
