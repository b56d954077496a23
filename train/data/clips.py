"""Training clips, picked from walks as OmniRoam picks them."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ...core.base.errors import InputError
from ...core.base.notes import logger
from ...core.base.settings import MAX_SPEED
from ...core.omniroam import pixels
from ...core.omniroam.clips import METRES_PER_FRAME, camera_rows, in_steps, log_speed
from ...core.omniroam.refine import latent_mask, windows
from ...core.omniroam.solver import as_trained
from ...core.omniroam.spec import FRAMES_PER_LATENT
from ...core.video.walk import Walk, scene_folders
from .layout import walk_stamp

STILL_SHARE = 0.8  # of preview's sources


def pick(speed: float, frames: int) -> np.ndarray:
    """The offsets of a clip's frames in a walk at speed 1."""
    return np.floor(np.linspace(0, math.ceil((frames - 1) * speed - 1e-9), frames)).astype(int)


def camera_of(positions: np.ndarray) -> Tensor:
    """From the positions of all of a clip's frames."""
    return camera_rows(in_steps(positions[::FRAMES_PER_LATENT] - positions[0]))


@dataclass(frozen=True)
class Clips:
    """Sample `index` is always the same clip, so that its latents can be cached."""

    walks: tuple[Walk, ...]
    frames: int
    width: int
    both_ways: bool

    @classmethod
    def of(cls, root: Path, frames: int, width: int, both_ways: bool, part: str = "train") -> "Clips":
        found = []
        for folder in scene_folders(root, part):
            try:
                found.append(Walk.read(folder))
            except InputError as error:
                logger.warning(f"Skipped: {error}")
        if not (walks := tuple(walk for walk in found if len(walk.names) > frames)):
            cure = "Make some with `panoroam data walks` or `panoroam data footage`"
            raise InputError(root, f"has no walks of over {frames} frames to {part} on", cure)
        if len(walks) < len(found):
            logger.warning(f"Skipped: {len(found) - len(walks)} of the walks in {root} have at most {frames} frames.")
        return cls(walks, frames, width, both_ways)

    def stamps(self) -> list[str]:
        return list(map(walk_stamp, self.walks))

    def preview(self, index: int, speed: float | None = None) -> dict[str, Tensor]:
        """The target follows the source, which is mostly just its last frame."""
        rng = np.random.default_rng(index)
        walk, order = self._walk(rng)
        still, own_speed = speed is not None or rng.random() < STILL_SHARE, 1 if rng.random() < 0.5 else _fast(rng)
        lead = 1 if still or len(order) < 2 * self.frames else self.frames
        offsets, speed = self._offsets(walk, speed or own_speed, len(order) - lead)
        start = rng.integers(len(order) - lead - offsets[-1]) + lead
        return {
            "source": self._pictures(walk, order[start - lead : start]),
            "target": self._pictures(walk, order[start + offsets]),
            **_steering(walk.positions[order[start + offsets]], speed),
        }

    def refine(self, index: int, segments: int = 0) -> dict[str, Tensor]:
        """The target is all the frames that a window of the fast clip spans: any window, or one of `segments`."""
        rng = np.random.default_rng(index)
        walk, order = self._walk(rng)
        offsets, speed = self._offsets(walk, segments or _fast(rng), len(order))
        offsets += rng.integers(len(order) - offsets[-1])
        size = min(self.frames, max(2, math.ceil(self.frames / speed)))
        window = range(first := int(rng.integers(self.frames - size + 1)), first + size)
        if segments:
            window = windows(segments, self.frames, even=True)[rng.integers(segments)]
        spanned = self._pictures(walk, order[offsets[window[0]] : offsets[window[-1]] + 1]).float()
        return {
            "source": self._pictures(walk, order[offsets]),
            "target": torch.stack(list(pixels.retime(spanned, len(spanned), self.frames))).round().byte(),
            "mask": latent_mask(window, self.frames),
            **_steering(walk.positions[order[offsets]], speed),
        }

    def _walk(self, rng: np.random.Generator) -> tuple[Walk, np.ndarray]:
        walk = self.walks[rng.integers(len(self.walks))]
        order = np.arange(len(walk.names))
        return walk, order[::-1] if rng.random() < 0.5 and self.both_ways else order

    def _offsets(self, walk: Walk, speed: float, room: int) -> tuple[np.ndarray, float]:
        """And the speed that they give: no lower than the walk's own, and no higher than fits in `room` frames."""
        own = max(round(walk.spacing / METRES_PER_FRAME, 1), 0.1)
        stride = min(max(speed / own, 1), (room - 1) / (self.frames - 1))
        return pick(stride, self.frames), stride * own

    def _pictures(self, walk: Walk, indices: np.ndarray) -> Tensor:
        """[frames, H, W, 3] bytes, resized as a panorama is when the model runs."""

        def read(index: int) -> Tensor:
            if len(picture := walk.picture(index)) == self.width // 2:
                return torch.from_numpy(picture)
            fitted = pixels.fit(pixels.from_bytes(picture), self.width // 2, self.width)
            return fitted[0].movedim(0, -1).add(1).mul(127.5).round().byte()

        return torch.stack([read(index) for index in indices])


def _steering(positions: np.ndarray, speed: float) -> dict[str, Tensor]:
    return {"camera": as_trained(camera_of(positions)), "speed": as_trained(log_speed(torch.tensor([speed])))}


def _fast(rng: np.random.Generator) -> float:
    return round(rng.uniform(1.1, MAX_SPEED), 1)
