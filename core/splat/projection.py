"""From Gaussians in the world to sorted ellipses on a screen, the way ordinary viewers do it."""

import torch
from torch import Tensor

from ..sphere.cameras import Camera
from .splats import rotation_columns

NEAR = 0.05  # metres
# Web viewers drop a splat whose centre is well outside the view, however large it is, so a fit must not lean on one.
MARGIN = 1.3
BLUR = 0.3  # square pixels that viewers add to every splat
MAX_OPACITY = 0.99


def margins(camera: Camera) -> tuple[float, float]:
    """The slopes, across and down, beyond which a splat's centre is not drawn."""
    # A long lens keeps the margin of the 90 degree views that scenes are fitted in, or their large splats would pop.
    spreads = camera.spread, camera.spread * (camera.shape[0] / camera.size)
    wide, high = (MARGIN * spread if spread >= 1 else spread + MARGIN - 1 for spread in spreads)
    return wide, high


def visible(means: Tensor, camera: Camera) -> Tensor:
    """Indices of the splats that are drawn, nearest first."""
    axes = means.new_tensor(camera.axes)
    x, y, z = torch.addmm(-axes @ means.new_tensor(camera.position)[:, None], axes, means.T)
    wide, high = margins(camera)
    index = ((x.abs() < wide * z) & (y.abs() < high * z) & (z > NEAR)).nonzero()[:, 0]
    # Positive floats order as their bits do, and integers get a radix sort.
    return index[z[index].view(torch.int32).argsort(stable=True)]


def project(columns: Tensor, camera: Camera) -> Tensor:
    """[14, N], a transposed `Splats.table`, to [N, 9]: centre u v, inverse covariance a b c, opacity, colour.

    Every operation runs along N. Batches of 3 x 3 matrices are ten times slower on a CPU.
    """
    means, scales, quats, opacities, colours = columns.split([3, 3, 4, 1, 3])
    axes = columns.new_tensor(camera.axes)
    x, y, z = axes @ (means - columns.new_tensor(camera.position)[:, None])
    p, q = x / z, y / z
    right, down, forward = (axes @ rotation_columns(*quats)).unbind(1)  # each [3 splat axes, N]
    pixels = scales * (camera.focal / z)
    across, along = (right - p * forward) * pixels, (down - q * forward) * pixels
    uu, uv, vv = (across * across).sum(0), (across * along).sum(0), (along * along).sum(0)
    # Rounding can take a needle's determinant below zero; its share from the blur never is.
    inverse = 1 / ((uu * vv - uv * uv).clamp(min=0) + BLUR * (uu + vv + BLUR))
    u, v = camera.focal * p + camera.size / 2, camera.focal * q + camera.shape[0] / 2
    shape = [u, v, (vv + BLUR) * inverse, -uv * inverse, (uu + BLUR) * inverse]
    colours = torch.where(colours < 0, 0, colours)  # `clamp` has no slope at 0, so black could never be lightened
    return torch.stack([*shape, opacities[0].clamp(max=MAX_OPACITY), *colours], 1)
