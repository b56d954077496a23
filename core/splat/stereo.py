"""Omnidirectional stereo: whichever way a ray points, it starts at an eye that is turned that way."""

from copy import copy
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from .render import Renderer

Drawer = TypeVar("Drawer", bound=Renderer)
FULL_STEREO = 0.5  # cosine of the latitude, 60 degrees, beyond which the eyes draw together, to meet at the poles


def for_eye(renderer: Drawer, head: np.ndarray, offset: float) -> Drawer:
    """One whose panorama at `head` is that of the eye `offset` metres to the right of it.

    Each splat has one eye position that faces it. Moved by the opposite of that, it looks from the head exactly as it
    did from the eye, so an ordinary cube gives every column its own viewpoint, and has no seams.
    """
    moved = copy(renderer)
    moved.means = renderer.means - _eyes(renderer.means - renderer.means.new_tensor(head), offset)
    moved.table = torch.cat([moved.means, renderer.table[:, 3:]], 1)
    return moved


def _eyes(points: Tensor, offset: float) -> Tensor:
    """[N, 3] from the head: where the tangent through each point touches the circle that the eye moves on."""
    x, y, z = points.unbind(1)
    level = torch.hypot(x, z).clamp(min=1e-9)
    # The eye's radius over the point's, which is the sine of the angle that the ray is turned by.
    sine = (offset / torch.maximum(level, FULL_STEREO * torch.hypot(level, y))).clamp(-1, 1)
    along, across = sine * sine, sine * (1 - sine * sine).sqrt()
    return torch.stack([along * x - across * z, torch.zeros_like(y), along * z + across * x], 1)
