"""gsplat's CUDA rasteriser, on our projection and binning."""

import torch
from gsplat import rasterize_to_pixels
from torch import Tensor

from ..tiles import TILE, Tiles


def composite(ellipses: Tensor, tiles: Tiles) -> Tensor:
    centres, conics, opacities, colours = ellipses[None].split([2, 3, 1, 3], -1)
    side, offsets = tiles.across * TILE, tiles.starts[:-1].view(1, tiles.across, tiles.across)
    colour, cover = rasterize_to_pixels(
        centres, conics, colours, opacities[..., 0], side, side, TILE, offsets, tiles.members
    )
    return torch.cat([colour[0], cover[0]], -1)
