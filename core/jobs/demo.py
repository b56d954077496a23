"""A generated room, through `scene` and `render`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..base.device import choose_device
from ..base.files import atomic, reserved
from ..base.progress import Progress, silent
from ..base.settings import DEMO_FOLDER, RoomSettings, SceneSettings, VideoSettings
from ..depth.depth import Depth
from ..panorama.panorama import Panorama
from ..rooms.generate import generate_room
from ..surface.surface import ORIGIN
from .render import render_walk
from .scene import SCENE_FILES, build_scene
from .scene_inputs import Inputs
from .shelf import Shelf


def room_panorama(settings: RoomSettings, progress: Progress) -> tuple[Panorama, Depth]:
    panorama, distance = generate_room(settings.seed).panorama(ORIGIN, settings.width // 2, progress)
    return panorama, Depth(distance)


def demo(
    *,
    out: str | Path = DEMO_FOLDER,
    seed: int | None = None,
    width: int | None = None,
    steps: int | None = None,
    frames: int | None = None,
    device: str = "auto",
    force: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Write a scene's files, walk.mp4, and the inputs panorama.png and depth.npy to `out`; return the report."""
    room, settings = RoomSettings().override(seed=seed, width=width), SceneSettings()
    settings = replace(settings, fit=settings.fit.override(steps=steps))
    video = VideoSettings(width=room.width // 8 * 4).override(frames=frames)
    names = *SCENE_FILES, "panorama.png", "walk.mp4", "depth.npy"
    files = [Path(out, name) for name in names]
    with reserved(*files, force=force):
        chosen = choose_device(device)
        panorama, depth = room_panorama(room, progress)
        built = build_scene(Inputs(panorama, depth), settings, Shelf(chosen, progress=progress))
        with atomic(*files) as (*drafts, walk, distances):
            built.write(dict(zip(names, drafts, strict=False)), "PanoRoam demo")
            render_walk(built.result.splats, built.result.trajectory, walk, video, chosen, progress)
            np.save(distances, depth.distance)
        return built.result.report
