"""Stations see much the same things. Each thing is kept once: from the one that saw it best."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..base.progress import Progress, track
from ..sphere.images import blur, dilate
from ..surface.layer import Layer
from .stations import Station
from .witness import SHOWN, THROUGH, WITNESSES, Witness, nearest, slopes

FAVOUR = 1.6  # times finer that a view must be to take over from measured distances
DOUBTFUL, MASKED, INVENTED = 4.0, 1e2, 1e3  # times coarser that a pixel counts as: untrusted, masked, and a guess
VOTES = np.array([(verdict == SHOWN) - (verdict == THROUGH) for verdict in range(4)])


def _footprint(distance: np.ndarray) -> np.ndarray:
    """[H, 2H] metres that a pixel covers, which slant and distance both widen."""
    slant = np.hypot(*slopes(np.log(distance.clip(min=1e-3)))).clip(max=8)
    return distance * (np.pi / len(distance)) * blur(np.hypot(1, slant) ** 0.5, 3)


def mosaic(
    stations: Sequence[Station], guesses: Sequence[Layer], progress: Progress
) -> tuple[list[Layer], list[Layer]]:
    """What is left of the stations' layers; and of patches that were invented, and of what only masks covered."""
    layers = [*(station.layer for station in stations), *guesses]
    witnesses = [*(station.witness for station in stations), *(Witness(g.origin, g.distance) for g in guesses)]

    def near(index: int) -> list[int]:
        return [other for other in nearest(witnesses[: len(stations)], layers[index].origin) if other != index]

    def grain(index: int) -> np.ndarray:
        """Infinite for a pixel that hangs in the air: more stations see through it than see it."""
        present = layers[index].distance > 0
        points, votes = witnesses[index].points(present), np.zeros(present.sum())
        for other in near(index):
            verdicts, pixels = witnesses[other](points, layers[index].origin)
            weights = VOTES * (WITNESSES if stations[other].measured else 1)
            votes += weights[verdicts] * stations[other].trusted.take(pixels)
        found = np.full(present.shape, np.inf, np.float32)
        if index >= len(stations):
            found[present] = np.where(votes < 0, np.inf, INVENTED)
            return found
        own, measured = stations[index], stations[index].measured
        found[present] = np.where(votes + own.trusted[present] * (2 * WITNESSES if measured else 1) < 0, np.inf, 1)
        found[own.masked] *= MASKED
        return (
            found * _footprint(layers[index].distance) * np.where(own.trusted, 1 / FAVOUR if measured else 1, DOUBTFUL)
        )

    grains, kept = [grain(index) for index in range(len(layers))], []
    for index in track(range(len(layers)), "Joining", progress):
        sound = np.isfinite(grains[index])
        points, own, best = witnesses[index].points(sound), grains[index][sound], np.ones(sound.sum(), bool)
        for other in near(index):
            verdicts, pixels = witnesses[other](points, layers[index].origin)
            best &= (verdicts != SHOWN) | (grains[other].take(pixels) > own)
        owned = np.zeros_like(sound)
        owned[sound] = best
        # Neighbours overlap by a pixel, so that no crack is left.
        kept.append(replace(layers[index], distance=layers[index].distance * (dilate(owned, 1) & sound)))
    seen, invented = kept[: len(stations)], kept[len(stations) :]
    for index, (layer, station) in enumerate(zip(kept, stations, strict=False)):
        if station.masked.any():
            seen[index] = replace(layer, distance=layer.distance * ~station.masked)
            invented.append(replace(layer, distance=layer.distance * station.masked))
    return seen, invented
