"""Panoramas of anything that is made of triangles."""

import cv2
import numpy as np

from ..base.progress import Progress, silent, track
from ..panorama.panorama import Panorama, to_bytes
from ..sphere.directions import direction, latitudes, longitudes, panorama_rays
from ..surface.raycast import Raycaster

BAND = 64  # rows shaded at a time


class World:
    triangles: np.ndarray  # [N, 3, 3]
    _cast: Raycaster

    def colour(self, position: np.ndarray, rays: np.ndarray) -> np.ndarray:
        """[H, W, 3] in 0..1, one sample a ray."""
        raise NotImplementedError

    def distance(self, position: np.ndarray, rays: np.ndarray) -> np.ndarray:
        """[H, W] metres along [H, W, 3] unit rays; 0 for sky."""
        return np.nan_to_num(self._cast(position, rays.reshape(-1, 3)).distance, posinf=0).reshape(rays.shape[:2])

    def picture(self, position: np.ndarray, height: int, progress: Progress = silent) -> Panorama:
        """With four samples a pixel."""
        bands = []
        for top in track(range(0, height, BAND), "Ray-casting", progress):
            rays = direction(longitudes(4 * height), latitudes(2 * height)[2 * top : 2 * (top + BAND), None])
            fine = self.colour(position, rays)
            bands.append(to_bytes(cv2.resize(fine, (2 * height, len(fine) // 2), interpolation=cv2.INTER_AREA)))
        return Panorama(np.concatenate(bands))

    def panorama(self, position: np.ndarray, height: int, progress: Progress = silent) -> tuple[Panorama, np.ndarray]:
        """The picture, and the exact distance at each pixel's centre."""
        return self.picture(position, height, progress), self.distance(position, panorama_rays(height))
