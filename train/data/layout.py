"""OmniRoam's layout: ROOT/SCENE/pano_camera0/frame_0001.png..., SCENE/transforms.json, and ROOT/split.json."""

import hashlib
import json
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ...core.base.errors import InputError
from ...core.base.files import atomic
from ...core.base.store import fingerprint, locked
from ...core.base.text import reading_json
from ...core.panorama.files import read_panorama
from ...core.sphere.directions import length

PICTURES, DEPTHS, POSES, SPLIT = "pano_camera0", "depth", "transforms.json", "split.json"
FARTHEST = 1e8  # metres, which leaves room for map coordinates
Frame = tuple[np.ndarray, np.ndarray, np.ndarray | None]  # position [3], bytes [H, 2H, 3], and any metres [H, 2H]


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


def write_walk(folder: Path, frames: Iterable[Frame]) -> None:
    """The folder appears only when it is whole."""
    draft, poses = folder.with_name(f".{uuid.uuid4().hex}"), {}
    try:
        for number, (position, image, distance) in enumerate(frames, 1):
            name, matrix = f"frame_{number:04}.png", np.eye(4)
            matrix[:3, 3] = position
            poses[f"{PICTURES}/{name}"] = {"transform_matrix": matrix.round(6).tolist()}
            layers = {PICTURES: image}
            if distance is not None:
                layers[DEPTHS] = np.rint(1000 * distance * (distance < 65)).astype(np.uint16)
            for kind, pixels in layers.items():
                (draft / kind).mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels).save(draft / kind / name, compress_level=1)
        (draft / POSES).write_text(json.dumps({"per_image": poses}), "utf-8")
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def stamp(*files: Path) -> str:
    """Of what the files hold, wherever they are. One that cannot be read is named when it is needed."""
    digest = hashlib.sha256()
    for file in files:
        with suppress(OSError), file.open("rb") as opened:
            while block := opened.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()


def walk_stamp(walk: Walk) -> str:
    return stamp(walk.folder / POSES, walk.folder / walk.names[0])


def _read_split(root: Path) -> dict[str, Any]:
    """With no split file, all are for training."""
    if not (root / SPLIT).exists():
        return {"train": sorted(file.parent.name for file in root.glob(f"[!.]*/{POSES}")), "test": []}
    with reading_json(root / SPLIT, 'a split, with lists "train" and "test"') as split:
        parts = {part: split.get(part, []) for part in ("train", "test")}
        if not all(isinstance(names, list) for names in parts.values()):
            raise InputError(root / SPLIT, '"train" or "test" is not a list', 'Write {"train": ["folder"], "test": []}')
        return split | {part: list(map(str, names)) for part, names in parts.items()}


def scene_folders(root: Path, part: str = "train") -> list[Path]:
    return [root / name for name in _read_split(root)[part]]


@contextmanager
def adding(folder: Path, part: str, *origin: Any) -> Iterator[None]:
    """Around making a data set's `folder`, or keeping it. One that has another origin or part is refused."""
    root, name = folder.parent, folder.name
    record, origin_now = root / ".origins" / name, fingerprint(part, origin)
    other = "test" if part == "train" else "train"
    if folder.exists() and (record.read_text() != origin_now if record.exists() else name in _read_split(root)[other]):
        cause = "was made from another source, with other settings, or for the other part of the split"
        raise InputError(folder, cause, "Delete it, or choose another folder, name or seed")
    record.parent.mkdir(parents=True, exist_ok=True)
    with atomic(record) as (draft,):
        draft.write_text(origin_now)
    yield
    with locked(root / ".split"):
        split = _read_split(root)
        split |= {other: [found for found in split[other] if found != name], part: sorted({*split[part], name})}
        with atomic(root / SPLIT) as (draft,):
            draft.write_text(json.dumps(split, indent=1), "utf-8")
