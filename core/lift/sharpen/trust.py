"""How far each part of a frame shows the same thing, in the same place, as the source predicts."""

from dataclasses import dataclass

import numpy as np

from ...sphere.directions import latitudes, length, panorama_rays
from ...sphere.images import blur, erode, resize
from .align import grey
from .source import places
from .view import UNSEEN, View

WINDOW = 1.5  # pixels: the size of the pattern that is compared, and of the patch that it is compared over
FAINT = 32.0  # levels squared; a weaker pattern may have been lost in coding, so it is not asked to match
SOFTEST = 1.2  # the most that a frame is taken to be blurred, in blurs of one pixel
ALIASING = 0.8  # pixels; a finer difference says how the frame was sampled and coded, and not what it shows
FEATHER = 2.0  # pixels
# Each of these runs from no trust to full trust.
MISFIT = 0.25, 0.01  # the difference between the two patterns, as a share of the energy of the source's
SPECK = 3.0, 1.0  # the same at a single pixel, which finds a stray bit of an outline
APART = 24.0, 10.0  # levels between the two colours
FINER = 0.8, 1.3  # source pixels across one of the frame's
FOUND = 0.15, 0.35  # share of all the source's pattern in view that the frame has too
RISE = 0.35  # the most that trust in a surface grows from one frame to the next


def ramp(values: np.ndarray, start: float, end: float) -> np.ndarray:
    """0 at `start` and 1 at `end`."""
    return ((values - np.float32(start)) / np.float32(end - start)).clip(0, 1)


def mean_on_sphere(values: np.ndarray) -> float:
    return float(np.average(values.mean(1), weights=np.cos(latitudes(len(values)))))


@dataclass(frozen=True)
class Agreement:
    local: np.ndarray  # [h, 2h] in 0..1, feathered: whether it is the same surface
    found: float  # in 0..1: whether it is the place at all
    noise: np.ndarray  # [h, 2h] levels squared, by which the two patterns differ


def agreement(frame: np.ndarray, predicted: np.ndarray, seen: np.ndarray) -> Agreement:
    """Of two pictures in like colours."""
    shown, known = (picture - blur(picture, WINDOW) for picture in (grey(frame), grey(predicted)))
    # A generated frame is softer than its size allows. That is no disagreement, so the prediction is softened to suit.
    softening = blur(known, 1) - known
    weight = softening * seen / (blur(shown * shown + known * known, WINDOW) + FAINT)
    known += softening * np.clip(np.vdot(shown - known, weight) / (np.vdot(softening, weight) + 1e-3), 0, SOFTEST)
    energy = blur(known * known, WINDOW)
    apart = np.abs(blur(frame.astype(np.float32) - predicted, WINDOW))
    misfit, scale = blur(shown - known, ALIASING) ** 2, energy + FAINT
    noise = blur(misfit, 1)
    agreed = ramp(noise / scale, *MISFIT) * erode(ramp(misfit / scale, *SPECK), 1)
    agreed *= ramp(np.maximum(np.maximum(apart[..., 0], apart[..., 1]), apart[..., 2]), *APART)
    telling = seen * (energy / (energy + FAINT)) ** 2 + 1e-6  # plain walls agree with any other
    found = np.interp(mean_on_sphere(agreed * telling) / mean_on_sphere(telling), FOUND, (0, 1))
    return Agreement(blur(agreed, FEATHER) * ramp(blur(seen, 1), 0, 0.75), float(found), noise)


def fineness(view: View, ratio: float, height: int) -> np.ndarray:
    """[H, 2H] in 0..1: 0 where a surface has come so near that the frame shows more of it than the source did.

    `ratio` is the source's size over the frame's.
    """
    small = height // 4
    inverse = resize(view.inverse.clip(min=0), small)[..., None]
    nearer = length(panorama_rays(small) + inverse * np.float32(view.pose.position @ view.pose.turn))
    return resize(ramp(ratio / (nearer + 1e-6), *FINER), height)


class Memory:
    """Trust falls at once but returns slowly, so that a doubtful surface does not flicker.

    It is kept in the source's pixels, where a surface stays put as the camera moves.
    """

    def __init__(self, height: int) -> None:
        self._last = np.ones((height, 2 * height), np.float32)

    def steady(self, trust: np.ndarray, view: View, flow: np.ndarray) -> np.ndarray:
        height = len(self._last)
        columns, rows = np.concatenate([band for _, band in places(view, flow, height, height)], 1)
        seen = rows != UNSEEN
        cells = np.rint(rows).clip(0, height - 1).astype(int) * 2 * height + np.rint(columns).astype(int) % (2 * height)
        limit = np.where(seen, self._last.take(cells) + np.float32(RISE), np.float32(1))
        trust = np.minimum(trust, resize(limit, len(trust)))
        total, count = (np.bincount(cells[seen], part, rows.size) for part in (resize(trust, height)[seen], None))
        self._last = np.where(count > 0, total / count.clip(min=1), 1).astype(np.float32).reshape(rows.shape)
        return trust
