"""What splats show besides colour: how far away they are, and whether they were invented."""

from dataclasses import dataclass

import numpy as np
import torch

from ..depth.depth import invert
from ..sphere.cameras import Camera, CubeStitcher
from .render import Renderer, draw
from .splats import Splats

MIXED = 0.06  # relative spread of the distances that meet in a pixel, above which it shows more than one surface


@dataclass(frozen=True)
class Survey:
    distance: np.ndarray  # [H, W] metres along each ray; 0 where less than half of the pixel is covered
    mixed: np.ndarray  # [H, W] whether that distance is a blend of surfaces, as on an outline
    invented: np.ndarray  # [H, W] whether most of the pixel is a guess; never, if the splats do not say

    @classmethod
    def of(cls, sums: np.ndarray) -> "Survey":
        mean, square, invented = np.moveaxis(sums[..., :3] / sums[..., 3:].clip(min=1e-6), -1, 0)
        return cls(invert(mean * (sums[..., 3] > 0.5)), square > (1 + MIXED**2) * mean**2, invented > 0.5)


class Surveyor(Renderer):
    def __init__(self, splats: Splats, device: torch.device) -> None:
        super().__init__(splats, device)
        self.invented = (torch.zeros(len(splats)) if splats.invented is None else splats.invented).to(self.table)

    def survey(self, camera: Camera) -> Survey:
        return Survey.of(self._sums(camera))

    def survey_around(self, position: np.ndarray, stitcher: CubeStitcher) -> Survey:
        return Survey.of(stitcher([self._sums(camera) for camera in stitcher.cameras(position)]))

    @torch.no_grad()
    def _sums(self, camera: Camera) -> np.ndarray:
        """[H, W, 4], weighted as colours are: inverse distance, its square, the mark of invention, and 1."""
        placed = self.engine.place(self.table, camera)
        inverse = 1 / (self.means[placed.index] - self.means.new_tensor(camera.position)).norm(dim=1)
        placed.ellipses[:, -3:] = torch.stack([inverse, inverse**2, self.invented[placed.index]], 1)
        return draw(placed.ellipses, camera.size, camera.height, placed.depths).contiguous().cpu().numpy()
