"""From a file's pixels to the level sphere. A picture's masks and its depth go the same way as its colours."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from ..base.settings import Projection
from ..sphere.cameras import CUBE
from ..sphere.directions import direction, latitudes, longitudes
from ..sphere.images import Sampler, remap, resize

WHOLE = 0.0, 0.0, 1.0, 1.0
CROSS = np.array([(1, 1), (2, 1), (3, 1), (0, 1), (1, 0), (1, 2)])  # column and row of each of CUBE's faces
BAND = 128  # rows at a time, to bound memory


def pose(pitch: float, roll: float) -> np.ndarray:
    """[3, 3] from the picture's directions to the world's. As in GPano, the camera pitches up, then dips its right."""
    return Rotation.from_euler("ZX", [pitch, roll], degrees=True).as_matrix()


def facing(heading: float) -> np.ndarray:
    """[3, 3] that brings ahead what lay `heading` degrees to the right."""
    return Rotation.from_euler("y", heading, degrees=True).as_matrix()


def same_shape(shape: tuple[float, ...], other: tuple[float, ...]) -> bool:
    """Whether rows and columns are those of `other`, resized: to 1 %, or a pixel or two."""
    return abs(shape[0] - shape[1] * other[0] / other[1]) <= max(2, 0.01 * shape[0])


@dataclass(frozen=True)
class Placement:
    shape: tuple[int, ...]  # the file's rows and columns
    projection: Projection = "equirectangular"
    window: tuple[float, float, float, float] = WHOLE  # left, top, width and height, as shares of the sphere's map
    turn: np.ndarray | None = None  # [3, 3] from the picture's directions to the world's

    @property
    def moves(self) -> bool:
        return self.turn is not None or self.window != WHOLE or self.projection in ("top-bottom", "cube-cross")

    def rows(self, shape: tuple[int, ...]) -> int:
        """Of the panorama that has the resolution of a map of this shape."""
        if self.window == WHOLE and same_shape(shape, (1, 2)) and self.projection == "equirectangular":
            return shape[0]
        return round(shape[1] / self.window[2] / 2)

    def unfold(self, values: np.ndarray, height: int, exact: bool = False) -> np.ndarray:
        """[height, 2 height, ...], not yet turned. Edges are drawn out beyond the window. `exact` blends nothing."""
        if self.projection == "cube-cross":
            return _from_cross(_scaled(values, 3 * (height // 2), 4 * (height // 2), exact), height, exact)
        values = values[: len(values) // 2] if self.projection == "top-bottom" else values
        if self.window == WHOLE:
            return _scaled(values, height, 2 * height, exact) if exact else resize(values, height)
        left, top, columns, rows = self._box(height)
        spare = 2 * height - columns
        margins = top, height - top - rows, spare // 2, spare - spare // 2
        padded = cv2.copyMakeBorder(_scaled(values, rows, columns, exact), *margins, cv2.BORDER_REPLICATE)
        return np.roll(padded, left - spare // 2, 1)

    def outside(self, height: int) -> np.ndarray:
        """[height, 2 height], not yet turned: what the file does not cover."""
        if self.window == WHOLE:
            return np.zeros((height, 2 * height), bool)  # which takes no memory until it is written to
        left, top, columns, rows = self._box(height)
        mask = np.ones((height, 2 * height), bool)
        mask[top : top + rows, :columns] = False
        return np.roll(mask, left, 1)

    def turned(self, values: np.ndarray, unmixed: np.ndarray | None = None) -> np.ndarray:
        """Of an unfolded picture, map or mask. `unmixed` is as in `Sampler`."""
        if self.turn is None:
            return values
        if values.dtype == bool:
            return self.turned(values * np.uint8(255)) > 32 if values.any() else values
        sampler, turn = Sampler(values, unmixed), self.turn.astype(np.float32)
        return np.concatenate([sampler(rays @ turn) for rays in _bands(len(values))])

    def _box(self, height: int) -> tuple[int, int, int, int]:
        left, top, width, tall = self.window
        first = min(max(round(top * height), 0), height - 1)
        rows = min(max(round((top + tall) * height) - first, 1), height - first)
        return round(left * 2 * height), first, min(max(round(width * 2 * height), 1), 2 * height), rows


def _bands(height: int) -> Iterator[np.ndarray]:
    for top in range(0, height, BAND):
        yield direction(longitudes(2 * height), latitudes(height)[top : top + BAND, None])


def _scaled(values: np.ndarray, rows: int, columns: int, exact: bool) -> np.ndarray:
    return cv2.resize(values, (columns, rows), interpolation=cv2.INTER_NEAREST_EXACT if exact else cv2.INTER_AREA)


def _from_cross(cross: np.ndarray, height: int, exact: bool) -> np.ndarray:
    side, bands = len(cross) // 3, []
    for rays in _bands(height):
        faces = (rays @ CUBE[:, 2].T).argmax(-1)
        local = np.einsum("...ij,...j->...i", CUBE[faces], rays)
        places = ((local[..., :2] / local[..., 2:] + 1) * side / 2 - 0.5).clip(0, side - 1) + side * CROSS[faces]
        values = remap(cross, places.reshape(-1, 2), cv2.INTER_NEAREST if exact else cv2.INTER_LINEAR)
        bands.append(values.reshape(*faces.shape, *cross.shape[2:]))
    return np.concatenate(bands)
