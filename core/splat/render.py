"""Drawing splats."""

import numpy as np
import torch
from torch import Tensor

from ..sphere.cameras import Camera, CubeStitcher
from .compositors import probe
from .projection import project, visible
from .splats import Splats
from .tiles import bin_splats


def draw(ellipses: Tensor, size: int, height: int | None = None) -> Tensor:
    """Projected splats to [H, W, 4], colour over black and coverage, with the best compositor for their device."""
    if not len(ellipses):
        return ellipses.new_zeros(height or size, size, 4) + ellipses.sum()
    composite = probe.load(probe.best(ellipses.device))
    return composite(ellipses, bin_splats(ellipses, size, height))[: height or size, :size]


class Renderer:
    """Draws one scene from many cameras."""

    def __init__(self, splats: Splats, device: torch.device) -> None:
        self.table = splats.table().to(device)
        self.means = self.table[:, :3].contiguous()

    @torch.no_grad()
    def view(self, camera: Camera) -> Tensor:
        """[H, W, 4]: colour over black, and coverage."""
        rows = self.table.index_select(0, visible(self.means, camera))
        return draw(project(rows.T.contiguous(), camera), camera.size, camera.height)

    def picture(self, camera: Camera) -> np.ndarray:
        """[H, W, 3] bytes."""
        return self.view(camera)[..., :3].clamp(0, 1).mul(255).round().byte().cpu().numpy()

    def panorama(self, position: np.ndarray, stitcher: CubeStitcher) -> np.ndarray:
        """[H, 2H, 3] bytes."""
        return stitcher([self.picture(camera) for camera in stitcher.cameras(position)])
