"""The drift in colour between the source and a frame."""

from dataclasses import dataclass

import cv2
import numpy as np

from ...sphere.directions import latitudes
from ...sphere.images import blur, resize

WORK = 48  # rows at which colours are compared
ALIKE = 10.0  # levels; a larger difference is more likely another thing than drift
GAINS = 0.4, 2.5


@dataclass(frozen=True)
class Drift:
    """frame = gain * source + offset."""

    gain: np.ndarray  # [3]
    offset: np.ndarray  # [h, 2h, 3] levels, smooth

    @classmethod
    def between(cls, frame: np.ndarray, predicted: np.ndarray, seen: np.ndarray) -> "Drift":
        height = min(WORK, len(frame))
        shown, known = (resize(picture, height).astype(np.float32) for picture in (frame, predicted))
        weight = whole = resize(seen, height) ** 8 * np.cos(latitudes(height), dtype=np.float32)[:, None] + 1e-9
        for _ in range(4):
            pairs, share = np.dstack([shown, known]).reshape(-1, 6), weight.ravel() / weight.sum()
            mean = share @ pairs
            # The ratio of contrasts, which unlike a regression does not shrink where the pictures are out of line.
            spread = np.sqrt(share @ (pairs - mean) ** 2 + 4)
            gain = (spread[:3] / spread[3:]).clip(*GAINS)
            offset = mean[:3] - gain * mean[3:]
            left = shown - gain * known - offset
            weight = whole / (1 + (left * left).sum(-1) / (3 * ALIKE**2)) ** 2
        local = blur(left * weight[..., None], height / 12) / (blur(weight, height / 12)[..., None] + 0.05)
        return cls(gain, offset + local)

    def undo(self, frame: np.ndarray) -> np.ndarray:
        """A frame in the source's colours, as bytes."""
        plain = cv2.subtract(frame, resize(self.offset, len(frame)), dtype=cv2.CV_32F)
        return cv2.multiply(plain, (*map(float, 1 / self.gain), 0), dtype=cv2.CV_8U)
