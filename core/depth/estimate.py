"""A panorama's depth from a model of flat views (RoamScene3D III-A and III-C3)."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..base.errors import InputError
from ..base.progress import Progress, silent
from ..base.settings import SURFACE_WIDTH, DepthSettings, look_up
from ..panorama.panorama import require_equirectangular
from ..sphere.cameras import Camera, icosahedron
from ..sphere.directions import panorama_rays
from ..sphere.images import Sampler, resize
from . import align
from .depth import Depth, invert
from .level import level_parts
from .model import DepthModel
from .normals import follow_normals
from .relative import from_unscaled

FOV = 94.0  # degrees; each direction is then in three or four views
SIZE = 512
SKY = 0.025  # of the typical inverse distance below the horizon


def estimate_depth(image: Tensor, model: DepthModel, camera_height: float = DepthSettings.camera_height) -> Tensor:
    """Metres [H, W] along each ray of a panorama [H, W, 3] in 0..1, with 0 for sky. The floor gives the scale."""
    if image.ndim != 3 or image.shape[2] != 3 or not image.is_floating_point():
        raise InputError("image", f"is {image.dtype} of shape {list(image.shape)}", "Give floats of shape [H, W, 3]")
    require_equirectangular("image", *image.shape[:2])
    depth = predict_depth(image.detach().float().cpu().numpy(), model, DepthSettings(camera_height=camera_height))
    distance = torch.from_numpy(depth.distance)[None, None]
    return torch.nn.functional.interpolate(distance, image.shape[:2], mode="nearest-exact")[0, 0].to(image.device)


def predict_depth(image: np.ndarray, model: DepthModel, settings: DepthSettings, progress: Progress = silent) -> Depth:
    """From bytes, or floats in 0..1."""
    progress("Depth", 0, 2)
    image = resize(image, height := min(len(image), SURFACE_WIDTH // 2))
    cameras = _cameras(height)
    pictures = _pictures(image, cameras)
    views = _predict(pictures, cameras, model)
    progress("Depth", 1, 2)
    # The views cannot tell on each other where they all bend one way. A floor and a ceiling, being level, can.
    flats = level_parts(align.fuse(views, min(height, 128)))
    inverse = align.fuse(views, height, flats if flats.any() else None)
    if hasattr(model, "normals"):
        normals = zip(_array(model.normals(pictures, FOV)), cameras, strict=True)
        inverse = follow_normals(
            inverse, align.blend([found @ camera.axes for found, camera in normals], views, height)
        )
    inverse[inverse < SKY * np.median(inverse[height // 2 :])] = 0
    if any(not view.shifted and not view.values.all() for view in views):
        inverse[align.blend([view.values == 0 for view in views], views, height) > 0.5] = 0
    progress("Depth", 2, 2)
    return from_unscaled(invert(inverse), settings.camera_height, "depth model")


def predict_holes(image: np.ndarray, distance: np.ndarray, holes: np.ndarray, model: DepthModel) -> np.ndarray:
    """Metres for a panoramic view, in agreement with its `distance` where that is known; 0 where it was not needed.

    Only enough views run to have each hole well inside one.
    """
    cameras = _cameras(2 * len(image))
    nearest = (panorama_rays(len(image))[holes] @ np.array([camera.axes[2] for camera in cameras]).T).argmax(1)
    cameras = [cameras[index] for index in np.unique(nearest)]
    views = _predict(_pictures(image, cameras), cameras, model)
    return invert(align.fuse(views, len(image), invert(distance)))


def _cameras(height: int) -> list[Camera]:
    return icosahedron(min(SIZE, height), math.tan(math.radians(FOV) / 2))


def _pictures(image: np.ndarray, cameras: list[Camera]) -> Tensor:
    sampler = Sampler(image)
    pictures = torch.from_numpy(np.stack([sampler(camera.rays()) for camera in cameras]))
    return pictures / 255 if image.dtype == np.uint8 else pictures.clamp_(0, 1)


def _array(values: Any) -> np.ndarray:
    return torch.as_tensor(values).detach().float().cpu().numpy()


def _predict(pictures: Tensor, cameras: list[Camera], model: DepthModel) -> list[align.Prediction]:
    disparity = look_up("depth model's kind", model.kind, {"depth": False, "disparity": True})
    maps = _array(model(pictures, FOV))
    if maps.shape != pictures.shape[:3]:
        raise InputError("depth model", f"gave shape {list(maps.shape)}", f"It must give {list(pictures.shape[:3])}")
    if not np.isfinite(maps).any():
        raise InputError("depth model", "gave values that are not numbers", "Check its weights and precision")
    views = []
    for camera, values in zip(cameras, np.nan_to_num(maps, posinf=0, neginf=0), strict=True):
        values = values - min(values.min(), 0) if disparity else invert(values)
        # Models that give disparity are trained to give exactly 0 for sky, and that fixes the shift.
        shifted = disparity and (values == 0).mean() < 0.01
        views.append(align.Prediction(camera, values / max(values.mean(), 1e-20), bool(shifted)))
    return views
