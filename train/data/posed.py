"""Posed RGB-D frames, as level panoramas in the world frame: from a walk with depth, or from a simulator's folder."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from ...core.base.errors import InputError
from ...core.base.files import reading
from ...core.base.settings import DepthSettings
from ...core.base.text import reading_json
from ...core.depth.files import read_depth
from ...core.panorama.decode import read_picture
from ...core.panorama.files import read_colours, read_panorama
from ...core.sphere.cameras import CUBE
from ...core.sphere.directions import panorama_rays
from ...core.sphere.images import Sampler, remap, resize
from ...core.video.walk import FARTHEST, POSES, Walk, require_positions

SIMULATED = "poses.json"
FACES = "front", "right", "back", "left", "up", "down"
FROM_HABITAT = np.array([[0, 0, -1], [0, 1, 0], [1, 0, 0]])  # its x is right, y up, and -z forward
Rgbd = tuple[np.ndarray, np.ndarray]  # bytes [H, 2H, 3] and metres [H, 2H], 0 where nothing was hit


@dataclass(frozen=True)
class Posed:
    position: np.ndarray
    read: Callable[[int], Rgbd]  # at a height in pixels


def read_posed(folder: Path, most: int) -> list[Posed]:
    """At most `most`, evenly spread."""
    frames = _of_walk(Walk.read(folder)) if (folder / POSES).exists() else _of_simulator(folder)
    return [frames[index] for index in np.unique(np.linspace(0, len(frames) - 1, most).round().astype(int))]


def _of_walk(walk: Walk) -> list[Posed]:
    if not walk.depth_file(0).exists():
        raise InputError(walk.folder, "has no depth", "Make the walks with --depth")
    files = ((walk.folder / name, walk.depth_file(index)) for index, name in enumerate(walk.names))
    return [Posed(at, partial(_panorama, *pair, np.eye(3))) for at, pair in zip(walk.positions, files, strict=True)]


def _of_simulator(folder: Path) -> list[Posed]:
    frames = {}
    with reading_json(folder / SIMULATED, "names with a position and a rotation each") as poses:
        for name, pose in poses.items():
            quaternion = np.array(pose.get("rotation", (0, 0, 0, 1)), float)
            if quaternion.shape != (4,) or not 0 < np.abs(quaternion).max() < FARTHEST:
                cause = f"the rotation of {name!r:.60} is {quaternion.tolist()!r:.60}"
                raise InputError(folder / SIMULATED, cause, "Give a quaternion as [x, y, z, w]")
            turn = FROM_HABITAT @ Rotation.from_quat(quaternion).as_matrix() @ FROM_HABITAT.T
            if (folder / f"{name}_front.png").exists():
                read = partial(_cube, folder, name, turn)
            else:
                read = partial(_panorama, folder / f"{name}.png", _depth_file(folder, name), turn)
            frames[name] = np.array(pose["position"], float), read
    require_positions(folder / SIMULATED, {name: position for name, (position, _) in frames.items()})
    return [Posed(FROM_HABITAT @ position, read) for position, read in frames.values()]


def _depth_file(folder: Path, name: str) -> Path:
    return file if (file := folder / f"{name}_depth.npy").exists() else file.with_suffix(".png")


def _panorama(picture: Path, depth: Path, turn: np.ndarray, height: int) -> Rgbd:
    image = resize(read_panorama(picture).image, height)
    distance = read_depth(depth, DepthSettings("metres" if depth.suffix == ".npy" else "millimetres")).distance
    distance = cv2.resize(distance, (2 * height, height), interpolation=cv2.INTER_NEAREST_EXACT)
    if np.allclose(turn, np.eye(3)):
        return image, distance
    rays = panorama_rays(height) @ turn.astype(np.float32)
    return Sampler(image)(rays), Sampler(distance, np.ones(distance.shape, bool))(rays)


def _cube(folder: Path, name: str, turn: np.ndarray, height: int) -> Rgbd:
    """Faces are 90 degrees wide, and their depth is along their axes."""
    rays = (panorama_rays(height) @ turn.astype(np.float32)).reshape(-1, 3)
    image, distance, owners = (
        np.zeros(rays.shape, np.uint8),
        np.zeros(len(rays), np.float32),
        (rays @ CUBE[:, 2].T).argmax(1),
    )
    for index, (face, axes) in enumerate(zip(FACES, CUBE, strict=True)):
        file, local = _depth_file(folder, f"{name}_{face}"), rays[owners == index] @ axes.T
        with reading(file, "a face's depth"):
            along = np.load(file).squeeze() if file.suffix == ".npy" else read_picture(file, "a face's depth") / 1000
        colours = read_colours(folder / f"{name}_{face}.png", "a cube's face")
        if along.ndim != 2 or len({*along.shape, *colours.shape[:2]}) != 1:
            raise InputError(file, f"has shape {along.shape}", "Give square faces, of one size in colour and depth")
        side, places = min(len(colours), math.ceil(0.7 * height)), (local[:, :2] / local[:, 2:] + 1) / 2
        small = cv2.resize(colours, (side, side), interpolation=cv2.INTER_AREA)
        image[owners == index] = remap(small, places * side - 0.5, cv2.INTER_LINEAR)
        along = np.nan_to_num(along.astype(np.float32), posinf=0)
        distance[owners == index] = remap(along, places * len(along) - 0.5, cv2.INTER_NEAREST) / local[:, 2]
    return image.reshape(height, -1, 3), distance.reshape(height, -1)
