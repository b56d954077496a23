"""Depth as tools save it, turned into metres."""

from pathlib import Path

import numpy as np

from ..base.errors import InputError
from ..base.files import reading
from ..base.settings import GROUND, DepthKind, DepthSettings, look_up
from ..panorama.files import read_picture
from ..panorama.panorama import require_equirectangular
from .depth import FARTHEST, Depth, downward, ground
from .edges import is_soft
from .relative import from_inverse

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
    kind = _guess_kind(values, stored) if settings.kind == "auto" else settings.kind
    metres_per_unit = look_up("depth kind", kind, METRES_PER_UNIT)
    if metres_per_unit is None:
        return from_inverse(values, settings.camera_height, subject)
    distance = values * np.float32(metres_per_unit)
    distance[distance > 100 * FARTHEST] = 0  # renderers write a huge number where a ray meets nothing
    typical = float(np.median(distance[distance > 0])) if distance.any() else np.inf
    if not 0.1 <= typical <= FARTHEST:
        cause = f"read as {kind}, the typical distance is {typical:.3g} m"
        raise InputError(subject, cause, "Set the depth kind (--depth-kind) to metres, millimetres or inverse")
    return Depth(distance.clip(max=FARTHEST), predicted=is_soft(distance))


def _guess_kind(values: np.ndarray, stored: np.dtype) -> DepthKind:
    if stored.kind == "f":
        return "metres"
    if stored.itemsize == 1:
        return "inverse"
    # 16 bits hold either. Millimetres grow from the nadir outwards along the floor; inverse depth shrinks, from a
    # value that would put the camera metres up in the air.
    drop = downward(len(values))[:, 0]
    below, around = np.median(values[drop > 0.9]), np.median(values[(drop > 0.1) & (drop < 0.5)])
    return "inverse" if below > max(around, 5000) else "millimetres"
