"""What a filler is given, and what it gives back."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..surface.holes import Holes
from ..surface.planes import Planes
from ..surface.surface import View


@dataclass(frozen=True)
class Canvas:
    """A panoramic view whose holes have depth but no colour yet."""

    view: View
    holes: Holes
    weights: np.ndarray  # [N, DIRECTIONS] share of each donor in a hole pixel; 0 for the foreground, which may be all
    planes: Planes  # that `view.plane` refers to


class Inpainter(Protocol):
    def __call__(self, canvas: Canvas) -> np.ndarray:
        """[H, W, 3] bytes: the view's picture, changed only in its holes."""
