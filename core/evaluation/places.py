"""A folder of test inputs: walks in OmniRoam's layout, or plain panoramas."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..base.errors import InputError
from ..panorama.files import SUFFIXES
from ..sphere.directions import length
from ..video.walk import POSES, SPLIT, Walk, scene_folders

PICTURES = *SUFFIXES, ".tif", ".tiff", ".hdr", ".exr"
SLACK = 0.02  # by which a walk may fall short, since its chords cut the corners


def panoramas_in(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(folder, "no such folder", "Give a folder of walks or of panoramas")
    return sorted(file for file in folder.glob("[!.]*") if file.suffix.lower() in PICTURES)


def read_places(folder: Path, part: str, most: int | None = None) -> list[Walk] | list[Path]:
    """The walks of one part of the split, or all if there is no split; or else the folder's panoramas."""
    pictures, split = panoramas_in(folder), (folder / SPLIT).exists()
    walks = scene_folders(folder, part if split else "train")[:most]
    if split and not walks:
        raise InputError(folder / SPLIT, f"lists no {part} walks", "Add some with `panoroam data walks`")
    if not walks and not pictures:
        cure = f"Give a folder of panoramas, or of folders that each have a {POSES}"
        raise InputError(folder, "has no walks and no panoramas", cure)
    return list(map(Walk.read, walks)) or pictures[:most]


@dataclass(frozen=True)
class Stretch:
    """The first metres of a walk."""

    walk: Walk
    mileage: np.ndarray  # of each of the walk's frames, as a share of the stretch

    @classmethod
    def of(cls, walk: Walk, metres: float) -> "Stretch":
        mileage = np.append(0, np.cumsum(length(np.diff(walk.positions, axis=0))))
        if mileage[-1] < (1 - SLACK) * metres:
            cause = f"is {mileage[-1]:.1f} m long, and {metres:.1f} m are needed"
            raise InputError(walk.folder, cause, "Lower --speed, or give longer walks")
        return cls(walk, mileage / min(metres, mileage[-1]))

    def positions(self, count: int) -> np.ndarray:
        """[count, 3] at even steps, from the origin."""
        points = self.walk.positions - self.walk.positions[0]
        return np.stack([np.interp(np.linspace(0, 1, count), self.mileage, axis) for axis in points.T], -1)

    def frames(self, shares: np.ndarray) -> Iterator[np.ndarray]:
        """The true pictures that are nearest to these shares of the way."""
        return map(self.walk.picture, np.rint(np.interp(shares, self.mileage, range(len(self.mileage)))).astype(int))
