"""The frames that a scene is lifted from: level, facing one way, and exposed alike."""

import math
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from ..base.errors import InputError, Setback
from ..base.progress import Progress, track
from ..base.settings import SURFACE_WIDTH
from ..depth.depth import invert
from ..sphere.directions import latitudes, length, panorama_rays
from ..sphere.images import Sampler, resize
from ..surface.layer import Layer
from ..video.video import Video
from .masks import blanked, fitted, with_margin
from .poses import Poses
from .stereo import Stereo, pack

STEREO_ROWS = 512
BASELINES = 0.03, 0.06, 0.11, 0.18  # of the usual distance, on each side of a frame
GLANCE = 48  # rows at which a frame is compared with what is known
ALIKE = 20  # grey levels
AGREES = 0.4  # the least share of a frame that must be alike, or it is left out


@dataclass(frozen=True)
class Exposure:
    gain: np.ndarray  # [3]
    lift: np.ndarray  # [3] grey levels
    agreement: float  # the share of the picture that is then like the reference

    @classmethod
    def between(cls, colours: np.ndarray, reference: np.ndarray) -> "Exposure":
        """From [N, 3] bytes that should be alike. It goes by spreads, which misalignment does not change."""
        gain, lift = np.median((reference + 1.0) / (colours + 1.0), 0), np.zeros(3)
        for _ in range(3):
            alike = np.abs(colours * gain + lift - reference).max(1) < ALIKE
            if (usable := alike & (np.maximum(colours, reference).max(1) < 253)).sum() >= 100:
                ours, theirs = colours[usable], reference[usable]
                # A plain picture says little of contrast, and there the gain stays.
                gain = (theirs.std(0) + 3 * gain) / (ours.std(0) + 3)
                lift = theirs.mean(0) - gain * ours.mean(0)
        plausible = bool((gain > 1 / 4).all() and (gain < 4).all())
        return cls(gain, lift, float(alike.mean()) * plausible)

    def __call__(self, picture: np.ndarray) -> np.ndarray:
        table = (np.arange(256)[:, None] * self.gain + self.lift).round().clip(0, 255).astype(np.uint8)
        return cv2.LUT(picture, table[:, None])


@dataclass(frozen=True)
class Frames:
    positions: np.ndarray  # [K, 3]
    raw: np.ndarray  # [K, H, 2H, 3] bytes, in a scratch file
    rotations: np.ndarray  # [K, 3, 3] by which they were turned
    mask: np.ndarray | None  # [H, 2H] what was blanked in each, before that
    exposures: dict[int, Exposure] = field(default_factory=dict)  # of those that have been checked

    @classmethod
    def read(
        cls, video: Video, poses: Poses, chosen: np.ndarray, mask: np.ndarray | None, progress: Progress
    ) -> "Frames":
        """`chosen` are rising indices into the poses."""
        height = min(video.height, SURFACE_WIDTH // 2)
        needed, folder = len(chosen) * 6 * height**2, tempfile.gettempdir()
        if shutil.disk_usage(folder).free < needed:  # a mapped file that cannot grow kills the process
            cure = "Free some space, set TMPDIR to another folder, or give a shorter video"
            raise Setback(folder, f"has no room for {needed / 1e9:.1f} GB of frames", cure)
        with tempfile.TemporaryFile() as file:
            raw = np.memmap(file, np.uint8, "w+", shape=(len(chosen), height, 2 * height, 3))
        pictures = enumerate(video.frames(poses.frames.start))
        mask = None if mask is None else with_margin(mask, height)
        for row, index in enumerate(track(chosen, "Reading", progress)):
            if (picture := next((found for number, found in pictures if number == index), None)) is None:
                raise InputError(video.path, f"not all of its {video.count} frames can be decoded", "Export it again")
            raw[row] = turned(blanked(resize(picture, height), mask), poses.rotations[index])
        return cls(poses.positions[chosen], raw, poses.rotations[chosen], mask)

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def rows(self) -> int:
        """At which distances are found."""
        return min(self.raw.shape[1], STEREO_ROWS)

    def picture(self, index: int) -> np.ndarray:
        return self.exposures[index](self.raw[index])

    def masked(self, index: int, height: int) -> np.ndarray:
        """[height, 2 height]: where a frame shows nothing."""
        if self.mask is None:
            return np.zeros((height, 2 * height), bool)
        return turned(fitted(self.mask, height).view(np.uint8), self.rotations[index], whole_pixels=True) > 0

    def hides(self, index: int, rays: np.ndarray) -> np.ndarray:
        """[..., 3] to [...]: the same, by direction."""
        if self.mask is None:
            return np.zeros(rays.shape[:-1], bool)
        return Sampler(self.mask.view(np.uint8))(rays @ self.rotations[index]) > 0

    def start_like(self, panorama: np.ndarray) -> bool:
        """Expose the first frame, for good, like another picture from its place; False if they differ too much."""
        compared = _even_pixels(GLANCE) & ~self.masked(0, GLANCE)
        exposure = Exposure.between(*(resize(picture, GLANCE)[compared] for picture in (self.raw[0], panorama)))
        self.raw[0] = exposure(self.raw[0])
        return exposure.agreement >= AGREES

    def agrees(self, index: int, known: Sequence[Layer]) -> bool:
        """Whether a frame shows what the nearest known view does. Its exposure is measured when it is first asked."""
        if index not in self.exposures:
            position, rays = self.positions[index], panorama_rays(GLANCE)[_even_pixels(GLANCE)]
            view = min(known, key=lambda layer: math.dist(layer.origin, position))
            points = (
                view.origin
                + rays * invert(Sampler(resize(invert(view.distance), 4 * GLANCE))(rays).clip(1e-3))[:, None]
            )
            ours, theirs = (Sampler(resize(picture, 4 * GLANCE)) for picture in (self.raw[index], view.image))
            station = int(length(self.positions - view.origin).argmin())
            shown = ~self.hides(index, points - position) & ~self.hides(station, rays)
            self.exposures[index] = Exposure.between(ours(points - position)[shown], theirs(rays)[shown])
        return self.exposures[index].agreement >= AGREES

    def stereo(self, index: int, usual: float, known: Sequence[Layer]) -> Stereo | None:
        """With neighbours at each of the baselines, before it and after; None if there are none."""
        apart, others = length(self.positions - self.positions[index]), list[int]()
        for side in range(index - 1, -1, -1), range(index + 1, len(self)):
            remaining = iter(side)
            for baseline in BASELINES:
                far = (other for other in remaining if apart[other] > 0.8 * baseline * usual)
                other = next((other for other in far if apart[other] > usual or self.agrees(other, known)), None)
                others += [other] if other is not None and apart[other] <= usual else []
        if not others:
            return None
        (own, masked), *rest = (
            (resize(self.picture(frame), self.rows), self.masked(frame, self.rows)) for frame in (index, *others)
        )
        offsets = self.positions[index] - self.positions[others]
        return Stereo(own, np.stack([pack(*frame) for frame in rest]), offsets, np.array(others) > index, usual, masked)


def turned(picture: np.ndarray, rotation: np.ndarray, whole_pixels: bool = False) -> np.ndarray:
    """A frame's panorama as a camera would see it that faces as the world does."""
    if np.allclose(rotation, np.eye(3), atol=1e-5):
        return picture
    sampler = Sampler(picture, np.ones(picture.shape[:2], bool) if whole_pixels else None)
    return sampler(panorama_rays(len(picture)) @ rotation.astype(np.float32))


def spaced(positions: np.ndarray, step: float) -> np.ndarray:
    """Indices of the first of [N, 3] positions, and of each that is `step` from the one before."""
    chosen = [0]
    for index, position in enumerate(positions):
        if math.dist(position, positions[chosen[-1]]) >= step:
            chosen.append(index)
    return np.array(chosen)


def _even_pixels(height: int) -> np.ndarray:
    """[H, 2H]: a share of each row, so that the poles count for no more than their area."""
    counts = np.floor(np.arange(2 * height + 1) * np.cos(latitudes(height))[:, None])
    return np.diff(counts) > 0
