"""Measures of whole videos, taken a frame at a time from [H, W, 3] bytes."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np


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
