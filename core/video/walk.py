"""Reading OmniRoam's layout: ROOT/SCENE/pano_camera0/frame_0001.png..., SCENE/transforms.json, and ROOT/split.json."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..base.errors import InputError
from ..base.text import reading_json
from ..panorama.files import read_panorama
from ..sphere.directions import length

PICTURES, DEPTHS, POSES, SPLIT = "pano_camera0", "depth", "transforms.json", "split.json"
FARTHEST = 1e8  # metres, which leaves room for map coordinates


@dataclass(frozen=True)
class Walk:
    """Level panoramas of one heading, at even steps."""

    folder: Path
    names: list[str]
    positions: np.ndarray  # [frames, 3] forward, up, right

    @classmethod
    def read(cls, folder: Path) -> "Walk":
        with reading_json(folder / POSES, "a walk's poses") as fields:
            poses = fields["per_image"]
            names = sorted((name for name in poses if name.startswith(f"{PICTURES}/")), key=lambda n: (len(n), n))
            positions = np.array([poses[name]["transform_matrix"] for name in names], float)[:, :3, 3]
        require_positions(folder / POSES, dict(zip(names, positions, strict=True)))
        return cls(folder, names, positions)

    @property
    def spacing(self) -> float:
        """Metres between frames."""
        return float(np.median(length(np.diff(self.positions, axis=0))))

    def picture(self, index: int) -> np.ndarray:
        return read_panorama(self.folder / self.names[index]).image

    def depth_file(self, index: int) -> Path:
        return self.folder / DEPTHS / Path(self.names[index]).name


def require_positions(file: Path, positions: dict[str, np.ndarray]) -> None:
    if len(positions) < 2:
        raise InputError(file, "has under two frames", "Write it again")
    for name, position in positions.items():
        if position.shape != (3,) or not (np.abs(position) < FARTHEST).all():
            raise InputError(file, f"{name!r:.60} is at {position.tolist()!r:.60}", "Give three numbers, in metres")


def read_split(root: Path) -> dict[str, Any]:
    """With no split file, all are for training."""
    if not (root / SPLIT).exists():
        return {"train": sorted(file.parent.name for file in root.glob(f"[!.]*/{POSES}")), "test": []}
    with reading_json(root / SPLIT, 'a split, with lists "train" and "test"') as split:
        parts = {part: split.get(part, []) for part in ("train", "test")}
        if not all(isinstance(names, list) for names in parts.values()):
            raise InputError(root / SPLIT, '"train" or "test" is not a list', 'Write {"train": ["folder"], "test": []}')
        return split | {part: list(map(str, names)) for part, names in parts.items()}


def scene_folders(root: Path, part: str = "train") -> list[Path]:
    return [root / name for name in read_split(root)[part]]
