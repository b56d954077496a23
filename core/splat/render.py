"""Drawing splats."""

import cv2
import numpy as np
import torch
from torch import Tensor

from ..base.memory import memory_advice
from ..sphere.cameras import Camera, CubeStitcher
from .compositors import probe
from .engines.probe import best_engine
from .splats import Splats


def draw(ellipses: Tensor, size: int, height: int | None = None, depths: Tensor | None = None) -> Tensor:
    """Projected splats to [H, W, 4], colour over black and coverage. Without `depths`, they come nearest first."""
    depths = ellipses.new_ones(len(ellipses)) if depths is None else depths
    tiles = best_engine(ellipses.device).tile(ellipses.detach(), depths, size, height)
    if not len(tiles.members):
        return ellipses.new_zeros(height or size, size, 4) + ellipses[:0].sum()
    return probe.load(probe.best(ellipses.device))(ellipses, tiles)[: height or size, :size]


ADVICE = memory_advice("Rendering", "Lower the width, export the scene with fewer splats, or run on the CPU")


class Renderer:
    """Draws one scene from many cameras."""

    @ADVICE
    def __init__(self, splats: Splats, device: torch.device) -> None:
        self.table, self.engine = splats.table().detach().to(device, torch.float32), best_engine(device)
        self.means = self.table[:, :3].contiguous()

    @torch.no_grad()
    @ADVICE
    def view(self, camera: Camera) -> Tensor:
        """[H, W, 4]: colour over black, and coverage."""
        placed = self.engine.place(self.table, camera)
        return draw(placed.ellipses, camera.size, camera.height, placed.depths)

    def picture(self, camera: Camera) -> np.ndarray:
        """[H, W, 3] bytes."""
        planes = self.view(camera).permute(2, 0, 1)[:3].clamp(0, 1).mul_(255).round_().byte()
        return cv2.merge(list(planes.cpu().numpy()))

    def panorama(self, position: np.ndarray, stitcher: CubeStitcher) -> np.ndarray:
        """[H, 2H, 3] bytes."""
        return stitcher([self.picture(camera) for camera in stitcher.cameras(position)])
