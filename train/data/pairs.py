"""The inpainter's pairs (RoamScene3D III-C1): a frame's mesh as a neighbour sees it, and that neighbour's picture."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from scipy.spatial import KDTree
from torch import Tensor

from ...core.base.errors import InputError
from ...core.base.files import atomic
from ...core.base.notes import logger
from ...core.base.progress import Progress, silent, track
from ...core.base.settings import PairSettings
from ...core.base.text import reading_json
from ...core.depth.depth import Depth
from ...core.inpaint.faces import face_cameras, face_mask, motion_of, vertical_extent
from ...core.panorama.files import read_panorama
from ...core.panorama.panorama import Panorama
from ...core.sphere.directions import panorama_rays
from ...core.sphere.images import Sampler, dilate
from ...core.surface.surface import Surface
from ...core.video.walk import POSES, scene_folders
from .layout import adding, stamp
from .posed import SIMULATED, Posed, Rgbd, read_posed

INDEX, INVALID = "pairs.json", 0.02


def pairs(sources: Sequence[str | Path], *, out: str | Path, progress: Progress = silent, **options: Any) -> int:
    """Add the pairs of each folder of frames, or of each walk of a data set, to `out`. Gives their number."""
    settings, root, count = PairSettings().override(**options), Path(out), 0
    folders = [found for source in map(Path, sources) for found in _folders(source)]
    if len({folder.name for folder, _ in folders}) < len(folders):
        raise InputError("sources", "two folders of frames have the same name", "Rename one")
    for folder, part in folders:
        index, first = root / folder.name / INDEX, sorted(folder.rglob("*.png"))[:1]
        with adding(index.parent, part, stamp(folder / POSES, folder / SIMULATED, *first), settings):
            if not index.exists():  # it is written last, so a run resumes
                listed = _write_pairs(read_posed(folder, settings.points), index.parent, settings, progress)
                with atomic(index) as (draft,):
                    draft.write_text(json.dumps({"version": 1, "pairs": listed}, indent=0), "utf-8")
        count += len(_read_index(index.parent))
    return count


def _folders(source: Path) -> list[tuple[Path, str]]:
    if (source / POSES).exists() or (source / SIMULATED).exists():
        return [(source.resolve(), "train")]
    found = [(folder, part) for part in ("train", "test") for folder in scene_folders(source, part)]
    if not (found := found or [(file.parent, "train") for file in sorted(source.glob(f"*/{SIMULATED}"))]):
        raise InputError(source, "holds no posed frames", f"Give walks with depth, or folders with a {SIMULATED}")
    return found


def _usable(frame: Posed, name: str, height: int) -> Rgbd | None:
    try:
        image, distance = frame.read(height)
    except InputError as error:
        logger.warning(f"Skipped: {error}")
        return None
    if (invalid := ((distance == 0) & (image.max(2) == 0)).mean()) > INVALID:  # sky has no depth, but it has a colour
        logger.warning(f"Skipped: {name} is {invalid:.0%} black.")
        return None
    return image, distance


def _write_pairs(frames: list[Posed], folder: Path, settings: PairSettings, progress: Progress) -> list[dict[str, Any]]:
    height, kept, listed = settings.width // 2, [], []
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames):
        if found := _usable(frame, f"frame {number + 1} of {folder.name}", height):
            Image.fromarray(found[0]).save(folder / f"{number}.png", compress_level=1)
            kept.append(number)
    places = KDTree(np.reshape([frames[number].position for number in kept], (-1, 3)))
    for source in track(kept, folder.name, progress):
        image, distance = frames[source].read(height)
        surface, origin = Surface.build(Panorama(image), Depth(distance)), frames[source].position
        nearest = places.query(origin, list(range(1, min(settings.neighbours + 1, len(kept)) + 1)))[1]
        for target in (kept[index] for index in nearest if kept[index] != source):
            view, name = surface.cast(frames[target].position - origin, panorama_rays(height)), f"{source}-{target}"
            Image.fromarray(view.image).save(folder / f"{name}.png", compress_level=1)
            Image.fromarray(view.distance == 0).save(folder / f"{name}-mask.png")
            motion = (-view.position / vertical_extent(surface)).astype(float).round(5).tolist()
            listed.append(
                {"cast": f"{name}.png", "mask": f"{name}-mask.png", "target": f"{target}.png", "motion": motion}
            )
    return listed


def _read_index(folder: Path) -> list[dict[str, Any]]:
    with reading_json(folder / INDEX, "a list of pairs") as index:
        return [{key: pair[key] for key in ("cast", "mask", "target", "motion")} for pair in index["pairs"]]


_cached_index = cache(_read_index)


@dataclass(frozen=True)
class Faces:
    """Sample `index` is a face of a pair that has a hole worth painting, cut as the scene's fill cuts it."""

    folders: tuple[Path, ...]
    size: int

    @classmethod
    def of(cls, root: Path, size: int, part: str = "train") -> "Faces":
        if not (root / "split.json").exists() or not (folders := scene_folders(root, part)):
            raise InputError(root, f"has no pairs to {part} on", "Make some with `panoroam data pairs`")
        return cls(tuple(folders), size)

    def stamps(self) -> list[str]:
        return [stamp(folder / INDEX, folder / "0.png") for folder in self.folders]

    def __call__(self, index: int) -> dict[str, Tensor]:
        rng = np.random.default_rng(index)
        for _ in range(20):
            if not (listed := _cached_index(folder := self.folders[rng.integers(len(self.folders))])):
                continue
            pair, cameras = listed[rng.integers(len(listed))], face_cameras(self.size)
            holes = dilate(read_panorama(folder / pair["mask"]).image[..., 0] > 0, 1)
            for camera in (cameras[face] for face in rng.permutation(len(cameras))):
                if (mask := face_mask(camera, holes, 0.005)) is not None:
                    rays = camera.rays()
                    cast, target = (
                        Sampler(read_panorama(folder / pair[key]).image)(rays) for key in ("cast", "target")
                    )
                    # Cracks too thin for the mask are filled before the model sees a face, so they are here too.
                    cast = np.where(Sampler(holes.astype(np.float32))(rays)[..., None] > 0, target, cast)
                    arrays = {
                        "cast": cast,
                        "target": target,
                        "mask": mask,
                        "motion": motion_of(np.array(pair["motion"]), camera),
                    }
                    return {name: torch.from_numpy(value) for name, value in arrays.items()}
        raise InputError(folder, "twenty pairs in a row had no hole worth painting", "Make pairs from fewer --points")
