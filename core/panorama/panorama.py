"""An equirectangular picture of the whole sphere."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..base.errors import InputError
from ..sphere.directions import latitudes
from ..sphere.images import resize

MIN_HEIGHT = 32


def require_equirectangular(subject: str | Path, height: int, width: int, least: int = MIN_HEIGHT) -> None:
    if abs(width - 2 * height) > 0.01 * 2 * height:
        cure = "Give a full 360 x 180 degree equirectangular map, twice as wide as it is high"
        raise InputError(subject, f"{width} x {height} is not 2:1", cure)
    if height < least:
        raise InputError(subject, f"{width} x {height} is too small", f"Give at least {2 * least} x {least}")


@dataclass(frozen=True)
class Panorama:
    image: np.ndarray  # [H, 2H, 3] sRGB bytes
    missing: np.ndarray | None = None  # a 2:1 mask, of any size: what no camera saw, and was filled in
    flat: np.ndarray | None = None  # likewise: mirrors and windows, which are to lie on their walls

    @classmethod
    def from_pixels(cls, pixels: np.ndarray, subject: str | Path) -> "Panorama":
        """From [H, W, 3] bytes within 1 % of 2:1."""
        require_equirectangular(subject, *pixels.shape[:2])
        return cls(resize(pixels, len(pixels)))

    @property
    def height(self) -> int:
        return len(self.image)

    def at_most(self, width: int) -> "Panorama":
        return replace(self, image=resize(self.image, min(self.height, width // 2)))


def to_bytes(image: np.ndarray) -> np.ndarray:
    return (np.clip(image, 0, 1) * 255 + 0.5).astype(np.uint8)


def resize_mask(mask: np.ndarray, height: int) -> np.ndarray:
    return resize(mask * np.uint8(255), height) > 64


def sphere_share(mask: np.ndarray) -> float:
    return float(np.average(mask.mean(1), weights=np.cos(latitudes(len(mask)))))
