"""Adding walks to a data set in OmniRoam's layout."""

import json
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ...core.base.errors import InputError
from ...core.base.files import atomic, sha256
from ...core.base.store import fingerprint, locked
from ...core.video.walk import DEPTHS, PICTURES, POSES, SPLIT, Walk, read_split

Frame = tuple[np.ndarray, np.ndarray, np.ndarray | None]  # position [3], bytes [H, 2H, 3], and any metres [H, 2H]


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
    return sha256(*files, skipping=(OSError,))


def walk_stamp(walk: Walk) -> str:
    return stamp(walk.folder / POSES, walk.folder / walk.names[0])


@contextmanager
def adding(folder: Path, part: str, *origin: Any) -> Iterator[None]:
    """Around making a data set's `folder`, or keeping it. One that has another origin or part is refused."""
    root, name = folder.parent, folder.name
    record, origin_now = root / ".origins" / name, fingerprint(part, origin)
    other = "test" if part == "train" else "train"
    if folder.exists() and (record.read_text() != origin_now if record.exists() else name in read_split(root)[other]):
        cause = "was made from another source, with other settings, or for the other part of the split"
        raise InputError(folder, cause, "Delete it, or choose another folder, name or seed")
    record.parent.mkdir(parents=True, exist_ok=True)
    with atomic(record) as (draft,):
        draft.write_text(origin_now)
    yield
    with locked(root / ".split"):
        split = read_split(root)
        split |= {other: [found for found in split[other] if found != name], part: sorted({*split[part], name})}
        with atomic(root / SPLIT) as (draft,):
            draft.write_text(json.dumps(split, indent=1), "utf-8")
