"""Depth as tools save it, turned into metres."""

from pathlib import Path

import numpy as np

from ..base.errors import InputError
from ..base.files import reading
from ..base.settings import GROUND, DepthKind, DepthSettings, look_up
from ..panorama.files import read_picture
from ..panorama.panorama import require_equirectangular
from .depth import FARTHEST, Depth, downward, ground
from .edges import is_soft, without_sky_blends
from .relative import from_inverse

NEAREST = 0.05  # metres; anything nearer is a fault in the file
SET_KIND = "Set the depth kind (--depth-kind) to inverse, metres or millimetres"
METRES_PER_UNIT = {"metres": 1.0, "millimetres": 1e-3, "inverse": None}


def read_depth(source: str | Path, settings: DepthSettings) -> Depth:
    """`source` is a file, or the word `ground`."""
    if source == GROUND:
        return ground(settings.camera_height)
    path = Path(source)
    if path.suffix.lower() != ".npy":
        return depth_from_values(read_picture(path, "a depth map in .npy, PNG, JPEG or TIFF"), settings, path)
    with reading(path, "a NumPy array of numbers"):
        # Mapped, so that a header which promises more than the file holds allocates nothing.
        values = np.array(np.lib.format.open_memmap(path, mode="r"))
    return depth_from_values(values.squeeze(), settings, path)


def depth_from_values(values: np.ndarray, settings: DepthSettings, subject: str | Path) -> Depth:
    """From [H, W], or grey stored as [H, W, 3]."""
    if values.dtype.kind not in "fiu" or not (values.ndim == 2 or values.shape[2:] == (3,)):
        raise InputError(subject, f"holds {values.dtype} of shape {values.shape}", "Give numbers of shape [H, W]")
    require_equirectangular(subject, *values.shape[:2])
    stored, values = values.dtype, np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0).clip(min=0)
    if values.ndim == 3:
        if np.abs(values[..., 0] - values[..., 2]).mean() > 0.02 * values.max():
            raise InputError(subject, "is in colour, so it is a picture of depth", "Save the depth as grey")
        values = values[..., 1]
    if not values.any():
        raise InputError(subject, "has no valid depth: all is 0, NaN or infinite", "Give distances above 0")
    kind = _guess_kind(values, stored, subject) if settings.kind == "auto" else settings.kind
    metres_per_unit = look_up("depth kind", kind, METRES_PER_UNIT)
    if metres_per_unit is None:
        return from_inverse(values, settings.camera_height, subject)
    distance = values * np.float32(metres_per_unit)
    lower = distance[len(distance) // 2 :]
    typical = float(np.median(lower[lower > 0] if lower.any() else distance[distance > 0]))
    if not 0.1 <= typical <= FARTHEST:
        cause = f"read as {kind}, the typical distance is {typical:.3g} m"
        raise InputError(subject, cause, f"{SET_KIND}. Millimetres need a 16-bit file with one channel")
    # Where a ray meets nothing, renderers write their far limit or the largest number that fits.
    limit = (values == values.max()) & ((distance > FARTHEST) | (values == np.iinfo(np.uint16).max))
    distance[limit | (distance < NEAREST)] = 0
    distance = without_sky_blends(distance.clip(max=FARTHEST))
    if not distance.any():
        raise InputError(subject, "has no valid depth: all is at the far limit", "Give distances in metres")
    return Depth(distance, predicted=is_soft(distance))


def _guess_kind(values: np.ndarray, stored: np.dtype, subject: str | Path) -> DepthKind:
    if stored.itemsize == 1:
        return "inverse"
    # Distances grow from the nadir outwards along the floor, and inverse depth shrinks.
    drop = downward(len(values))[:, 0]
    bands = (0.99, 1), (0.93, 0.96), (0.1, 0.5)
    below, beside, around = (np.median(values[(drop > low) & (drop <= high)]) for low, high in bands)
    if stored.kind != "f" and below > max(around, 5000):  # as millimetres, the camera would be high in the air
        return "inverse"
    if below > 1.5 * around and 1.02 * beside < below < 2 * beside:
        cause = "values are largest under the camera, so this is inverse depth, or else a very narrow place"
        raise InputError(subject, cause, SET_KIND)
    return "metres" if stored.kind == "f" else "millimetres"
