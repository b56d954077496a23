"""Metres from depth of unknown scale, and from maps of unknown scale and shift.

On a level floor, true inverse distance is (drop of the ray) / (camera height). So the floor's stored values lie on a
line against the drop, and that line gives the scale and the shift; with the right shift, walls come out straight too.
"""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ..base.errors import InputError
from ..base.notes import logger
from ..sphere.images import wrap_pad
from .depth import FARTHEST, Depth, downward, invert
from .level import floor_depth

BLACK = 1.5 / 255  # allows for JPEG noise
NO_FLOOR = (
    "No flat floor was found in the depth map, so its scale is a guess: the ground is taken to lie, on average, "
    "{:g} m below the camera. For true sizes, give depth in metres."
)


class Line(NamedTuple):
    """A floor's values, against the drop of their rays or against one over it."""

    score: float
    slope: float
    offset: float


NO_LINE = Line(0, 1, 0)


def from_relative(values: np.ndarray, camera_height: float) -> Depth:
    """`values` is [H, W]: inverse distance with white near or black near, or distance with black near."""
    values, drop = values / values.max(), downward(len(values))
    # Eight bits and JPEG turn planes into rough stairs.
    smooth = cv2.bilateralFilter(wrap_pad(values, 4), 9, 0.015, 3)[4:-4, 4:-4]
    white_near, black_near, linear = _floor_line(smooth), _floor_line(1 - smooth), _floor_line(smooth, linear=True)
    if _black_is_near(values, white_near.score, max(black_near.score, linear.score)):
        values, line = 1 - values, black_near
        stretched, smooth = (smooth - linear.offset) / linear.slope, 1 - smooth
    else:
        line, linear = white_near, NO_LINE
    notes: tuple[str, ...] = ()
    if linear.score > line.score:
        to_drop = 1 / stretched.clip(min=0.05)
    elif line.score:
        to_drop = (smooth - line.offset) / line.slope
    else:
        to_drop, notes = _match_rows(smooth), (NO_FLOOR.format(camera_height),)
        logger.warning(notes[0])
    black = values <= BLACK
    # Indoors, black is only the farthest wall. Outdoors it takes up much of the upper half.
    if black[: len(black) // 2].mean() > 0.15:
        to_drop[black] = 0
    # Below the horizon, what is too far to have a depth is more ground.
    to_drop = np.where(to_drop > 0.01, to_drop, drop)
    inverse = to_drop / camera_height
    return Depth(invert(np.where(inverse > 1 / FARTHEST, inverse, 0)), predicted=True, notes=notes)


def from_unscaled(distance: np.ndarray, camera_height: float, subject: str | Path) -> Depth:
    """From distances in an unknown unit, with 0 for sky."""
    drops = (downward(len(distance)) * distance)[downward(len(distance))[:, 0] > 0.35]
    if not drops.any():
        raise InputError(subject, "found nothing below the horizon", "Check that the panorama is upright")
    floor = floor_depth(invert(distance))
    notes: tuple[str, ...] = ()
    if floor is None:
        logger.warning(note := NO_FLOOR.format(camera_height))
        floor, notes = float(np.median(drops[drops > 0])), (note,)
    metres = distance * np.float32(camera_height / floor)
    return Depth(np.where(metres < FARTHEST, metres, 0), predicted=True, notes=notes)


def _black_is_near(values: np.ndarray, white_score: float, black_score: float) -> bool:
    """By which way round there is a floor; failing that, the ground is nearer than most of the horizon."""
    if abs(white_score - black_score) > 0.1:
        return black_score > white_score
    drop = downward(len(values))[:, 0]
    return bool(np.median(values[drop > 0.7]) < np.percentile(values[np.abs(drop) < 0.1], [25, 75]).mean())


def _floor_line(values: np.ndarray, linear: bool = False) -> Line:
    """By RANSAC; NO_LINE if none is convincing. `linear` values grow with distance, and others with its inverse."""
    rng, drops = np.random.default_rng(0), downward(len(values))[:, 0]
    rows = np.searchsorted(drops, rng.uniform(0.25, drops[-1], 4000))  # even over the solid angle
    drop, value = drops[rows], values[rows, rng.integers(values.shape[1], size=len(rows))]
    first, second = rng.integers(len(rows), size=(2, 1000))
    keep, along = np.abs(drop[first] - drop[second]) > 0.1, 1 / drop if linear else drop
    first, second = first[keep], second[keep]
    slopes = (value[first] - value[second]) / (along[first] - along[second])
    offsets = value[first] - slopes * along[first]
    # By how much each sample lies above (+) or below (-) each candidate floor, in units of drop.
    implied = (value - offsets[:, None]) / np.maximum(slopes, 1e-3)[:, None]
    above = (1 / implied.clip(min=1e-3) if linear else implied) - drop
    on = np.abs(above) < 0.025
    # Things stand on a floor; little lies under it. And black cannot be nearer than about two camera heights; or if it
    # is the nearest thing, much behind the camera.
    possible = offsets < 0.2 * slopes if linear else offsets > -0.5 * slopes
    scores = np.where(possible, on.mean(1) - (above < -0.06).mean(1), -1)
    floor = on[scores.argmax()]
    if scores.max() < 0.25 or np.ptp(np.percentile(drop[floor], [10, 90])) < 0.2:
        return NO_LINE
    return Line(float(scores.max()), *map(float, np.polyfit(along[floor], value[floor], 1)))


def _match_rows(values: np.ndarray) -> np.ndarray:
    """Whatever the curve, give each value the drop of the row in which it is typical."""
    half = len(values) // 2
    typical = np.maximum.accumulate(np.median(values[half:], 1))
    levels = np.linspace(BLACK, typical[-1], 24)  # few, so that the curve stays smooth
    drops = np.interp(levels, typical, downward(len(values))[half:, 0])
    return np.interp(values, [*levels, 2 * typical[-1]], [*drops, 2 * drops[-1]]).astype(np.float32)
