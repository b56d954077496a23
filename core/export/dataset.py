"""Posed pictures of splats for other trainers: one folder that is both a COLMAP and a nerfstudio data set."""

import json
import struct
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from scipy.spatial.transform import Rotation

from ..base.files import atomic
from ..base.notes import logger
from ..base.progress import Progress, track
from ..sphere.cameras import Camera
from ..splat.axes import from_world
from ..splat.splats import Splats
from ..splat.spz import to_bytes
from ..splat.survey import Surveyor

MAX_POINTS = 200_000
PINHOLE = 1
TABLES = "sparse/0/cameras.bin", "sparse/0/images.bin", "sparse/0/points3D.bin", "transforms.json", "points.ply"
# COLMAP's world is that of splat files, so what is trained on it lines up with them; nerfstudio's has z up.
_COLMAP, _NERFSTUDIO = from_world("rdf"), from_world("rfu")
_POINT = np.dtype([("id", "<u8"), ("xyz", "<f8", 3), ("rgb", "u1", 3), ("error", "<f8"), ("track", "<u8")])


def dataset_files(folder: Path, views: int, masks: bool = True) -> list[Path]:
    pictures = [f"{kind}/{name}" for kind in ("images", "masks")[: 1 + masks] for name in _names(views)]
    return [folder / name for name in (*TABLES, *pictures)]


def write_dataset(
    splats: Splats, folder: Path, cameras: list[Camera], device: torch.device, progress: Progress
) -> None:
    """The cameras share one lens. A mask is white where its picture is known, and black where it was invented."""
    surveyor, masked = Surveyor(splats, device), splats.invented is not None
    if not masked:
        logger.warning("These splats do not say which were invented, so the data set has no masks.")
    chosen = np.sort(np.random.default_rng(0).permutation(len(splats))[:MAX_POINTS])
    points, colours = splats.means[chosen].numpy(), to_bytes(255 * splats.colours[chosen])
    with atomic(*dataset_files(folder, len(cameras), masked)) as (lenses, poses, sparse, transforms, cloud, *pictures):
        lenses.write_bytes(_colmap_lens(cameras[0]))
        poses.write_bytes(_colmap_poses(cameras))
        sparse.write_bytes(_colmap_points(points, colours))
        transforms.write_text(_transforms(cameras, masked))
        cloud.write_bytes(_point_cloud(points, colours))
        for number, camera in enumerate(track(cameras, "Rendering", progress)):
            Image.fromarray(surveyor.picture(camera)).save(pictures[number], compress_level=1)
            if masked:
                known = np.where(surveyor.survey(camera).invented, 0, 255).astype(np.uint8)
                Image.fromarray(known).save(pictures[len(cameras) + number])
    # Trainers would take the pictures and masks of an earlier data set for part of this one.
    earlier = {file for part in ("images", "masks") for file in (folder / part).glob("[0-9]" * 5 + ".png")}
    for file in earlier - set(dataset_files(folder, len(cameras), masked)):
        file.unlink()


def _names(views: int) -> list[str]:
    return [f"{number:05}.png" for number in range(views)]


def _colmap_lens(camera: Camera) -> bytes:
    size, focal = camera.size, camera.focal
    return struct.pack("<QIiQQ4d", 1, 1, PINHOLE, size, size, focal, focal, size / 2, size / 2)


def _colmap_poses(cameras: list[Camera]) -> bytes:
    records = [struct.pack("<Q", len(cameras))]
    for number, (camera, name) in enumerate(zip(cameras, _names(len(cameras)), strict=True), 1):
        x, y, z, w = Rotation.from_matrix(camera.axes @ _COLMAP.T).as_quat()  # from the world to the camera
        pose = struct.pack("<I7dI", number, w, x, y, z, *(-camera.axes @ camera.position), 1)
        records.append(pose + name.encode() + bytes(1 + 8))  # the name's end, and a count of no observations
    return b"".join(records)


def _colmap_points(points: np.ndarray, colours: np.ndarray) -> bytes:
    rows = np.zeros(len(points), _POINT)
    rows["id"], rows["xyz"], rows["rgb"] = np.arange(len(rows)) + 1, points @ _COLMAP.T, colours
    return struct.pack("<Q", len(rows)) + rows.tobytes()


def _transforms(cameras: list[Camera], masked: bool) -> str:
    frames = []
    for camera, name in zip(cameras, _names(len(cameras)), strict=True):
        pose = np.eye(4)  # from the camera, whose axes are right, up and back, to the world
        pose[:3] = _NERFSTUDIO @ np.column_stack([camera.axes.T * [1, -1, -1], camera.position])
        mask = {"mask_path": f"masks/{name}"} if masked else {}
        frames.append({"file_path": f"images/{name}", **mask, "transform_matrix": pose.tolist()})
    size, focal = cameras[0].size, cameras[0].focal
    lens = {
        "camera_model": "OPENCV",
        "w": size,
        "h": size,
        "fl_x": focal,
        "fl_y": focal,
        "cx": size / 2,
        "cy": size / 2,
    }
    return json.dumps({**lens, "ply_file_path": "points.ply", "frames": frames}, indent=1)


def _point_cloud(points: np.ndarray, colours: np.ndarray) -> bytes:
    rows = np.empty(len(points), [("xyz", "<f4", 3), ("rgb", "u1", 3)])
    rows["xyz"], rows["rgb"] = points @ _NERFSTUDIO.T, colours
    properties = [f"float {axis}" for axis in "xyz"] + [f"uchar {name}" for name in ("red", "green", "blue")]
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(rows)}"]
    return "\n".join([*header, *(f"property {line}" for line in properties), "end_header\n"]).encode() + rows.tobytes()
