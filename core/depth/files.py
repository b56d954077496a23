"""Depth as tools save it, turned into metres."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..base.errors import InputError
from ..base.files import reading
from ..base.settings import GROUND, DepthKind, DepthSettings, look_up
from ..panorama.decode import read_picture, require_size
from ..panorama.load import Source
from ..panorama.panorama import require_equirectangular, resize_mask
from ..panorama.placement import Placement, same_shape
from ..sphere.images import dilate
from .depth import FARTHEST, Depth, downward, ground, invert
from .edges import beside_cut, is_soft, without_sky_blends
from .relative import from_relative
from .span import span

NEAREST = 0.05  # metres; anything nearer is a fault in the file
WIDEST = 8192  # columns that are kept
SET_KIND = "Set the depth kind (--depth-kind) to inverse, metres or millimetres"
METRES_PER_UNIT = {"metres": 1.0, "millimetres": 1e-3, "inverse": None}


def read_depth(source: str | Path, settings: DepthSettings, picture: Source | None = None) -> Depth:
    """`source` is a file, or the word `ground`. A file is placed and turned as its `picture` was."""
    if source == GROUND:
        return ground(settings.camera_height)
    path = Path(source)
    if path.suffix.lower() != ".npy":
        values = read_picture(path, "a depth map in .npy, PNG, JPEG, TIFF or EXR")
    else:
        with reading(path, "a NumPy array of numbers"):
            # Mapped, so that its header is judged before anything is allocated.
            values = np.asarray(np.lib.format.open_memmap(path, mode="r")).squeeze()
    return replace(depth_from_values(values, settings, path, picture), unplaced=picture is None)


def depth_from_values(
    values: np.ndarray, settings: DepthSettings, subject: str | Path, picture: Source | None = None
) -> Depth:
    """From [H, W], or grey stored as [H, W, 3]."""
    grey = _grey(values, subject)
    if picture and (picture.placement.moves or not same_shape(picture.placement.shape, (1, 2))):
        grey = _placed(grey, picture.placement, subject)
    else:
        require_equirectangular(subject, *grey.shape)
    depth = _in_metres(grey, values.dtype, settings, subject)
    if picture is None or picture.removed is None:
        return depth
    inverse = span(invert(depth.distance), resize_mask(picture.removed, len(grey)), depth.predicted)
    return replace(depth, distance=invert(np.where(inverse > 1 / FARTHEST, inverse, 0)))


def _grey(values: np.ndarray, subject: str | Path) -> np.ndarray:
    if values.dtype.kind not in "fiu" or not (values.ndim == 2 or values.shape[2:] == (3,)):
        raise InputError(subject, f"holds {values.dtype} of shape {values.shape}", "Give numbers of shape [H, W]")
    require_size(subject, *values.shape[:2])
    step = max(-(-values.shape[1] // WIDEST), 1)
    values = np.nan_to_num(values[step // 2 :: step, step // 2 :: step].astype("f", "C"), posinf=0).clip(min=0)
    if values.ndim == 3:
        if values[..., 1:].any() and np.abs(values[..., 0] - values[..., 2]).mean() > 0.02 * values.max():
            raise InputError(subject, "is in colour, so it is a picture of depth", "Save the depth as grey")
        values = values[..., int(values[..., 1].any())].copy()  # renderers may write the red channel alone
    if not values.any():
        raise InputError(subject, "has no valid depth: all is 0, NaN or infinite", "Give distances above 0")
    return values


def _placed(values: np.ndarray, placement: Placement, subject: str | Path) -> np.ndarray:
    if not same_shape(values.shape, placement.shape):  # then it must be of the whole sphere
        require_equirectangular(subject, *values.shape)
        placement = Placement(values.shape, turn=placement.turn)
    height = min(placement.rows(values.shape), WIDEST // 2)
    require_equirectangular(subject, height, 2 * height)
    values = placement.unfold(values, height, exact=True)
    if placement.turn is None:
        return values
    most = values.max()  # which may stand for sky, and must then stay exact
    return placement.turned(values, dilate(beside_cut(values) | (values == most), 2)).clip(0, most)


def _in_metres(values: np.ndarray, stored: np.dtype, settings: DepthSettings, subject: str | Path) -> Depth:
    kind = _guess_kind(values, stored, subject) if settings.kind == "auto" else settings.kind
    metres_per_unit = look_up("depth kind", kind, METRES_PER_UNIT)
    if metres_per_unit is None:
        return from_relative(values, settings.camera_height)
    distance = values * np.float32(metres_per_unit)
    lower = distance[len(distance) // 2 :]
    typical = float(np.median(lower[lower > 0] if lower.any() else distance[distance > 0]))
    if not 0.1 <= typical <= FARTHEST:
        cause = f"read as {kind}, the typical distance is {typical:.3g} m"
        raise InputError(subject, cause, f"{SET_KIND}. Millimetres need a 16-bit file")
    # Where a ray meets nothing, renderers write their far limit or the largest number that fits.
    limit = (values == values.max()) & ((distance > FARTHEST) | (values == np.iinfo(np.uint16).max))
    distance[limit | (distance < NEAREST)] = 0
    distance = without_sky_blends(distance.clip(max=FARTHEST))
    if not distance.any():
        raise InputError(subject, "has no valid depth: all is at the far limit", "Give distances in metres")
    return Depth(distance, predicted=is_soft(distance))


def _guess_kind(values: np.ndarray, stored: np.dtype, subject: str | Path) -> DepthKind:
    # A map that was stretched to just reach black and white has lost its unit.
    ends = (values == 0).mean(), (values == (1 if stored.kind == "f" else 65535)).mean()
    if stored.itemsize == 1 or (values.max() in (1, 65535) and 0 < min(ends) <= max(ends) < 0.01):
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
