"""A flat photo on the sphere."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from ..base.settings import PhotoSettings
from ..sphere.cameras import Camera, look, sample_view
from ..sphere.directions import panorama_rays
from ..sphere.images import match_border
from .panorama import Panorama

GREEN = 0, 255, 0  # what the outpainting LoRA takes for empty


@dataclass(frozen=True)
class Photo:
    pixels: np.ndarray  # [H, W, 3] bytes
    settings: PhotoSettings

    def placed(self, height: int) -> tuple[np.ndarray, np.ndarray]:
        """A green panorama with the photo straight ahead, and where the photo is."""
        rows, columns = self.pixels.shape[:2]
        spread, stretch = math.tan(math.radians(self.settings.fov) / 2), max(rows, columns) / np.array([columns, rows])
        camera = Camera(np.zeros(3), look(0, math.radians(self.settings.pitch)), 1, spread * stretch[0])
        index, places = camera.find(panorama_rays(height).reshape(-1, 3))
        inside = np.abs(places * stretch).max(1) < 1
        scale = min(1, 2 * spread * height / math.pi / columns)  # to the panorama's resolution at the photo's middle
        small = cv2.resize(
            self.pixels, (math.ceil(scale * columns), math.ceil(scale * rows)), interpolation=cv2.INTER_AREA
        )
        image, known = np.full((height, 2 * height, 3), GREEN, np.uint8), np.zeros((height, 2 * height), bool)
        image.reshape(-1, 3)[index[inside]], known.flat[index[inside]] = (
            sample_view(small, places[inside] * stretch),
            True,
        )
        return image, known

    def kept_in(self, outpainted: np.ndarray) -> np.ndarray:
        """Put the photo's own pixels back, and ease the colours round it to meet them."""
        image, known = self.placed(len(outpainted))
        return np.where(known[..., None], image, match_border(outpainted, image, known))

    def extended(self, outpainted: np.ndarray) -> Panorama:
        return Panorama(self.kept_in(outpainted), missing=~self.placed(min(len(outpainted), 1024))[1])
