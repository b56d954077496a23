"""What the Trajectory Editor's widget fetches. Files are named after their sources, so each is made only once."""

import hashlib
import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from ..base.files import atomic
from ..base.settings import SURFACE_WIDTH
from ..base.version import VERSION
from ..depth.depth import invert
from ..depth.level import floor_depth
from ..graph.graph import SceneGraph
from ..graph.solids import Solids
from ..panorama.panorama import Panorama
from ..surface.surface import Surface
from ..trajectory.floor_plan import FloorPlan
from ..trajectory.trajectory import Trajectory

DEPTH_ROWS = 512


def write_path(folder: Path, trajectory: Trajectory) -> str:
    """Writes KEY.json, and returns the key."""
    text = trajectory.to_json().encode()
    with atomic(folder / f"{(key := _key(text))}.json") as (draft,):
        draft.write_bytes(text)
    return key


def write_scene(folder: Path, source: Surface | Panorama, graph: SceneGraph | None) -> str:
    """Writes KEY.json and the panorama KEY.jpg; for a surface also the plan KEY.png and the distances KEY.f32."""
    surface = source if isinstance(source, Surface) else None
    image = (source.panorama if isinstance(source, Surface) else source).at_most(SURFACE_WIDTH).image
    distance = surface.layers[0].distance.tobytes() if surface else b""
    key = _key(image.tobytes(), distance, graph.to_json().encode() if graph else b"")
    if (folder / f"{key}.json").exists():
        return key
    facts: dict[str, Any] = {}
    with atomic(*(folder / f"{key}.{suffix}" for suffix in ("jpg", "json"))) as (picture, index):
        Image.fromarray(image).save(picture, quality=88)
        if surface:
            facts, graph = _write_depth(folder / key, surface), graph or Solids.of(surface).objects()
        things = graph.things.items() if graph else []
        facts["objects"] = [{"name": name, "box": box.tolist()} for name, thing in things for box in thing.boxes]
        index.write_text(json.dumps(facts), "utf-8")
    return key


def coarse_distance(surface: Surface) -> np.ndarray:
    """[H, 2H] metres. Sampled, because averaging would put a skin across every depth edge."""
    rows = min(len(distance := surface.layers[0].distance), DEPTH_ROWS)
    return cv2.resize(distance, (2 * rows, rows), interpolation=cv2.INTER_NEAREST_EXACT).astype("<f4")


def _write_depth(stem: Path, surface: Surface) -> dict[str, Any]:
    plan = FloorPlan.of(surface)
    with atomic(stem.with_suffix(".png"), stem.with_suffix(".f32")) as (picture, distances):
        Image.fromarray(plan.image).save(picture, compress_level=1)
        coarse_distance(surface).tofile(distances)
    return {"bounds": plan.bounds.tolist(), "floor": floor_depth(invert(surface.layers[0].distance))}


def _key(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join([VERSION.encode(), *parts])).hexdigest()[:32]
