"""A user's picture as a whole, level panorama."""

import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from ..base.errors import InputError
from ..base.notes import logger
from ..base.settings import PictureSettings
from ..sphere.directions import latitudes
from ..sphere.images import dilate
from .decode import Picture, decode_colours
from .fill import fill
from .gpano import GPano, parse_gpano
from .invented import parse_invented
from .panorama import Panorama, require_equirectangular, sphere_share
from .placement import WHOLE, Placement, facing, pose, same_shape
from .recognise import recognise
from .verticals import find_up

UP = np.array([0.0, 1.0, 0.0])
TALLEST = 8192  # rows of the sphere round a narrow sweep
LEAST_SHOWN = 0.02  # of the sphere
BLACK = 12  # allows for JPEG noise
CONVERTED = {
    "top-bottom": "is a top-bottom stereo pair. Its upper picture is used.",
    "cube-cross": "is a cube cross. It is unfolded, with the middle of the cross ahead.",
}


@dataclass(frozen=True)
class Source:
    panorama: Panorama
    placement: Placement
    removed: np.ndarray | None = None  # [H, 2H] where the file's depth no longer holds


def load_panorama(
    path: Path,
    settings: PictureSettings,
    remove: np.ndarray | None = None,
    flatten: np.ndarray | None = None,
    widest: int | None = None,
) -> Source:
    """The masks lie over the file's picture, at any size."""
    picture = decode_colours(path, "a panorama", settings.exposure)
    tags = _tags(picture, settings, path)
    placement = recognise(picture.pixels, tags, settings.projection, path)
    if settings.projection == "auto" and placement.projection in CONVERTED:
        logger.warning(f"{path.name} {CONVERTED[placement.projection]}")
    height = placement.rows(placement.shape)
    height = min(height, max(TALLEST, placement.shape[0]), (widest or 2 * height) // 2)
    require_equirectangular(path, height, 2 * height)

    image, outside = placement.unfold(picture.pixels, height), placement.outside(height)
    unfolded, removed = partial(_unfolded, placement, outside), outside.copy()
    removed[latitudes(height) < math.radians(settings.tripod - 90)] = True
    if remove is not None:  # a little wider, for the halo that a hand-drawn mask leaves
        removed |= dilate(unfolded(remove, "remove mask"), height // 512 + 1)
    if placement.window != WHOLE:
        removed |= _unshot(image, outside)
    missing = removed if picture.clear is None else removed | dilate(unfolded(picture.clear, "alpha"), 1)
    if (shown := 1 - sphere_share(missing)) < LEAST_SHOWN:
        raise InputError(path, f"leaves only {shown:.1%} of the sphere to build on", "Give a wider picture")

    turn = facing(settings.heading) @ _levelling(image, missing, tags, settings, path)
    placement = replace(placement, turn=None if np.allclose(turn, np.eye(3), atol=2e-4) else turn)
    image, missing, removed = map(placement.turned, (image, missing, removed))
    flat = None if flatten is None else placement.turned(unfolded(flatten, "flatten mask"))
    image = fill(image, missing) if missing.any() else image
    # What an earlier run painted is marked, and not filled again. A crop leaves no telling where that was.
    if (painted := parse_invented(picture.xmp, path)) is not None and same_shape(painted.shape, placement.shape):
        missing = missing | placement.turned(unfolded(painted, "record of what was invented"))
    panorama = Panorama(image, missing if missing.any() else None, flat)
    return Source(panorama, placement, removed if removed.any() else None)


def read_mask(path: Path) -> np.ndarray:
    """[H, W]: what is white; or with transparency, the smaller part, since editors both paint masks and erase them."""
    picture = decode_colours(path, "a mask")
    if picture.clear is not None:
        return picture.clear if picture.clear.mean() < 0.5 else ~picture.clear
    brightness = picture.pixels.max(2)
    mask = brightness > brightness.max() // 2
    if not 0 < mask.mean() < 0.75:
        raise InputError(path, f"marks {mask.mean():.0%} of the picture", "Paint the region white, and the rest black")
    return mask


def _tags(picture: Picture, settings: PictureSettings, path: Path) -> GPano | None:
    if settings.projection != "auto" and settings.level != "tags":
        return None
    try:
        return parse_gpano(picture.xmp)
    except InputError as error:
        raise InputError(f"{path}, {error.args[0]}", *error.args[1:]) from error


def _unfolded(placement: Placement, outside: np.ndarray, mask: np.ndarray, subject: str) -> np.ndarray:
    if not same_shape(mask.shape, placement.shape):
        cause = "{1} x {0} is not the shape of the picture, {3} x {2}".format(*mask.shape, *placement.shape)
        raise InputError(subject, cause, "Paint it over the file as it is")
    return (placement.unfold(mask * np.uint8(255), len(outside)) > 32) & ~outside


def _unshot(image: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """The ragged black that stitchers leave along a sweep's edges."""
    black = cv2.inRange(image, (0, 0, 0), (BLACK,) * 3) | outside * np.uint8(255)
    labels: np.ndarray = cv2.connectedComponents(cv2.morphologyEx(black, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)))[1]
    joined = np.zeros(labels.max() + 1, bool)
    joined[labels[outside]], joined[0] = True, False
    return dilate(joined[labels] & ~outside, len(image) // 256 + 1)


def _levelling(
    image: np.ndarray, missing: np.ndarray, tags: GPano | None, settings: PictureSettings, path: Path
) -> np.ndarray:
    turn = pose(tags.pitch, tags.roll) if tags and settings.level != "none" else np.eye(3)
    if settings.level != "verticals":
        return turn
    if (up := find_up(image * ~missing[..., None], UP @ turn)) is None:
        logger.warning(f"{path.name} has too few upright edges to be levelled by them.")
        return turn
    return Rotation.align_vectors(UP, turn @ up)[0].as_matrix() @ turn
