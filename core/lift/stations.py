"""Walk through the frames, and find the distances at a few of them: from what is known, and by stereo for the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..base.errors import InputError
from ..base.progress import Progress, track
from ..depth.depth import FARTHEST, Depth, downward, ground, invert
from ..depth.edges import without_fringes
from ..depth.prepare import resize_sharp
from ..panorama.panorama import Panorama
from ..sphere.directions import length, panorama_rays
from ..sphere.images import dilate, erode, resize
from ..surface.complete import complete_depth
from ..surface.holes import Holes
from ..surface.layer import NO_PLANE, Layer
from ..surface.surface import Surface, View
from .frames import Frames
from .masks import continued, fitted
from .plain import span_plain
from .poses import usual_distance
from .stereo import WRONG, Stereo
from .witness import Witness, from_behind, nearest

APART = 0.3  # of the usual distance, between stations
# Stereo's cost of leaving a surface that an earlier station saw, one that only goes on from it, and the floor.
SEEN_PULL, GUESSED_PULL, FLOOR_PULL = 10.0, 5.0, 3.0
THICKNESS = 0.05  # of its distance, for a wall that shows no texture
STEEP, PIT = 0.5, 1.5  # looking down this steeply, nothing is over so many camera heights below


@dataclass(frozen=True)
class Station:
    layer: Layer  # with a distance at every pixel, and the sky on its shell
    trusted: np.ndarray  # [H, 2H] where its neighbours show the same
    masked: np.ndarray  # [H, 2H] where its colour and distance only go on from those round about
    measured: bool = False  # whether its distances were given, and not estimated

    @cached_property
    def witness(self) -> Witness:
        return Witness(self.layer.origin, self.layer.distance)


def first_depth(frames: Frames, given: Depth | None, usual: float, camera_height: float | None) -> Depth:
    """Of the first frame. A prediction is corrected by stereo; a measurement is left as it is."""
    if given is not None and not given.predicted:
        return given
    # With nothing known but the first picture, the others can still be exposed like it.
    panorama, shape = Panorama(np.array(frames.raw[0])), (frames.rows, 2 * frames.rows)
    rough = Surface.build(panorama.at_most(256), given or ground(camera_height or usual / 2, 128)).layers
    trial = replace(frames, exposures={})
    if not trial.agrees(0, rough) or (stereo := trial.stereo(0, usual, rough)) is None:
        raise InputError("video", "no frame near the first one is like it", "Start the video after any cut or fade")
    if given is not None:
        guess = resize_sharp(invert(Surface.build(panorama, given).layers[0].distance), frames.rows)
        pull = np.full(shape, GUESSED_PULL, np.float32)
    else:
        guess = np.broadcast_to(downward(frames.rows).clip(min=0) / (camera_height or np.inf), shape).copy()
        pull = np.float32(FLOOR_PULL) * (guess > 0.3 * guess.max())
    inverse = stereo.solve(guess, pull, np.ones(shape, bool), _least(shape, camera_height))
    if given is None:
        spanned = span_plain(stereo.picture, inverse, stereo.sure(inverse))
        inverse = np.where(stereo.mismatch(spanned) < stereo.mismatch(inverse) + SEEN_PULL, spanned, inverse)
    found = Depth(invert(inverse * (inverse > 1 / FARTHEST)), predicted=True)
    return continued(found, stereo.masked) if stereo.masked.any() else found


def visit_stations(
    frames: Frames, surface: Surface, measured: bool, camera_height: float | None, progress: Progress
) -> tuple[Surface, list[Station]]:
    """`surface` is the first frame's. It comes back with what the other stations saw."""
    stations, usual = list[Station](), _usual(surface.layers[0].distance)
    for index in track(range(len(frames)), "Finding depth", progress):
        position = frames.positions[index].astype(np.float32)
        apart = min((length(position - station.layer.origin) for station in stations), default=np.inf)
        if apart < APART * usual * (0.5 if index == len(frames) - 1 else 1):
            continue
        known = [station.layer for station in stations] or surface.layers
        stereo = frames.stereo(index, usual, known) if frames.agrees(index, known) else None
        if not index:
            inverse = resize_sharp(invert(surface.layers[0].distance), frames.rows)
            layer, masked = surface.layers[0], frames.masked(0, frames.raw.shape[1])
            stations.append(Station(layer, _trusted(stereo, inverse, layer) & ~masked, masked, measured))
        elif stereo is not None:
            witnesses = [station.witness for station in stations]
            near = [witnesses[other] for other in nearest(witnesses, position)]
            surface, station = _measure(surface, near, position, stereo, frames.picture(index), camera_height)
            stations.append(station)
            usual = _usual(station.layer.distance)
    return surface, stations


def _measure(
    surface: Surface,
    near: Sequence[Witness],
    position: np.ndarray,
    stereo: Stereo,
    picture: np.ndarray,
    camera_height: float | None,
) -> tuple[Surface, Station]:
    cast = surface.cast(position, panorama_rays(len(stereo.picture)))
    empty = cast.distance == 0
    completed = complete_depth(surface, cast, Holes.of(empty))[0] if empty.any() else cast
    guess, pull = invert(completed.distance), np.where(empty, GUESSED_PULL, SEEN_PULL).astype(np.float32)
    least = _least(empty.shape, camera_height and camera_height + float(position[1]))
    least = np.minimum(least, np.where(empty, np.inf, guess))
    # Something whose back is met has another face in front of that, which is yet to be seen.
    points = position + panorama_rays(len(empty)) * cast.distance[..., None]
    backs = from_behind(near, points.reshape(-1, 3), position).reshape(empty.shape)
    backs = ~empty & (erode(dilate(dilate(erode(backs.astype(np.float32), 1), 1), 4), 2) > 0)
    least[backs], guess[backs], pull[backs] = guess[backs], guess[backs] * (1 + THICKNESS), GUESSED_PULL
    inverse = stereo.solve(guess, pull, empty | backs, least)
    inverse = inverse.clip(min=1 / surface.sky)
    view = View(
        position,
        stereo.picture,
        invert(inverse),
        np.where((inverse == guess) & ~backs, completed.plane, NO_PLANE),
        empty,
    )
    fine = resize_sharp(inverse, len(picture))
    layer = Layer(position, without_fringes(picture, fine, 1), invert(fine), np.full(fine.shape, NO_PLANE, np.int8))
    sound = stereo.mismatch(inverse) < WRONG
    new = (dilate(empty, 1) | backs | (sound & (view.distance < 0.93 * cast.distance))) & (
        view.distance < 0.9 * surface.sky
    )
    new, sound, masked = new & ~stereo.masked, sound & ~stereo.masked, fitted(stereo.masked, len(picture))
    # Only what stereo is sure of closes space to later patches.
    clear = replace(view, distance=np.minimum(view.distance, np.where(empty, view.distance, cast.distance)) * sound)
    return surface.fuse(view, new).after_seeing(clear), Station(
        layer, _trusted(stereo, inverse, layer) & ~masked, masked
    )


def _trusted(stereo: Stereo | None, inverse: np.ndarray, layer: Layer) -> np.ndarray:
    """Outlines never match, so only wider faults count; and a thing that moves matches in its plain middle."""
    if stereo is None:
        return np.ones(layer.distance.shape, bool)
    faults = dilate(erode((stereo.mismatch(inverse) > WRONG).astype(np.float32), 2), 2)
    radius = max(len(inverse) // 40, 2)
    return resize(erode(dilate(faults, radius), radius - 1), len(layer.distance)) < 0.5


def _least(shape: tuple[int, ...], camera_height: float | None) -> np.ndarray:
    """The least inverse distance. Whoever carries the camera does not move in the picture, and would be at infinity."""
    drop = downward(shape[0])
    return np.broadcast_to(drop * (drop > STEEP) / (PIT * (camera_height or np.inf)), shape).astype(np.float32)


def _usual(distance: np.ndarray) -> float:
    return usual_distance(panorama_rays(32) * invert(resize(invert(distance), 32))[..., None])
