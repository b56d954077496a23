"""A surface from above, as a map to draw paths on."""

from dataclasses import dataclass

import numpy as np

from ..graph.solids import Solids
from ..surface.surface import Surface

SIDE = 640  # pixels along the longer side
CUT = 0.3  # metres above the camera; what is higher is left out, as the ceiling is
SATURATION = 0.35  # so that what is drawn on the map stands out
MARGIN = 0.4  # metres
STRAYS = 0.2  # per cent of the panorama, on each side, that may lie off the map


@dataclass(frozen=True)
class FloorPlan:
    image: np.ndarray  # [H, W, 4] bytes, with forward up; clear where the panorama shows nothing
    bounds: np.ndarray  # [2, 2] metres: the low and the high corner, each as x and z

    @classmethod
    def of(cls, surface: Surface) -> "FloorPlan":
        solids = Solids.of(surface)
        places = solids.points[solids.solid][:, ::2] if solids.solid.any() else np.zeros((1, 2))
        low, high = np.percentile(places, [STRAYS, 100 - STRAYS], axis=0)
        low, high = np.minimum(low, -1) - MARGIN, np.maximum(high, 1) + MARGIN
        rows, columns = np.ceil((high - low) * SIDE / (high - low).max()).astype(int)
        x = high[0] - (np.arange(rows) + 0.5) / rows * (high[0] - low[0])
        z = low[1] + (np.arange(columns) + 0.5) / columns * (high[1] - low[1])
        points = np.stack(np.broadcast_arrays(x[:, None], CUT, z), -1, dtype=np.float32)
        down = np.tile(np.array([0, -1, 0], np.float32), (rows * columns, 1))
        drop, layer, _ = (grid.reshape(rows, columns) for grid in surface.trace(points.reshape(-1, 3), down))
        seen = (layer == 0) & (drop < surface.sky / 2)
        points[..., 1] -= np.where(seen, drop, 0)
        colours = surface.layers[0].sampler(points)
        muted = SATURATION * colours + (1 - SATURATION) * colours.mean(-1, keepdims=True)
        return cls(np.dstack([muted, 255 * seen]).astype(np.uint8), np.stack([low, high]))
