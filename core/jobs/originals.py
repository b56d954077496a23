"""From a finished video back to its lossless pieces and its path, so that refining it loses nothing."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..base.files import atomic, digest, reading
from ..trajectory.trajectory import Trajectory
from .rig import Take


@dataclass(frozen=True)
class Original:
    take: Take
    points: np.ndarray | None  # [frames, 3]


def remember(movie: Path, take: Take, walked: Trajectory | None) -> None:
    points = walked.points.tolist() if walked else None
    with atomic(_record(movie)) as (draft,):
        draft.write_text(
            json.dumps({"pieces": [piece.name for piece in take.pieces], "speed": take.speed, "points": points})
        )


def recall(movie: Path) -> Original | None:
    """If the work folder that made it is beside it, and whole. The video may have been renamed."""
    if not movie.with_name("work").is_dir() or not (record := _record(movie)).is_file():
        return None
    with reading(record, "a record of a video, which can be deleted", KeyError, TypeError):
        fields = json.loads(record.read_bytes())
        take = Take([record.with_name(name) for name in fields["pieces"]], fields["speed"])
        original = Original(take, fields["points"] and np.array(fields["points"], float))
    return original if all(piece.is_file() for piece in take.pieces) else None


def _record(movie: Path) -> Path:
    return movie.with_name("work") / f"video-{digest(movie)}.json"
