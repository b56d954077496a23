"""What an engine does."""

from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from ...metrics.image import WINDOW
from ...sphere.cameras import Camera
from ..optimiser import SplatOptimiser
from ..tiles import Tiles

SSIM_WEIGHT = 0.2
STRIDE = 2  # SSIM's windows two pixels apart give the same gradient as all of them, near enough, for a quarter


@dataclass(frozen=True)
class Placed:
    """Splats on a screen, in any order."""

    index: Tensor | slice  # [V] their rows in the table; or a slice of all, if there is an entry for every row
    ellipses: Tensor  # [V, 9], as from `project`
    depths: Tensor  # [V] metres along the view's axis; 0 for an entry that is not drawn, and holds nothing


class Engine(Protocol):
    def place(self, table: Tensor, camera: Camera, raw: bool = False) -> Placed:
        """From a `Splats.table`; or, if it is `raw`, from an optimiser's."""

    def tile(self, ellipses: Tensor, depths: Tensor, size: int, height: int | None = None) -> Tiles:
        """Those at one depth keep their order."""

    def loss_gradient(self, image: Tensor, truth: Tensor) -> Tensor:
        """Of L1 and SSIM, summed over pixels and averaged over channels. All are [3, H, W]."""

    def update(self, optimiser: SplatOptimiser, camera: Camera, placed: Placed, slopes: Tensor, elapsed: float) -> None:
        """One step of the placed splats, from the gradient [V, 9] of their ellipses. `elapsed` runs from 0 to 1."""


def windows(image: Tensor) -> tuple[int, int, float]:
    """The rows and columns of SSIM's windows in [3, H, W], and what each one's SSIM adds to the loss."""
    rows, columns = ((side - len(WINDOW)) // STRIDE + 1 for side in image.shape[1:])
    return rows, columns, -SSIM_WEIGHT * image[0].numel() / (3 * rows * columns)
