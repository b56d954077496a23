"""Corners followed from frame to frame, on six perspective crops that overlap."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from ..sphere.cameras import CUBE, Camera
from ..sphere.directions import length, unit
from ..sphere.images import Sampler, resize
from .masks import blanked, with_margin

WORK = 640  # rows; larger frames are reduced to this
SPREAD = 1.25  # tangent of half a crop's field of view: the margin lets a corner cross to the next crop
CORNERS, APART = 250, 28  # in each crop: at most so many, and about so many of their gaps to a side
WINDOW, LEVELS, RETURN = 13, 4, 0.4  # the flow's pixels and pyramid; pixels within which it must come back to its start
LOST, SKIPS = 0.15, 2  # the share of tracks under which a frame is skipped; and how many may be, in a row
HOP, FADED = 1.5, 0.3  # corners are followed from one frame until they have moved so many pixels, or this share is left
SCARCE = 60  # with so few corners, every frame is searched for more
SWEEP = 0.2  # radians
PARALLAX, SURVIVORS = math.radians(2.5), 0.6  # a key frame is due at this much of the one, or this share of the other


@dataclass(frozen=True)
class Sight:
    """What one frame shows."""

    tracks: np.ndarray  # [N] rising numbers, one for each corner's whole life
    rays: np.ndarray  # [N, 3] unit vectors in the frame's own panorama

    def common(self, other: "Sight") -> tuple[np.ndarray, np.ndarray]:
        """Where the tracks that both have are in each."""
        return np.intersect1d(self.tracks, other.tracks, assume_unique=True, return_indices=True)[1:]


@dataclass(frozen=True)
class Cloud:
    tracks: np.ndarray  # [N] rising
    points: np.ndarray  # [N, 3]
    sweeps: np.ndarray  # [N] chords, nearly radians, between the first and the last ray to each

    def firm(self) -> "Cloud":
        """The points whose distance is well known."""
        wide = self.sweeps > SWEEP
        return Cloud(self.tracks[wide], self.points[wide], self.sweeps[wide])

    def seen_in(self, sight: Sight) -> tuple[np.ndarray, np.ndarray]:
        """Points [M, 3], and the rays [M, 3] to them."""
        _, ours, its = np.intersect1d(self.tracks, sight.tracks, assume_unique=True, return_indices=True)
        return self.points[ours], sight.rays[its]


class Crops:
    """A cube of cameras about one centre. Places are columns and rows, with pixel centres at whole numbers."""

    def __init__(self, height: int, mask: np.ndarray | None = None) -> None:
        self.height = min(height, WORK)
        self.size = round(2 * SPREAD * self.height / math.pi)  # the panorama's resolution, at a crop's centre
        cameras = [Camera(np.zeros(3), axes, self.size, SPREAD) for axes in CUBE]
        self.focal, self.centre = cameras[0].focal, (self.size - 1) / 2
        self._rays = np.stack([camera.rays() for camera in cameras])
        self._mask = None if mask is None else with_margin(mask, self.height)
        self.usable = np.ones(self._rays.shape[:3], bool)  # [6, S, S] places whose window is clear of the mask
        if self._mask is not None:
            hidden = Sampler(self._mask.view(np.uint8))(self._rays)
            self.usable = np.stack([cv2.dilate(face, np.ones((WINDOW, WINDOW), np.uint8)) == 0 for face in hidden])

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        """[6, S, S] grey bytes."""
        grey = resize(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), self.height)
        return Sampler(blanked(grey, self._mask))(self._rays)

    def find(self, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The crop [N] that shows each ray best, and its place [N, 2] there."""
        faces = (rays @ CUBE[:, 2].T).argmax(1)
        local = np.einsum("nij,nj->ni", CUBE[faces], rays)
        return faces, (self.focal * local[:, :2] / local[:, 2:] + self.centre).astype(np.float32)

    def rays(self, face: int, places: np.ndarray) -> np.ndarray:
        return unit(np.insert(places - self.centre, 2, self.focal, 1) @ CUBE[face])


def follow(frames: Iterable[np.ndarray], crops: Crops) -> Iterator[Sight]:
    """A frame in which nearly all is lost, such as a flash, shows nothing, and the tracks go on in the next."""
    sight = nothing = Sight(np.zeros(0, int), np.zeros((0, 3), np.float32))
    before, started, skipped = None, 0, 0
    for pictures in map(crops, frames):
        if before is not None:
            followed = _advance(sight, before, pictures, crops)
            if len(followed.tracks) < LOST * len(sight.tracks) and skipped < SKIPS:
                skipped += 1
                yield nothing
                continue
            skipped = 0
            if _barely_moved(sight, followed, crops):  # each hop adds an error, so the next starts where this one did
                yield followed
                continue
            sight = followed
        fresh = _fresh_corners(sight, pictures, crops)
        sight = Sight(np.append(sight.tracks, started + np.arange(len(fresh))), np.concatenate([sight.rays, fresh]))
        before, started = pictures, started + len(fresh)
        yield sight


def _barely_moved(sight: Sight, followed: Sight, crops: Crops) -> bool:
    if len(followed.tracks) <= max(FADED * len(sight.tracks), SCARCE):
        return False
    moves = length(sight.rays[sight.common(followed)[0]] - followed.rays)
    return _usual(moves) * crops.focal < HOP


def _usual(moves: np.ndarray) -> float:
    return float(max(np.median(moves), 0.6 * np.quantile(moves, 0.85)))  # most may be of clouds, which never move


def key_frames(sights: list[Sight]) -> list[int]:
    """Frames far enough apart to triangulate from. Standing still adds none."""
    keys = [0]
    for index, sight in enumerate(sights[1:], 1):
        if not len(sight.tracks):
            continue
        key = sights[keys[-1]]
        first, second = key.common(sight)
        if len(first) <= SURVIVORS * len(key.tracks) or parallax(key.rays[first], sight.rays[second]) > PARALLAX:
            keys.append(index)
    return keys


def parallax(first: np.ndarray, second: np.ndarray) -> float:
    """The usual motion in radians, between two sets of [N, 3] rays, that no rotation explains."""
    weights = np.ones(len(first))
    for _ in range(5):  # reweighted, so that a carrier who turns with the camera does not count
        left, _, right = np.linalg.svd(first.T @ (second * weights[:, None]))
        errors = length(first @ left @ right - second)
        weights = 1 / (errors + 1e-3)
    return _usual(errors)


def _advance(sight: Sight, before: np.ndarray, after: np.ndarray, crops: Crops) -> Sight:
    faces, places = crops.find(sight.rays)
    rays, kept = sight.rays.copy(), np.zeros(len(faces), bool)
    for face in np.unique(faces):
        here = faces == face
        moved, found = _flow(before[face], after[face], places[here])
        back, found_again = _flow(after[face], before[face], moved)
        inside = np.abs(moved - crops.centre).max(1) < crops.centre - WINDOW / 2
        inside[inside] = crops.usable[face][tuple(moved[inside].round().astype(int).T[::-1])]
        kept[here] = found & found_again & inside & (length(back - places[here]) < RETURN)
        rays[here] = crops.rays(face, moved)
    return Sight(sight.tracks[kept], rays[kept])


def _flow(first: np.ndarray, second: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    window = WINDOW, WINDOW
    moved, found, _ = cv2.calcOpticalFlowPyrLK(first, second, places, places.copy(), winSize=window, maxLevel=LEVELS)
    return moved, found[:, 0] > 0


def _fresh_corners(sight: Sight, pictures: np.ndarray, crops: Crops) -> np.ndarray:
    """[N, 3] rays to corners where there are none yet. Even cover keeps a carrier's corners in the minority."""
    (faces, places), gap, fresh = crops.find(sight.rays), max(crops.size // APART, 3), [sight.rays[:0]]
    margin = math.ceil(crops.size / 2 - crops.focal)
    for face, picture in enumerate(pictures):
        free = np.pad(np.ones((crops.size - 2 * margin,) * 2, np.uint8), margin) & crops.usable[face]
        for place in (taken := places[faces == face].round().astype(int).tolist()):
            cv2.circle(free, place, gap, 0, -1)
        if len(taken) < CORNERS:
            corners = cv2.goodFeaturesToTrack(picture, CORNERS - len(taken), 0.01, gap, mask=free, blockSize=5)
            if corners is not None:
                fresh.append(crops.rays(face, corners[:, 0]))
    return np.concatenate(fresh)
