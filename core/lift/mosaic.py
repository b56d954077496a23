"""Stations see much the same things. Each thing is kept once: from the one that saw it best."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..base.jit import prange, threaded_kernel
from ..base.progress import Progress, track
from ..sphere.directions import latitudes, length, nearest_pixel, panorama_rays
from ..sphere.images import blur, dilate, erode, wrap_pad
from ..surface.layer import Layer
from .stations import Station

SAME = 0.06  # relative difference in distance within which two stations see one surface
WITNESSES = 10  # the nearest stations, with which one is compared
FAVOUR = 1.6  # times finer that a view must be to take over from measured distances
DOUBTFUL, INVENTED = 4.0, 1e3  # times coarser that an untrusted pixel counts as, and a guess
HIDDEN, SHOWN, THROUGH = 0, 1, 2  # what a view makes of a point


@threaded_kernel
def _look(points: np.ndarray, origin: np.ndarray, distance: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    found = np.empty((2, len(points)), np.int32)
    for n in prange(len(points)):
        x, y, z = points[n, 0] - origin[0], points[n, 1] - origin[1], points[n, 2] - origin[2]
        (row, column), reach = nearest_pixel(x, y, z, len(distance)), np.sqrt(x * x + y * y + z * z)
        shown = abs(distance[row, column] - reach) < SAME * reach
        found[0, n] = SHOWN if shown else THROUGH if nearest[row, column] > (1 + SAME) * reach else HIDDEN
        found[1, n] = row * distance.shape[1] + column
    return found


class Witness:
    """A panorama of distances, asked about points in space."""

    def __init__(self, origin: np.ndarray, distance: np.ndarray) -> None:
        self.origin, self.distance, self.nearest = origin.astype(np.float32), distance, erode(distance, 1)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """For [N, 3] points, [2, N]: HIDDEN, SHOWN or THROUGH, and the flat index of the pixel."""
        return _look(np.ascontiguousarray(points, np.float32), self.origin, self.distance, self.nearest)

    def points(self, where: np.ndarray) -> np.ndarray:
        return self.origin + panorama_rays(len(where))[where] * self.distance[where][:, None]

    @cached_property
    def grain(self) -> np.ndarray:
        """[H, 2H] metres that a pixel covers, which slant and distance both widen."""
        height, logs = len(self.distance), wrap_pad(np.log(self.distance.clip(min=1e-3)), 1)
        sides = (logs[1:-1, :-2], logs[1:-1, 2:]), (logs[:-2, 1:-1], logs[2:, 1:-1])
        east, south = (np.minimum(*(np.abs(side - logs[1:-1, 1:-1]) for side in pair)) for pair in sides)
        slant = np.hypot(east / np.cos(latitudes(height))[:, None].clip(min=0.2), south) * (height / np.pi)
        return self.distance * (np.pi / height) * blur(np.hypot(1, slant.clip(max=8)).astype(np.float32) ** 0.5, 3)


def mosaic(
    stations: Sequence[Station], guesses: Sequence[Layer], progress: Progress
) -> tuple[list[Layer], list[Layer]]:
    """What is left of the stations' layers, and of patches that were invented."""
    layers = [*(station.layer for station in stations), *guesses]
    witnesses = [Witness(layer.origin, layer.distance) for layer in layers]
    origins = np.array([station.layer.origin for station in stations])

    def near(index: int) -> list[int]:
        order = length(origins - layers[index].origin).argsort()
        return [other for other in dict.fromkeys([*order[: WITNESSES + 1].tolist(), 0]) if other != index]

    def grain(index: int) -> np.ndarray:
        """Infinite for a pixel that hangs in the air: more stations see through it than see it."""
        present = layers[index].distance > 0
        points, votes = witnesses[index].points(present), np.zeros(present.sum())
        for other in near(index):
            verdicts, pixels = witnesses[other](points)
            weights = np.array([0, 1, -1]) * (WITNESSES if stations[other].measured else 1)
            votes += weights[verdicts] * stations[other].trusted.take(pixels)
        found = np.full(present.shape, np.inf, np.float32)
        if index >= len(stations):
            found[present] = np.where(votes < 0, np.inf, INVENTED)
            return found
        own, measured = stations[index], stations[index].measured
        found[present] = np.where(votes + own.trusted[present] * (2 * WITNESSES if measured else 1) < 0, np.inf, 1)
        return found * witnesses[index].grain * np.where(own.trusted, 1 / FAVOUR if measured else 1, DOUBTFUL)

    grains, kept = [grain(index) for index in range(len(layers))], []
    for index in track(range(len(layers)), "Joining", progress):
        sound = np.isfinite(grains[index])
        points, own, best = witnesses[index].points(sound), grains[index][sound], np.ones(sound.sum(), bool)
        for other in near(index):
            verdicts, pixels = witnesses[other](points)
            best &= (verdicts != SHOWN) | (grains[other].take(pixels) > own)
        owned = np.zeros_like(sound)
        owned[sound] = best
        # Neighbours overlap by a pixel, so that no crack is left.
        kept.append(replace(layers[index], distance=layers[index].distance * (dilate(owned, 1) & sound)))
    return kept[: len(stations)], kept[len(stations) :]
