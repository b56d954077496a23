"""The figures of one splat scene, from views on a circle (RoamScene3D IV-D)."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image
from scipy.ndimage import maximum_filter

from ..base.device import choose_device
from ..base.errors import InputError, require_range
from ..base.files import reserved
from ..base.judging import CircleSettings
from ..base.progress import Progress, silent, track
from ..base.settings import RoomSettings
from ..base.targets import Axes, ExportSettings
from ..metrics.sets import inception_score
from ..metrics.video import mean_psnr, psnr
from ..panorama.panorama import to_bytes
from ..rooms.generate import generate_room
from ..rooms.mesh import Mesh
from ..rooms.world import World
from ..sphere.cameras import Camera, CubeStitcher, look
from ..sphere.directions import direction, latitudes, panorama_rays
from ..splat.formats import read_splats
from ..splat.splats import Splats
from ..splat.survey import Surveyor
from ..trajectory.trajectory import MAX_COORDINATE
from .judges import OF_SCENES, QUALITIES, Judges
from .plots import plot_samples
from .results import Figures, Row, numbers, result_files, summarise, write_result

ROWS, EYE_LEVEL = 128, 0.06  # of the look round from the origin; and radians either side of the horizon
OPEN = 7.0  # camera heights, about 10 m: in the open, the boundary counts as no farther
OUTLINE = 5  # pixels, within which an outline that is out of place is no gap
THUMBNAIL = 256


@dataclass(frozen=True)
class Truth:
    world: World
    origin: np.ndarray  # [3] where in it the scene's origin is

    def picture(self, camera: Camera) -> np.ndarray:
        """With four samples a pixel."""
        fine = self.world.colour(self.origin + camera.position, replace(camera, size=2 * camera.size).rays())
        return to_bytes(cv2.resize(fine, camera.shape, interpolation=cv2.INTER_AREA))

    def gaps(self, camera: Camera, distance: np.ndarray) -> float:
        """The share of a view that shows nothing within twice the true distance: holes that a backdrop hides too."""
        true = _sky_far(self.world.distance(self.origin + camera.position, camera.rays()))
        return float((_sky_far(distance) > 2 * maximum_filter(true, OUTLINE)).mean())


def _sky_far(distance: np.ndarray) -> np.ndarray:
    return np.where(distance > 0, distance, np.inf)


def circle_radius(scene: Surveyor | Truth, reach: float, subject: str | Path) -> float:
    """From the truth where there is one, so that every scene of it is seen from the same places."""
    if isinstance(scene, Truth):
        distance = scene.world.distance(scene.origin, panorama_rays(ROWS))
    else:
        distance = scene.survey_around(np.zeros(3), CubeStitcher(ROWS)).distance
    distance = _sky_far(distance)
    boundary = np.median(distance[np.abs(latitudes(ROWS)) < EYE_LEVEL], 0).min()  # a speck is no boundary
    if not math.isfinite(nearest := min(boundary, OPEN * np.median(distance[-ROWS // 16 :]))):
        raise InputError(subject, "has nothing round or under the origin", "Check its axes, or give --radius")
    return round(reach * float(nearest), 4)


def circle(radius: float, settings: CircleSettings) -> list[Camera]:
    """Evenly spaced, each a little higher or lower and looking its own way; 90 degrees wide."""
    rng, count = np.random.default_rng(settings.view_seed), settings.views
    places = radius * direction(2 * np.pi * np.arange(count) / count, 0.0)
    places[:, 1] = radius * settings.bob * rng.uniform(-1, 1, count)
    yaws, pitches = rng.uniform(-np.pi, np.pi, count), np.radians(settings.pitch) * rng.uniform(-1, 1, count)
    return [Camera(place, look(*aim), settings.size) for place, *aim in zip(places, yaws, pitches, strict=True)]


def _judge(picture: np.ndarray, text: np.ndarray | str, judges: Judges) -> Figures:
    """`text` is the prompt's embedding, or why there is none."""
    figures: Figures = {
        name: judges.missing.get(name) or getattr(judges, name)(picture) for name in ("brisque", "niqe")
    }
    figures["clip"] = text if isinstance(text, str) else 100 * float(judges.embed(picture) @ text)
    if "clip-iqa" in judges:
        return figures | judges.qualities(picture)
    return figures | dict.fromkeys(QUALITIES, judges.missing["clip-iqa"])


def measure_scene(
    splats: Splats, cameras: Sequence[Camera], prompt: str, truth: Truth | None, judges: Judges, progress: Progress
) -> tuple[Row, list[Figures], Image.Image]:
    """The means, each view's own figures, and a sheet of the views."""
    renderer, views, logits, thumbnails = Surveyor(splats, judges.device), [], [], []
    text = (judges.missing.get("clip") or judges.embed_text(prompt)) if prompt else "there is no prompt"
    for camera in track(cameras, "Measuring", progress):
        view = renderer.view(camera)
        picture = to_bytes(view[..., :3].cpu().numpy())
        figures = _judge(picture, text, judges) | dict.fromkeys(["psnr", "gaps"], "there is no mesh")
        figures["holes"] = 100 * float((view[..., 3] < 0.5).float().mean())
        if truth:
            figures["psnr"] = mean_psnr(np.array([psnr([picture], [truth.picture(camera)])]))
            figures["gaps"] = 100 * truth.gaps(camera, renderer.survey(camera).distance)
        if "inception" in judges:
            logits.append(judges.classify(picture))
        views.append(figures)
        thumbnails.append(Image.fromarray(picture).resize((THUMBNAIL, THUMBNAIL)))
    row = Row.mean_of(views, "views")
    row.figures["inception"] = judges.missing.get("inception") or inception_score(torch.stack(logits))
    return row, views, _sheet(thumbnails)


def _sheet(thumbnails: Sequence[Image.Image]) -> Image.Image:
    columns = math.ceil(len(thumbnails) ** 0.5)
    sheet = Image.new("RGB", (THUMBNAIL * columns, THUMBNAIL * math.ceil(len(thumbnails) / columns)), "white")
    for index, thumbnail in enumerate(thumbnails):
        sheet.paste(thumbnail, (THUMBNAIL * (index % columns), THUMBNAIL * (index // columns)))
    return sheet


def _read_truth(mesh: str | Path | None, room: int | None, origin: Sequence[float] | None) -> Truth | None:
    if mesh is not None and room is not None:
        raise InputError("mesh and room", "a scene has one truth", "Give one or the other")
    if origin is not None and mesh is None:
        raise InputError("origin", "it is a place in a mesh", "Add --mesh, or leave it out")
    place = np.zeros(3) if origin is None else np.array(origin, float)
    if place.shape != (3,) or not (np.abs(place) <= MAX_COORDINATE).all():
        raise InputError("origin", f"{origin} is not a place", "Give x, y and z in metres")
    if room is not None:
        return Truth(generate_room(RoomSettings(room).seed), place)
    return None if mesh is None else Truth(Mesh(Path(mesh)), place)


def eval_scene(
    splats: str | Path,
    *,
    out: str | Path,
    prompt: str | None = None,
    mesh: str | Path | None = None,
    origin: Sequence[float] | None = None,
    room: int | None = None,
    input_axes: Axes = ExportSettings.axes,
    radius: float | None = None,
    views: int | None = None,
    size: int | None = None,
    view_seed: int | None = None,
    brisque: str | Path | None = None,
    niqe: str | Path | None = None,
    without: Sequence[str] | None = None,
    device: str = "auto",
    force: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Measure any tool's splats into the folder `out`. The truth is a `mesh`, or the generated `room` of that seed."""
    settings = CircleSettings().override(views=views, size=size, view_seed=view_seed)
    require_range("radius", radius or 0, 0, MAX_COORDINATE)
    with reserved(*(files := result_files(out, "views.jpg")), force=force):
        scene, truth = read_splats(Path(splats), ExportSettings(axes=input_axes).axes), _read_truth(mesh, room, origin)
        judges = Judges.gather(OF_SCENES, choose_device(device), without, brisque=brisque, niqe=niqe)
        if radius is None:
            radius = circle_radius(truth or Surveyor(scene, judges.device), settings.reach, mesh or splats)
        cameras = circle(radius, settings)
        row, seen, sheet = measure_scene(scene, cameras, prompt or "", truth, judges, progress)
        inputs = {"splats": Path(splats).name, "prompt": prompt, "mesh": mesh and Path(mesh).name, "room": room}
        listed = [
            {"position": camera.position.tolist(), "forward": camera.axes[2].tolist(), "metrics": numbers(figures)}
            for camera, figures in zip(cameras, seen, strict=True)
        ]
        result = summarise(
            {"scene": row}, judges, settings={**inputs, **asdict(settings), "radius": radius}, views=listed
        )
        return write_result(result, files, partial(plot_samples, {"views": seen}), partial(sheet.save, quality=90))
