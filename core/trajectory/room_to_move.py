"""Where a camera can be without touching anything, seen or unseen."""

from dataclasses import dataclass

import numpy as np

from ..base.settings import DepthSettings
from ..depth.depth import invert
from ..depth.level import floor_depth
from ..sphere.directions import even_directions
from ..surface.surface import ORIGIN, Surface

SITTING, STANDING = 1.0, 1.7  # metres of eye height
FEELERS = even_directions(32)


@dataclass(frozen=True)
class RoomToMove:
    surface: Surface
    clearance: float  # metres

    @classmethod
    def of(cls, surface: Surface, clearance: float) -> "RoomToMove":
        """A camera that already stands nearer to something than the clearance sets the clearance instead."""
        return cls(surface, min(clearance, 0.99 * float(surface.free_space.clearance(ORIGIN, np.inf))))

    def allows(self, points: np.ndarray, margin: float = 0.0) -> np.ndarray:
        """[..., 3] to [...]. An object's unseen side may lie anywhere in its shadow, so shadows count too."""
        space, reach = self.surface.free_space, self.clearance + margin
        indoors = self.surface.planes.depth_inside(points.reshape(-1, 3)).reshape(points.shape[:-1]) > 0
        in_sight = space.contains(points[..., None, :] + 0.85 * reach * FEELERS, views=1).all(-1)
        return indoors & in_sight & space.contains(points, views=1) & (space.clearance(points, reach) >= reach)

    def eye_levels(self) -> np.ndarray:
        """The y of sitting eyes, the camera and standing eyes; only the camera's, if it is far above the others."""
        floor = floor_depth(invert(self.surface.layers[0].distance)) or DepthSettings.camera_height
        return np.array([level for level in (SITTING - floor, 0, STANDING - floor) if abs(level) < 1.5])
